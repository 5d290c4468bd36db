"""File patterns, such as "sims/noise_*.fits"."""

import glob
from pathlib import Path

from natsort import natsorted

from fnlhpc.errors import InputError
from fnlhpc.files.datasets import missing_file_fix


def expand(pattern: str) -> list[Path]:
    """Return the files that match, sorted with numbers by value: sim_9 comes before sim_10."""
    names = natsorted(sorted(glob.glob(pattern)))  # noqa: PTH207 (absolute patterns)
    paths = [path for path in map(Path, names) if path.is_file()]
    if not paths:
        raise InputError(f"{pattern}: no file matches; {missing_file_fix(Path(pattern))}")
    return paths


def require_pairs(first: list[Path], second: list[Path]) -> None:
    """Refuse Gaussian and non-Gaussian a_lm files that cannot be matched in sorted order."""
    both = "simulations.alm_gaussian and alm_nongaussian"
    if shared := set(first) & set(second):
        raise InputError(f"{both} both match {min(shared)}; narrow the patterns")
    if len(first) != len(second):
        raise InputError(
            f"{both} match {len(first)} and {len(second)} files; "
            "they are paired in sorted order, so give as many of each"
        )
