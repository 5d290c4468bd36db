"""What shapes the simulations' statistics, as text that can be compared between runs.

Maps and curves enter by the values that are read from them, so a file may be moved or gzipped,
and the temperatures that share a file with N_OBS or a mask stay out. They pass through no
arithmetic but single IEEE operations, since anything more would differ between processors.
"""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from fnlhpc.files.channels import ChannelFiles
from fnlhpc.files.digests import abbreviate, file_digests
from fnlhpc.files.simulations import simulation_files
from fnlhpc.files.survey import SurveyFiles

# Raise this with any change that alters a stored simulation's statistics beyond rounding.
NUMERICS_VERSION = 1


def fingerprint(files: SurveyFiles) -> dict[str, str]:
    """Return the entries that have a value, by dotted key.

    Users' simulations have one key a file, by position, so adding files changes no earlier key.
    """
    config, table = files.config, files.config.simulations
    entries = {
        "seed": config.seed,
        **{f"cosmology.{name}": value for name, value in vars(config.cosmology.parameters).items()},
        "cosmology.lensed": config.cosmology.lensed,
        "sky.nside": files.nside,
        "sky.lmax": files.lmax,
        "sky.lmin": config.sky.lmin,
        "sky.mask": _hash_values(files.mask) if files.mask_header else config.sky.mask,
        "analysis.wavelets": ", ".join(sorted(config.analysis.wavelets)),
        "simulations.unit": table.unit,
        "simulations.ordering": table.ordering,
        "numerics_version": NUMERICS_VERSION,
    }
    for bank, options in config.analysis.banks.items():
        entries |= {f"analysis.{bank}_{key}": value for key, value in options.items()}
    for key, paths in simulation_files(config).items():
        digests = enumerate(file_digests(paths, listed_as=getattr(table, key)), start=1)
        entries[f"simulations.{key}"] = "files"
        entries |= {f"simulations.{key}[{number}]": digest for number, digest in digests}
    for channel in files.channels:
        own = _channel_entries(channel, files.nside, config.sky.lmin, files.lmax)
        entries |= {f"{channel.key}.{key}": value for key, value in own}
    return {key: str(value) for key, value in entries.items() if value is not None}


def _channel_entries(
    files: ChannelFiles, nside: int, lmin: int, lmax: int
) -> Iterator[tuple[str, Any]]:
    table = files.table
    for key in ("name", "beam_fwhm_arcmin", "pixel_window", "noise_uk_arcmin", "sigma0", "scan"):
        yield key, getattr(table, key)
    if table.beam:
        yield "beam", _hash_values(files.read_beam(nside, lmin, lmax))
    if table.noise_spectrum:
        yield "noise_spectrum", _hash_values(files.read_noise_uk2(nside, lmin, form="N_l"))
        yield "noise_spectrum_form", table.noise_spectrum_form or "N_l"
    if files.map_nside(nside) > nside and (table.noise_spectrum or not table.pixel_window):
        yield "map", f"nside {files.map_nside(nside)}"
    if files.pattern:
        values, ordering, unit = files.read_pattern(files.pattern)
        yield "variance" if table.variance else "hits", f"{_hash_values(values)} {ordering}"
        yield "unit", unit


def _hash_values(values: np.ndarray) -> str:
    return abbreviate(hashlib.sha256(np.ascontiguousarray(values).data))
