"""What shapes the simulations' statistics, as text that can be compared between runs.

Maps and curves enter by the values that are read from them, so a file may be moved or gzipped,
and the temperatures that share a file with N_OBS or a mask stay out. They pass through no
arithmetic but single IEEE operations, since anything more would differ between processors.
"""

import dataclasses
import hashlib

import numpy as np

from fnlhpc.config.schema import Config, GeneratedMask
from fnlhpc.pipeline.channels import ChannelFiles, read_noise_pattern
from fnlhpc.pipeline.simulation_files import Entries, abbreviate, simulation_file_entries
from fnlhpc.theory.cosmology import Cosmology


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
        *simulation_file_entries(config),
    ]
    for files in channels:
        own = _channel_entries(files, nside, config.sky.lmin, lmax)
        entries += [(f"{files.key}.{key}", value) for key, value in own]
    return {key: str(value) for key, value in entries if value is not None}


def _analysis_entries(config: Config) -> Entries:
    analysis = config.analysis
    yield "analysis.wavelets", ", ".join(sorted(analysis.wavelets))
    settings = {"smhw": "smhw_scales_arcmin", "matched": "matched_filters", "hw": "hw_levels"}
    for wavelet in analysis.wavelets:
        yield f"analysis.{settings[wavelet]}", getattr(analysis, settings[wavelet])


def _channel_entries(files: ChannelFiles, nside: int, lmin: int, lmax: int) -> Entries:
    table = files.table
    for key in ("name", "beam_fwhm_arcmin", "pixel_window", "noise_uk_arcmin", "sigma0", "scan"):
        yield key, getattr(table, key)
    if table.beam:
        yield "beam", _hash_values(files.read_beam(table.beam, nside=nside, lmin=lmin, lmax=lmax))
    if table.noise_spectrum:
        as_written = files.read_noise_uk2(table.noise_spectrum, nside=nside, lmin=lmin, form="N_l")
        yield "noise_spectrum", _hash_values(as_written)
        yield "noise_spectrum_form", table.noise_spectrum_form or "N_l"
    if files.map_nside(nside) > nside and (table.noise_spectrum or not table.pixel_window):
        yield "map", f"nside {files.map_nside(nside)}"
    if pattern := read_noise_pattern(files):
        content = f"{_hash_values(pattern.values)} {pattern.ordering}"
        yield "variance" if table.variance else "hits", content
        yield "unit", pattern.unit


def _hash_values(values: np.ndarray | None) -> str | None:
    if values is None:
        return None
    return abbreviate(hashlib.sha256(np.ascontiguousarray(values).data))
