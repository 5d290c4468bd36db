"""The fingerprint's entries for users' own simulation files."""

from collections.abc import Iterator
from typing import Any

from fnlhpc.config.schema import Config
from fnlhpc.files.patterns import expand, expand_pairs
from fnlhpc.pipeline.digests import abbreviate, file_digests

__all__ = ["Entries", "abbreviate", "simulation_file_entries"]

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
        pattern = getattr(table, key)
        for number, digest in enumerate(file_digests(expand(pattern), listed_as=pattern), start=1):
            yield f"simulations.{key}[{number}]", digest
