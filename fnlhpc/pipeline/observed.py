"""A temperature map from a file or an array, made ready for an instrument's analysis."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fnlhpc.errors import InputError
from fnlhpc.files import conventions, units
from fnlhpc.files.grid import to_ring
from fnlhpc.files.maps import TEMPERATURE_COLUMNS, array_pixels, read_header, read_pixels
from fnlhpc.pipeline.pixel_checks import refuse_filled_regions, refuse_temperature_stack
from fnlhpc.sky.instrument import Instrument


@dataclass(frozen=True)
class ObservedMap:
    """A map at the analysis resolution.

    Attributes
    ----------
    values_uk : (npix,) float32 in RING order, zero under the mask
    is_mock : whether its header says that `mock` made it
    source : its file or files, or "array"
    """

    values_uk: np.ndarray
    is_mock: bool
    source: str


def read_sky(
    source: str | os.PathLike[str] | np.ndarray,
    instrument: Instrument,
    *,
    unit: str | None = None,
    ordering: str | None = None,
    frame: str | None = None,
    column: str | None = None,
    pixel_window: bool = True,
    key_prefix: str = "",
) -> ObservedMap:
    """Return the map in a FITS file or an array. A finer map is averaged down.

    Parameters
    ----------
    source : a path, or an (npix,) array or a (3, npix) array of I, Q and U, masked or not
    instrument : the grid and mask. What its channels observed may have no region of one value;
        with no channels, as for a template, any map will do.
    unit, ordering : for what the header does not say. An array needs `unit`; it defaults to RING.
    frame : the run's frame. A file that states another is refused.
    column : the temperature column, where it has no usual name
    pixel_window : whether the instrument has one. If not, a finer map is refused.
    key_prefix : put before "unit" and "ordering" in messages, such as "--" or "simulations."
    """
    unit_key, ordering_key = f"{key_prefix}unit", f"{key_prefix}ordering"
    unit = _parse(unit, units.parse_unit, unit_key, units.UNITS)
    ordering = _parse(ordering, conventions.parse_ordering, ordering_key, conventions.ORDERINGS)
    frame = _parse(frame, conventions.parse_frame, "frame", conventions.FRAMES)
    if isinstance(source, str | os.PathLike):
        header = read_header(Path(source))
        if frame and header.frame and frame != header.frame:
            raise InputError(
                f"{source}: frames differ: the map is {header.frame}, but the run is {frame}; "
                "rotate the map"
            )
        fix = "name the temperature column, or call it TEMPERATURE in the file"
        column = header.choose_column(TEMPERATURE_COLUMNS, named=column, fix=fix)
        unit = header.choose_unit(column, unit, key=unit_key)
        ordering = header.choose_ordering(ordering, key=ordering_key)
        name, is_mock, values = os.fspath(source), header.is_mock, read_pixels(header, column)
    elif unit is None:
        raise InputError(f"an array has no unit; set {unit_key} to {units.UNITS}")
    else:
        name, is_mock, values = "array", False, array_pixels(source)
    ordering = ordering or "RING"
    _require_grid(values, instrument.nside, name, pixel_window)
    if not isinstance(source, str | os.PathLike) and len(source) == 3:
        stack = [array_pixels(row) for row in np.ma.asarray(source)]
        refuse_temperature_stack(stack, ordering, instrument.mask)
    if instrument.channels:
        refuse_filled_regions(values, ordering, instrument.mask, name)
    values = _on_analysis_grid(values, instrument, name, ordering)
    values *= units.MICROKELVIN_PER[unit]
    return ObservedMap(values, is_mock, name)


def require_resolution(name: str, map_nside: int, nside: int) -> None:
    """Refuse a map that is coarser than the analysis."""
    if map_nside < nside:
        raise InputError(
            f"{name}: its nside is {map_nside}, coarser than the analysis's {nside}; "
            f"give a finer map, or run with sky.nside = {map_nside}"
        )


def _require_grid(values: np.ndarray, nside: int, name: str, pixel_window: bool) -> None:
    map_nside = math.isqrt(values.size // 12)
    require_resolution(name, map_nside, nside)
    if map_nside > nside and not pixel_window:
        raise InputError(
            f"{name}: averaging it down from nside {map_nside} would add a pixel window, which "
            f"the run does not have; give the map at nside {nside}"
        )


def _on_analysis_grid(
    values: np.ndarray, instrument: Instrument, name: str, ordering: str
) -> np.ndarray:
    values = to_ring(values, ordering=ordering, nside=instrument.nside)
    values[~instrument.mask] = 0
    if count := np.count_nonzero(np.isnan(values)):
        raise InputError(
            f"{name}: {count} pixels outside the mask are bad (UNSEEN, NaN or missing); "
            "cover them with sky.mask, and check that the map's ordering and frame are the mask's"
        )
    return values


def _parse(
    text: str | None, parse: Callable[[str], str | None], key: str, expected: str
) -> str | None:
    if text is None:
        return None
    if (name := parse(str(text))) is None:
        raise InputError(f"{key} should be {expected}, not {text!r}")
    return name
