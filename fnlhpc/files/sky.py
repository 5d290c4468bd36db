"""A map from a file or an array, made ready for a survey's analysis."""

import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fnlhpc.config import units
from fnlhpc.config.schema import Config
from fnlhpc.errors import InputError
from fnlhpc.files.grid import to_ring
from fnlhpc.files.maps import TEMPERATURE_COLUMNS, array_pixels, read_header, read_pixels
from fnlhpc.files.pixel_checks import refuse_filled_regions, refuse_temperature_stack
from fnlhpc.sky.survey import Survey


@dataclass(frozen=True)
class ObservedMap:
    """A map at the analysis resolution.

    Attributes
    ----------
    values_uk : (fields, npix) float32 in RING order, zero under the mask
    is_mock : whether its header says that `mock` made it
    source : its file or files, or "array"
    is_channel : whether it is the map that the run's channels name
    """

    values_uk: np.ndarray
    is_mock: bool
    source: str
    is_channel: bool = False

    @property
    def is_real(self) -> bool | None:
        """Whether it is the real sky, or None if nothing says."""
        return False if self.is_mock else self.is_channel or None


def read_sky(
    source: str | os.PathLike[str] | np.ndarray,
    survey: Survey,
    unit: str | None = None,
    ordering: str | None = None,
    column: str | None = None,
    *,
    prefix: str = "",
) -> ObservedMap:
    """Return the map in a FITS file or an array. A finer map is averaged down.

    Parameters
    ----------
    source : a path, or an (npix,) array or a (3, npix) array of I, Q and U, masked or not
    survey : what its channels observed may have no region of one value. With no channels, as for a
        template, any map will do.
    unit, ordering : for what the header does not say. An array needs `unit`; it defaults to RING.
    column : the temperature column, where it has no usual name
    prefix : put before "unit" and "ordering" in messages, such as "--" or "simulations."
    """
    if isinstance(source, str | os.PathLike):
        header = read_header(Path(source))
        if survey.frame and header.frame not in (None, survey.frame):
            raise InputError(
                f"{source}: frames differ: the map is {header.frame}, but the run is "
                f"{survey.frame}; rotate the map"
            )
        fix = "name the temperature column, or call it TEMPERATURE in the file"
        column = header.choose_column(TEMPERATURE_COLUMNS, named=column, fix=fix)
        unit = header.choose_unit(column, unit, key=f"{prefix}unit")
        ordering = header.choose_ordering(ordering, key=f"{prefix}ordering")
        name, is_mock, values = os.fspath(source), header.is_mock, read_pixels(header, column)
    elif unit is None:
        raise InputError(f"an array has no unit; set {prefix}unit to {units.UNITS}")
    else:
        name, is_mock, values, ordering = "array", False, array_pixels(source), ordering or "RING"
    require_resolution(name, map_nside := math.isqrt(values.size // 12), survey.nside)
    if map_nside > survey.nside and not survey.has_pixel_window:
        raise InputError(
            f"{name}: averaging it down from nside {map_nside} would add a pixel window, which "
            f"the run does not have; give the map at nside {survey.nside}"
        )
    if not isinstance(source, str | os.PathLike) and len(source) == 3:
        refuse_temperature_stack([array_pixels(row) for row in source], ordering, survey.mask)
    if survey.channels:
        refuse_filled_regions(values, ordering, survey.mask, name)
    values = to_ring(values, ordering=ordering, nside=survey.nside)
    values[~survey.mask] = 0
    if count := np.count_nonzero(np.isnan(values)):
        raise InputError(
            f"{name}: {count} pixels outside the mask are bad (UNSEEN, NaN or missing); "
            "cover them with sky.mask, and check that the map's ordering and frame are the mask's"
        )
    values *= units.MICROKELVIN_PER[unit]
    return ObservedMap(values[None], is_mock, name)


def read_map(
    source: Any, config: Config, survey: Survey, unit: str | None, ordering: str | None, prefix: str
) -> ObservedMap:
    """Return `read_sky` of any map. One that a channel names is read as that channel says."""
    path = Path(source).resolve() if isinstance(source, str) else None
    own = next(
        (table for table in config.channel if table.map and table.map.resolve() == path), None
    )
    if own and len(config.channel) == 1:
        unit, ordering = unit or own.unit, ordering or own.ordering
    sky = read_sky(source, survey, unit, ordering, own.column if own else None, prefix=prefix)
    return replace(sky, is_channel=bool(own))


def read_channels(config: Config, survey: Survey) -> ObservedMap | None:
    """Return the channels' maps co-added, or None for a run of simulations only."""
    # Each channel's own beam holds the window that averaging its map down adds.
    survey = replace(survey, has_pixel_window=True)
    maps = [
        read_sky(
            table.map, survey, table.unit, table.ordering, table.column, prefix=f"channel[{n}]."
        )
        for n, table in enumerate(config.channel, start=1)
        if table.map
    ]
    if not maps:
        return None
    values = survey.coadd([sky.values_uk for sky in maps])
    source = " + ".join(sky.source for sky in maps)
    return ObservedMap(values, all(sky.is_mock for sky in maps), source, is_channel=True)


def read_template(config: Config, survey: Survey) -> np.ndarray | None:
    """Return the (fields, npix) foreground template in µK, if there is one."""
    table, unobserved = config.contaminants, replace(survey, channels=(), has_pixel_window=True)
    if table.template is None:
        return None
    unit, ordering = table.template_unit, table.template_ordering
    sky = read_sky(table.template, unobserved, unit, ordering, prefix="contaminants.template_")
    return sky.values_uk


def require_resolution(name: str, map_nside: int, nside: int) -> None:
    """Refuse a map that is coarser than the analysis."""
    if map_nside < nside:
        raise InputError(
            f"{name}: its nside is {map_nside}, coarser than the analysis's {nside}; "
            f"give a finer map, or run with sky.nside = {map_nside}"
        )
