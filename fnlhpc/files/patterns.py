"""File patterns, such as "sims/noise_*.fits"."""

import glob
import re
from pathlib import Path

from fnlhpc.errors import InputError
from fnlhpc.files.datasets import missing_file_fix


def expand(pattern: str) -> list[Path]:
    """Return the files that match, sorted with numbers by value: sim_9 comes before sim_10."""
    names = sorted(glob.glob(pattern), key=_natural_order)  # noqa: PTH207 (absolute patterns)
    paths = [path for path in map(Path, names) if path.is_file()]
    if not paths:
        raise InputError(f"{pattern}: no file matches; {missing_file_fix(Path(pattern))}")
    return paths


def expand_pairs(gaussian: str, nongaussian: str) -> list[tuple[Path, Path]]:
    """Return the (Gaussian, non-Gaussian) a_lm files, matched in sorted order."""
    first, second = expand(gaussian), expand(nongaussian)
    both = "simulations.alm_gaussian and alm_nongaussian"
    if shared := set(first) & set(second):
        raise InputError(f"{both} both match {min(shared)}; narrow the patterns")
    if len(first) != len(second):
        raise InputError(
            f"{both} match {len(first)} and {len(second)} files; "
            "they are paired in sorted order, so give as many of each"
        )
    return list(zip(first, second, strict=True))


def _natural_order(name: str) -> tuple[list[str | int], str]:
    parts = re.split("([0-9]+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name
