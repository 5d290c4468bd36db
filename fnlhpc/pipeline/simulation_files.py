"""The fingerprint's entries for users' own simulation files."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fnlhpc.config.schema import Config
from fnlhpc.files.patterns import expand, expand_pairs
from fnlhpc.files.tables import require_file

# Every command hashes users' simulations, which run to terabytes, so a large file is sampled.
_SAMPLES, _SAMPLE_BYTES = 16, 2**18

Entries = Iterator[tuple[str, Any]]


def simulation_file_entries(config: Config) -> Entries:
    """One key a file, by position, so that files added at the end change no earlier key."""
    table = config.simulations
    yield "simulations.unit", table.unit
    yield "simulations.ordering", table.ordering
    if table.alm_gaussian and table.alm_nongaussian:
        expand_pairs(table.alm_gaussian, table.alm_nongaussian)
    for key in table.given("maps", "noise_maps", "alm_gaussian", "alm_nongaussian"):
        yield f"simulations.{key}", "files"
        for number, path in enumerate(expand(getattr(table, key)), start=1):
            yield f"simulations.{key}[{number}]", _hash_file(path)


def _hash_file(path: Path) -> str:
    require_file(path)
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as stream:
        for start in range(0, size, max(size // _SAMPLES, _SAMPLE_BYTES)):
            stream.seek(start)
            digest.update(stream.read(_SAMPLE_BYTES))
    return abbreviate(digest)


def abbreviate(digest: Any) -> str:
    """Return a SHA-256 digest as the fingerprint shows it."""
    return f"sha256:{digest.hexdigest()[:16]}"
