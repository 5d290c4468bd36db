"""Masks: files that are boolean or apodised, HEALPix or CAR; and their product with any cuts."""

from collections.abc import Mapping
from functools import reduce

import numpy as np

from fnlhpc.config.schema import GeneratedMask, SkyTable
from fnlhpc.errors import InputError
from fnlhpc.files import car
from fnlhpc.files.grid import to_ring
from fnlhpc.files.maps import TEMPERATURE_COLUMNS, MapHeader, read_pixels
from fnlhpc.files.pixel_checks import require_ordering
from fnlhpc.files.tables import find_column
from fnlhpc.sky.cuts import latitudes_deg
from fnlhpc.sky.standin import generate_mask

MIN_F_SKY = 0.01
# Smoothing a mask in harmonic space overshoots 0 and 1 by about this much at worst.
_RINGING = 0.1
# Where a smoothed mask had its edge. Any pixel that is kept enters the filters in full.
_LEAST_WEIGHT = 0.5
_LEAST_SHARED = 0.9  # of the widest channel's sky, that all must cover


def read_mask(header: MapHeader, sky: SkyTable, nside: int, field: str = "T") -> np.ndarray:
    """Return the (12 nside²,) RING mask: boolean, or float32 weights if it is apodised.

    It keeps a pixel only with all its children, so nothing that the file masks leaks into a map
    brought down with it.
    """
    stem = "sky.mask" if field == "T" else "sky.mask_pol"
    path, column, key = header.path, sky.mask_column, f"{stem}_ordering"
    ordering = header.choose_ordering(sky.mask_ordering, key=key)
    usual: tuple[str, ...] = ("MASK", "TMASK", *TEMPERATURE_COLUMNS)
    usual = usual if field == "T" else ("PMASK", "P_MASK", "MASK_POL", *usual)
    name = header.choose_column(usual, named=column, fix=f"set {stem}_column")
    values = car.read_image(header, name) if header.kind == "CAR" else read_pixels(header, name)
    # Some WMAP masks are in N_OBS, beside a TEMPERATURE of zeros.
    if not column and not values.any() and (counts := find_column(list(header.units), ["N_OBS"])):
        values = read_pixels(header, counts)
    if np.any(values < -_RINGING) or np.any(values > 1 + _RINGING):
        raise InputError(
            f"{header.path}: values run from {np.nanmin(values):g} to {np.nanmax(values):g}; "
            f"give a mask from 0 (masked) to 1 (kept), or set {stem}_column"
        )
    kept = values >= np.float32(sky.mask_threshold or _LEAST_WEIGHT)
    if header.kind == "CAR":
        values[~kept] = np.nan
        weights = car.binned(values, nside)
        mask = ~np.isnan(weights)
    else:
        require_ordering(kept, ordering, str(path), key=key)
        mask = to_ring(kept, ordering=ordering, nside=nside, combine=lambda rows: rows.min(axis=1))
    if mask.mean() < MIN_F_SKY:
        raise InputError(
            f"{path}: the mask is {'nearly ' if mask.any() else ''}empty: it keeps "
            f"{mask.mean():.2%} of the sky at nside {nside}, and {MIN_F_SKY:.0%} is the least; "
            "kept pixels must be 1, or at least sky.mask_threshold"
        )
    if sky.mask_threshold or not np.any(kept & (values < 1 - _RINGING)):
        return mask
    if header.kind != "CAR":
        weights = to_ring(values, ordering=ordering, nside=nside)
    return np.where(mask, weights.clip(max=1), np.float32(0))


def combined_mask(
    sky: SkyTable,
    files: list[np.ndarray],
    footprints: Mapping[str, np.ndarray | None],
    nside: int,
    frame: str,
) -> np.ndarray:
    """Return the (npix,) product of the `files`' masks, any generated ones, cuts and footprints.

    `footprints` has, by its key, what each channel's CAR files cover, or None.
    """
    generated = (each for each in sky.masks if isinstance(each, GeneratedMask))
    parts = files + [generate_mask(nside, **each.model_dump()) for each in generated]
    if sky.latitude_cut_deg:
        parts.append(np.abs(latitudes_deg(nside, "galactic", frame)) >= sky.latitude_cut_deg)
    if sky.declination_deg:
        declination = latitudes_deg(nside, "equatorial", frame)
        parts.append(declination == declination.clip(*sky.declination_deg))
    mask = reduce(np.multiply, parts, np.ones(12 * nside**2, bool))
    if covered := [each for each in footprints.values() if each is not None]:
        seen = ((mask > 0) & (True if each is None else each) for each in footprints.values())
        widest = max(map(np.count_nonzero, seen))
        mask = reduce(np.multiply, covered, mask)
        if np.count_nonzero(mask) < _LEAST_SHARED * widest:
            raise InputError(
                f"{' and '.join(footprints)} cover different parts of the sky, and a run analyses "
                "only what they all cover. Set sky.mask to that part, or run each on its own."
            )
    is_judged = len(sky.masks) == len(parts + covered) == 1  # as it was read or generated
    if (share := np.mean(mask > 0)) < MIN_F_SKY and not is_judged:
        raise InputError(
            f"[sky]'s masks and cuts keep {share:.2%} of the sky that is observed, and "
            f"{MIN_F_SKY:.0%} is the least; check that they overlap, and are in one frame"
        )
    return mask
