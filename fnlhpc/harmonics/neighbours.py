"""Smoothing among neighbouring pixels, which unlike a transform never rings."""

import math

import numpy as np
from ducc0.healpix import Healpix_Base

_BLOCK_PIXELS = 1 << 18
# Neighbours are in ducc0's order, in which the even ones share a side with the pixel.
_STENCIL = np.array([2, 1, 2, 1, 2, 1, 2, 1], np.float32) / 16
_MOST_PASSES = 6
_SAMPLE = 20_000
_SMOOTH = 0.01  # a pass that changes no more than this share is not worth making


def local_mean(values: np.ndarray, mask: np.ndarray, *, radius: float) -> np.ndarray:
    """Return positive (npix,) RING values averaged over the kept pixels around each kept pixel.

    `radius` is roughly the kernel's dispersion in radians, and is at least 0.7 pixel.
    """
    kept = np.flatnonzero(mask)

    def averaged(pixels: np.ndarray) -> np.ndarray:
        return values[pixels] / 4 + values[neighbourhoods(pixels, mask)] @ _STENCIL

    sample = kept[:: kept.size // _SAMPLE | 1]
    if np.all(np.abs(averaged(sample) - values[sample]) <= _SMOOTH * values[sample]):
        return values
    passes = round(2 * radius**2 * mask.size / (4 * np.pi))
    for _ in range(min(max(passes, 1), _MOST_PASSES)):
        result = np.array(values, np.float32)
        for pixels in np.array_split(kept, kept.size // _BLOCK_PIXELS + 1):
            result[pixels] = averaged(pixels)
        values = result
    return values


def neighbourhoods(pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return each RING pixel's (pixels, 8) neighbours. It stands in for a masked or absent one."""
    around = Healpix_Base(math.isqrt(mask.size // 12), "RING").neighbors(pixels)
    return np.where((around >= 0) & mask[around], around, pixels[:, None])
