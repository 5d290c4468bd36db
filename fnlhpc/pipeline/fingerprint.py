"""What shapes the simulations' statistics, as text that can be compared between runs.

Maps and curves enter by the values that are read from them, so a file may be moved or gzipped,
and the temperatures that share a file with N_OBS or a mask stay out. Nothing computed in floating
point is hashed, since that would differ between processors.
"""

import dataclasses
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fnlhpc.config.schema import Config, GeneratedMask
from fnlhpc.files.patterns import expand, expand_pairs
from fnlhpc.files.spectra import read_beam, read_noise_spectrum_uk2
from fnlhpc.files.tables import require_file
from fnlhpc.pipeline.channels import ChannelFiles, read_noise_pattern
from fnlhpc.theory.cosmology import Cosmology

# Every command hashes users' simulations, which run to terabytes, so a large file is sampled.
_SAMPLES, _SAMPLE_BYTES = 16, 2**18

Entries = Iterator[tuple[str, Any]]


def fingerprint(
    config: Config,
    channels: list[ChannelFiles],
    *,
    nside: int,
    lmax: int,
    cosmology: Cosmology,
    file_mask: np.ndarray | None,
) -> dict[str, str]:
    """Return the entries that have a value, by dotted key."""
    mask = config.sky.mask
    entries = [
        ("seed", config.seed),
        *((f"cosmology.{name}", value) for name, value in dataclasses.asdict(cosmology).items()),
        ("cosmology.lensed", config.cosmology.lensed),
        ("sky.nside", nside),
        ("sky.lmax", lmax),
        ("sky.lmin", config.sky.lmin),
        ("sky.mask", mask if isinstance(mask, GeneratedMask) else _hash_values(file_mask)),
        *_analysis_entries(config),
        *_simulation_file_entries(config),
    ]
    for files in channels:
        entries += [(f"{files.key}.{k}", v) for k, v in _channel_entries(files, nside, lmax)]
    return {key: str(value) for key, value in entries if value is not None}


def _analysis_entries(config: Config) -> Entries:
    analysis = config.analysis
    yield "analysis.wavelets", ", ".join(sorted(analysis.wavelets))
    settings = {"smhw": "smhw_scales_arcmin", "matched": "matched_filters", "hw": "hw_levels"}
    for wavelet in analysis.wavelets:
        yield f"analysis.{settings[wavelet]}", getattr(analysis, settings[wavelet])


def _channel_entries(files: ChannelFiles, nside: int, lmax: int) -> Entries:
    table = files.table
    for key in ("name", "beam_fwhm_arcmin", "pixel_window", "noise_uk_arcmin", "sigma0", "scan"):
        yield key, getattr(table, key)
    if table.beam:
        yield "beam", _hash_values(read_beam(table.beam, lmax=lmax))
    if table.noise_spectrum:
        as_written = read_noise_spectrum_uk2(table.noise_spectrum, nside=nside, form="N_l")
        yield "noise_spectrum", _hash_values(as_written)
        yield "noise_spectrum_form", table.noise_spectrum_form or "N_l"
    if files.map_nside(nside) > nside and (table.noise_spectrum or not table.pixel_window):
        yield "map", f"nside {files.map_nside(nside)}"
    if pattern := read_noise_pattern(files):
        content = f"{_hash_values(pattern.values)} {pattern.ordering}"
        yield "variance" if table.variance else "hits", content
        yield "unit", pattern.unit


def _simulation_file_entries(config: Config) -> Entries:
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


def _hash_values(values: np.ndarray | None) -> str | None:
    return None if values is None else _short(hashlib.sha256(np.ascontiguousarray(values).data))


def _hash_file(path: Path) -> str:
    require_file(path)
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as stream:
        for start in range(0, size, max(size // _SAMPLES, _SAMPLE_BYTES)):
            stream.seek(start)
            digest.update(stream.read(_SAMPLE_BYTES))
    return _short(digest)


def _short(digest: Any) -> str:
    return f"sha256:{digest.hexdigest()[:16]}"
