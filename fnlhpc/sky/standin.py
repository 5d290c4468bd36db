"""A mask and a scan pattern like a satellite's, in Galactic RING pixels, for runs with no files."""

from collections.abc import Callable

import numpy as np
from ducc0.healpix import Healpix_Base, ang2vec

from fnlhpc.errors import InputError
from fnlhpc.sky.streams import stream

_ECLIPTIC_POLE = ang2vec(np.radians([90 - 29.811, 96.384]))  # Galactic b and l
_BLOCK_PIXELS = 1 << 16
# The band's width is set on a grid no finer than this, which fixes f_sky to about 1e-4.
_SIZING_NSIDE = 256


def generate_mask(nside: int, *, f_sky: float, holes: int, hole_radius_deg: float) -> np.ndarray:
    """Return an (npix,) boolean mask that keeps `f_sky`: round holes and an uneven Galactic band.

    The geometry is the same for every seed and resolution. The band takes what the holes leave.
    """
    coarse = min(nside, _SIZING_NSIDE)
    outside_holes = _outside_holes(coarse, holes, hole_radius_deg)
    heights = np.sort(over_pixels(coarse, _height_above_band, np.float64)[outside_holes])
    in_band = heights.size - round(f_sky * outside_holes.size)
    if in_band < 0:
        raise InputError(
            f"sky.mask: {holes} holes of radius {hole_radius_deg:g}° alone leave "
            f"{outside_holes.mean():.3f} of the sky, less than f_sky = {f_sky:g}; "
            "lower holes or f_sky"
        )
    edge = heights[in_band - 1 : in_band + 1].mean() if in_band else 0.0
    outside_band = over_pixels(nside, lambda n: _height_above_band(n) >= edge, np.bool_)
    return outside_band & _outside_holes(nside, holes, hole_radius_deg)


def ecliptic_hits(nside: int) -> np.ndarray:
    """Return (npix,) float32 relative hits, 1/√(1.03 − sin² β) at ecliptic latitude β."""
    return over_pixels(nside, lambda n: (1.03 - (n @ _ECLIPTIC_POLE) ** 2) ** -0.5, np.float32)


def _height_above_band(directions: np.ndarray) -> np.ndarray:
    """Return the distance from a warped plane, in widths of a band that bulges at the centre."""
    x, y, z = directions.T
    ripple = x * y * (x * x - y * y)  # sin 4l / 4 on the plane
    width = 1 + 0.3 * x + 0.25 * x * x + 0.6 * ripple + 0.1 * y
    return np.abs(z - 0.04 * x - 0.06 * x * y - 0.01 * y) / width


def _outside_holes(nside: int, holes: int, radius_deg: float) -> np.ndarray:
    grid = Healpix_Base(nside, "RING")
    kept = np.ones(grid.npix(), bool)
    for height, turn in stream(0, "mask holes").random((holes, 2)):
        centre = np.array([np.arccos(2 * height - 1), 2 * np.pi * turn])
        for start, stop in grid.query_disc(centre, np.radians(radius_deg)):
            kept[start:stop] = False
    return kept


def over_pixels(
    nside: int, function: Callable[[np.ndarray], np.ndarray], dtype: type
) -> np.ndarray:
    """Evaluate a function of (pixels, 3) directions in blocks that stay in cache."""
    grid = Healpix_Base(nside, "RING")
    out: np.ndarray = np.empty(grid.npix(), dtype)
    for start in range(0, out.size, _BLOCK_PIXELS):
        stop = min(start + _BLOCK_PIXELS, out.size)
        out[start:stop] = function(grid.pix2vec(np.arange(start, stop)))
    return out
