"""Mask files: boolean, integer or apodised, at any resolution."""

import numpy as np

from fnlhpc.errors import InputError
from fnlhpc.files.grid import to_ring
from fnlhpc.files.maps import TEMPERATURE_COLUMNS, MapHeader, read_pixels
from fnlhpc.files.tables import find_column

MIN_F_SKY = 0.01
# Smoothing a mask in harmonic space overshoots 0 and 1 by about this much at worst.
_RINGING = 0.1


def read_mask(
    header: MapHeader,
    *,
    nside: int,
    threshold: float,
    column: str | None = None,
    ordering: str | None = None,
) -> np.ndarray:
    """Return the (12 nside²,) boolean RING mask, true where a pixel is kept.

    A pixel of the file is kept where its value reaches `threshold`, and a larger pixel only where
    all its children are. So nothing that the file masks leaks into a map brought down with it.
    """
    ordering = header.choose_ordering(ordering, key="sky.mask_ordering")
    values = _read_weights(header, column)
    if np.any(values < -_RINGING) or np.any(values > 1 + _RINGING):
        raise InputError(
            f"{header.path}: values run from {np.nanmin(values):g} to {np.nanmax(values):g}; "
            "give a mask from 0 (masked) to 1 (kept), or set sky.mask_column"
        )
    kept = values >= np.float32(threshold)
    mask = to_ring(kept, ordering=ordering, nside=nside, combine=lambda rows: rows.min(axis=1))
    if mask.mean() < MIN_F_SKY:
        raise InputError(
            f"{header.path}: the mask is {'nearly ' if mask.any() else ''}empty: it keeps "
            f"{mask.mean():.2%} of the sky at nside {nside}, and {MIN_F_SKY:.0%} is the least; "
            f"kept pixels must be 1 (at least sky.mask_threshold = {threshold:g})"
        )
    return mask


def _read_weights(header: MapHeader, named: str | None) -> np.ndarray:
    usual = ("MASK", "TMASK", *TEMPERATURE_COLUMNS)
    column = header.choose_column(usual, named=named, fix="set sky.mask_column")
    values = read_pixels(header, column)
    # Some WMAP masks are in N_OBS, beside a TEMPERATURE of zeros.
    counts = find_column(list(header.units), ["N_OBS"])
    return read_pixels(header, counts) if counts and not named and not values.any() else values
