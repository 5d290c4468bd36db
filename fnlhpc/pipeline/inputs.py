"""From a configuration and its files to the arrays that the analysis takes."""

import dataclasses
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fnlhpc.config.schema import MAX_NSIDE, MIN_NSIDE, Config, GeneratedMask
from fnlhpc.errors import InputError
from fnlhpc.files.maps import MapHeader, read_header
from fnlhpc.files.masks import read_mask, regrid_mask
from fnlhpc.pipeline.channels import ChannelFiles, load_channel, open_channel
from fnlhpc.pipeline.fingerprint import fingerprint
from fnlhpc.pipeline.observed import ObservedMap, read_sky, require_resolution
from fnlhpc.pipeline.pixel_checks import require_ordering
from fnlhpc.sky.instrument import Instrument, coadd
from fnlhpc.sky.standin import generate_mask
from fnlhpc.theory.cosmology import PRESETS, Cosmology

__all__ = [
    "Inputs",
    "ObservedMap",
    "load_inputs",
    "read_sky",
    "resolution",
    "simulation_fingerprint",
]


@dataclass(frozen=True)
class Inputs:
    """All that a run takes from its configuration's files.

    Attributes
    ----------
    frame : "galactic", "ecliptic", "equatorial", or None where nothing states one
    sky : the channels' maps co-added, or None for a run of simulations only
    template_uk : (npix,) float32 in RING order and zero under the mask, or None
    pixel_window : whether the beams include the whole window of the analysis's pixels
    """

    nside: int
    lmax: int
    lmin: int
    cosmology: Cosmology
    instrument: Instrument
    frame: str | None
    sky: ObservedMap | None
    template_uk: np.ndarray | None
    pixel_window: bool = True


def load_inputs(config: Config) -> Inputs:
    """Read and check every file that the configuration names, but for users' simulations."""
    channels, mask_header = _open(config)
    nside, lmax = _resolution(config, channels, mask_header)
    frame = _common_frame(config, channels, mask_header)
    mask = _mask(config, mask_header, nside)
    lmin = config.sky.lmin
    loaded = tuple(load_channel(c, nside=nside, lmin=lmin, lmax=lmax, mask=mask) for c in channels)
    instrument = Instrument(nside, mask, loaded)
    return Inputs(
        nside=nside,
        lmax=lmax,
        lmin=lmin,
        cosmology=_cosmology(config),
        instrument=instrument,
        frame=frame,
        sky=_coadded_sky(channels, instrument),
        template_uk=_template_uk(config, instrument),
        pixel_window=all(c.table.pixel_window or c.map_nside(nside) > nside for c in channels),
    )


def resolution(config: Config) -> tuple[int, int]:
    """Return (nside, lmax), reading at most the files' headers."""
    if config.sky.nside is not None:
        return config.sky.nside, config.lmax_at(config.sky.nside)
    return _resolution(config, *_open(config))


def simulation_fingerprint(config: Config) -> dict[str, str]:
    """Return, by dotted key, a value or a content hash for all that shapes the simulations."""
    channels, mask_header = _open(config)
    nside, lmax = _resolution(config, channels, mask_header)
    mask = None if mask_header is None else _mask(config, mask_header, nside)
    return fingerprint(
        config, channels, nside=nside, lmax=lmax, cosmology=_cosmology(config), file_mask=mask
    )


def _open(config: Config) -> tuple[list[ChannelFiles], MapHeader | None]:
    channels = [open_channel(table, number) for number, table in enumerate(config.channel, 1)]
    return channels, read_header(config.sky.mask) if isinstance(config.sky.mask, Path) else None


def _resolution(
    config: Config, channels: list[ChannelFiles], mask_header: MapHeader | None
) -> tuple[int, int]:
    maps = [files.map for files in channels if files.map]
    if config.sky.nside is not None:
        for header in maps:
            require_resolution(str(header.path), header.nside, config.sky.nside)
        return resolution(config)
    coarsest = min(maps or filter(None, [mask_header]), key=lambda header: header.nside)
    if not MIN_NSIDE <= coarsest.nside <= MAX_NSIDE:
        raise InputError(
            f"{coarsest.path}: its nside is {coarsest.nside}, and analyses run from {MIN_NSIDE} "
            f"to {MAX_NSIDE}; set sky.nside, with a map at least as fine"
        )
    try:
        return coarsest.nside, config.lmax_at(coarsest.nside)
    except ValueError as error:
        raise InputError(f"{error} (nside is that of {coarsest.path})") from None


def _cosmology(config: Config) -> Cosmology:
    overrides = config.cosmology.model_dump(exclude={"preset", "lensed"}, exclude_none=True)
    return dataclasses.replace(PRESETS[config.cosmology.preset], **overrides)


def _stated_frames(
    config: Config, channels: list[ChannelFiles], mask_header: MapHeader | None
) -> Iterator[tuple[str, str | None]]:
    template = config.contaminants.template
    headers = [mask_header, read_header(template) if template else None]
    if isinstance(config.sky.mask, GeneratedMask):
        yield "the generated sky.mask", "galactic"
    for files in channels:
        headers += [files.map, files.pattern]
        yield f"{files.key}.frame", files.table.frame
        yield f"{files.key}.scan", "galactic" if files.table.scan else None
    yield from ((os.fspath(header.path), header.frame) for header in headers if header)


def _common_frame(
    config: Config, channels: list[ChannelFiles], mask_header: MapHeader | None
) -> str | None:
    sources = {
        frame: name for name, frame in _stated_frames(config, channels, mask_header) if frame
    }
    if len(sources) > 1:
        stated = ", but ".join(f"{name} is {frame}" for frame, name in sources.items())
        raise InputError(f"frames differ: {stated}; rotate the files to one frame")
    return next(iter(sources), None)


def _mask(config: Config, header: MapHeader | None, nside: int) -> np.ndarray:
    sky = config.sky
    if header is not None:
        key = "sky.mask_ordering"
        ordering = header.choose_ordering(sky.mask_ordering, key=key)
        kept = read_mask(header, threshold=sky.mask_threshold, column=sky.mask_column)
        require_ordering(kept, ordering, str(header.path), key=key)
        return regrid_mask(kept, header.path, ordering=ordering, nside=nside)
    if isinstance(sky.mask, GeneratedMask):
        return generate_mask(nside, **sky.mask.model_dump())
    return np.ones(12 * nside**2, bool)


def _coadded_sky(channels: list[ChannelFiles], instrument: Instrument) -> ObservedMap | None:
    maps = [
        read_sky(
            files.map.path,
            instrument,
            unit=files.table.unit,
            ordering=files.table.ordering,
            column=files.table.column,
            key_prefix=f"{files.key}.",
        )
        for files in channels
        if files.map
    ]
    if not maps:
        return None
    return ObservedMap(
        values_uk=coadd(instrument, [sky.values_uk for sky in maps]),
        is_mock=all(sky.is_mock for sky in maps),
        source=" + ".join(sky.source for sky in maps),
    )


def _template_uk(config: Config, instrument: Instrument) -> np.ndarray | None:
    table = config.contaminants
    if table.template is None:
        return None
    return read_sky(
        table.template,
        dataclasses.replace(instrument, channels=()),
        unit=table.template_unit,
        ordering=table.template_ordering,
        key_prefix="contaminants.template_",
    ).values_uk
