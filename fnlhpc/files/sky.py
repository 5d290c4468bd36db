"""A map from a file or an array, made ready for a survey's analysis."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fnlhpc.config import units
from fnlhpc.errors import InputError
from fnlhpc.files import car
from fnlhpc.files.alm import read_alm
from fnlhpc.files.grid import to_ring
from fnlhpc.files.maps import TEMPERATURE_COLUMNS, MapHeader, array_pixels, read_header, read_pixels
from fnlhpc.files.pixel_checks import refuse_filled_regions, refuse_temperature_stack
from fnlhpc.harmonics.plan import healpix_plan
from fnlhpc.harmonics.stokes import to_maps
from fnlhpc.sky.survey import Survey


@dataclass(frozen=True)
class ObservedMap:
    """A map at the analysis resolution.

    Attributes
    ----------
    values_uk : (rows, npix) float32 in RING order, zero under the masks, with U as in COSMO
    is_mock : whether its header says that `mock` made it
    source : its file or files, or "array"
    is_channel : whether it is the map that the run's channels name
    is_sign_stated : whether anything said which convention its U has. If not, COSMO was taken.
    """

    values_uk: np.ndarray
    is_mock: bool
    source: str
    is_channel: bool = False
    is_sign_stated: bool = True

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
    convention: str | None = None,
    stokes: Sequence[str] = (),
    prefix: str = "",
) -> ObservedMap:
    """Return the map in a FITS file or an array. A finer map is averaged down.

    Parameters
    ----------
    source : the path of a HEALPix map, a CAR map or a_lm; or an (npix,) array or a (3, npix) array
        of I, Q and U, masked or not
    survey : what its channels observed may have no region of one value. With no channels, as for a
        template, any map will do, and it may lack Q and U.
    unit, ordering, convention : for what the header does not say. An array needs `unit`; it
        defaults to RING and COSMO.
    column, stokes : the columns of the temperature, and of Q and U, where they have no usual names
    prefix : put before the keys in messages, such as "--" or "simulations."
    """
    wanted = survey.rows(survey.fields).stop
    if isinstance(source, str | os.PathLike):
        header = read_header(Path(source))
        if survey.frame and header.frame not in (None, survey.frame):
            raise InputError(
                f"{source}: frames differ: the map is {header.frame}, but the run is "
                f"{survey.frame}; rotate the map"
            )
        columns = _columns(header, column, stokes)[:wanted]
        stated = [header.choose_unit(each, unit, key=f"{prefix}unit") for each in columns]
        ordering = header.choose_ordering(ordering, key=f"{prefix}ordering")
        if len(columns) > 1:
            convention = header.choose_convention(convention, key=f"{prefix}convention")
        name, is_mock = os.fspath(source), header.is_mock
        rows: Iterable[np.ndarray] = (read_pixels(header, each) for each in columns)
        if header.kind != "HEALPix":
            rows = _resampled(header, columns, survey, is_iau=convention == "IAU")
            convention = convention and "COSMO"
    elif unit is None:
        raise InputError(f"an array has no unit; set {prefix}unit to {units.UNITS}")
    else:
        name, is_mock = "array", False
        ordering, convention = ordering or "RING", convention or "COSMO"
        stack = [
            array_pixels(row) for row in (source if np.shape(source)[:-1] == (3,) else [source])
        ]
        if len(stack) > wanted:
            require_resolution(name, math.isqrt(stack[0].size // 12), survey.nside)
            refuse_temperature_stack(stack, ordering, survey.mask)
        stated, rows = [unit] * len(stack[:wanted]), (row for row in stack[:wanted])
    if len(stated) < wanted and (survey.channels or len(stated) > 1):
        raise InputError(
            f"{name}: analysis.fields has E, but this map lacks Q and U; give I, Q and U, in "
            "columns such as Q_STOKES and U_STOKES, or as a (3, npix) array"
        )
    values = np.zeros((wanted, survey.npix), np.float32)
    for row, (pixels, its_unit) in enumerate(zip(rows, stated, strict=True)):
        scale = units.MICROKELVIN_PER[its_unit] * (-1 if (row, convention) == (2, "IAU") else 1)
        np.multiply(_on_grid(pixels, ordering, survey, row, name), scale, out=values[row])
    return ObservedMap(values, is_mock, name, is_sign_stated=len(stated) == 1 or bool(convention))


def _columns(header: MapHeader, column: str | None, stokes: Sequence[str]) -> list[str]:
    """Return the temperature's column, and then those of Q and U if the file has them."""
    fix = "name the temperature column, or call it TEMPERATURE in the file"
    column = header.choose_column(TEMPERATURE_COLUMNS, named=column, fix=fix)
    named = [
        header.choose_column((), named=each, fix="correct q_column and u_column") for each in stokes
    ]
    return [column, *(named or header.stokes_columns(column))]


def _resampled(header: MapHeader, planes: list[str], survey: Survey, *, is_iau: bool) -> np.ndarray:
    """Return the (rows, npix) RING maps of a CAR map or of a_lm, as far as the grid holds them."""
    require_multipoles(header, survey.lmax)
    lmax = min(header.last_l or 0, 3 * survey.nside - 1)
    if header.kind == "a_lm":
        alm = [read_alm(header.path, lmax=lmax, field=f)[0] for f in "TEB"[: len(planes)]]
        return to_maps(healpix_plan(survey.nside, lmax), np.array(alm), "TE"[: len(planes)])
    images = [car.read_image(header, plane) for plane in planes]
    if is_iau and len(images) > 1:
        images[2] *= -1
    means = [
        _on_grid(car.binned(image, survey.nside), "RING", survey, row, str(header.path))
        for row, image in enumerate(images)
    ]
    masks = survey.by_row(survey.masks)[: len(images)]
    return car.resampled(images, np.array(means), masks, lmax, header.path)


def _on_grid(values: np.ndarray, ordering: str, survey: Survey, row: int, name: str) -> np.ndarray:
    """Return one of I, Q and U in the survey's RING pixels, and zero under its mask."""
    mask, key = (survey.masks[1], "mask_pol") if row else (survey.masks[0], "mask")
    require_resolution(name, map_nside := math.isqrt(values.size // 12), survey.nside)
    if map_nside > survey.nside and not survey.has_pixel_window:
        raise InputError(
            f"{name}: averaging it down from nside {map_nside} would add a pixel window, which "
            f"the run does not have; give the map at nside {survey.nside}"
        )
    name += f", its {'IQU'[row]}" if row else ""
    if survey.channels:
        refuse_filled_regions(values, ordering, mask, name, key=f"sky.{key}")
    values = to_ring(values, ordering=ordering, nside=survey.nside)
    values[~mask] = 0
    if count := np.count_nonzero(np.isnan(values)):
        raise InputError(
            f"{name}: {count} pixels outside the mask are bad (UNSEEN, NaN or missing); "
            f"cover them with sky.{key}, and check that the map's ordering and frame are the mask's"
        )
    return values


def require_resolution(name: str, map_nside: int, nside: int) -> None:
    """Refuse a map that is coarser than the analysis."""
    if map_nside < nside:
        raise InputError(
            f"{name}: its nside is {map_nside}, coarser than the analysis's {nside}; "
            f"give a finer map, or run with sky.nside = {map_nside}"
        )


def require_multipoles(header: MapHeader, lmax: int) -> None:
    """Refuse a CAR map or a_lm that end before lmax."""
    if header.last_l is not None and header.last_l < lmax:
        raise InputError(
            f"{header.path}: it holds multipoles up to l = {header.last_l}, and lmax is {lmax}; "
            "give a finer map, or lower sky.lmax"
        )
