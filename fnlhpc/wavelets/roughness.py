"""A map's small-scale power in each coarse cell of the sky, which the data checks follow.

The measures are local differences, so they need no transform, and no masked pixel enters them.
"""

from dataclasses import dataclass

import numpy as np

from fnlhpc.kernels import load_kernel, thread_map
from fnlhpc.wavelets.healpix import PyramidPlan

_TILES_PER_TASK = 64
_ELONGATION = 1.04  # HEALPix pixels are not square, which widens their spacing by this much
_DIRECTIONS = 16


@dataclass(frozen=True)
class RoughnessPlan:
    """One mask's (n,) NESTED tiles that keep any pixel, and their (n, y, x) uint8 masks."""

    nside: int
    tiles: np.ndarray
    kept: np.ndarray


def plan_roughness(pyramid: PyramidPlan) -> RoughnessPlan:
    """Rearrange the tiles of the HEALPix wavelet's plan into rows."""
    side = round(np.sqrt(pyramid.kept.shape[1]))
    kept = pyramid.kept.take(_nested_index(side), axis=1)
    return RoughnessPlan(pyramid.nside, pyramid.tiles, kept)


def roughness(
    plan: RoughnessPlan, sky: np.ndarray, *, nside_out: int, nthreads: int = 1
) -> np.ndarray:
    """Return a RING map's (measures, 12 nside_out²) mean squares in NESTED cells; 0 where none.

    The first measure is the HEALPix wavelet's finest detail. The rest are five-point Laplacians,
    of the map and of each halving of it. They have sharper windows, and waste no position.
    """
    side, kernel = plan.kept.shape[1], load_kernel("roughness")
    block = min(plan.nside // nside_out, side)
    levels = min(block, side // 2).bit_length() - 1
    sky = np.ascontiguousarray(sky, np.float32).reshape(12 * plan.nside**2)
    sums = np.zeros((len(plan.tiles), 1 + levels, side // block, side // block, 2))

    def add(first: int) -> None:
        task = slice(first, first + _TILES_PER_TASK)
        kernel.sum_tiles(sky, plan.nside, plan.tiles[task], plan.kept[task], sums[task])

    list(thread_map(add, range(0, len(plan.tiles), _TILES_PER_TASK), nthreads=nthreads))
    nested = np.zeros((sky.size // block**2, 1 + levels, 2))
    places = plan.tiles[:, None, None] * (side // block) ** 2 + _nested_index(side // block)
    nested[places] = np.moveaxis(sums, 1, 3)
    squares, counts = nested.reshape(12 * nside_out**2, -1, 1 + levels, 2).sum(axis=1).T
    return squares / np.maximum(counts, 1)


def roughness_windows(nside: int, l: np.ndarray, *, measures: int) -> np.ndarray:
    """Return the (measures, multipoles) gain in power of each measure, to about 10%.

    On a flat square grid of spacing h, a mean of four neighbours keeps cos(k_x h/2) cos(k_y h/2)
    of a wave, and the Laplacian multiplies it by 4 sin²(k_x h/2) + 4 sin²(k_y h/2).
    """
    spacing = _ELONGATION * np.sqrt(np.pi / 3) / nside * 2.0 ** np.arange(measures)
    phase = np.multiply.outer(spacing / 2, l + 0.5)[..., None]
    angle = np.pi / 4 * (np.arange(_DIRECTIONS) + 0.5) / _DIRECTIONS
    x, y = np.cos(phase * np.cos(angle)) ** 2, np.cos(phase * np.sin(angle)) ** 2
    halved = np.cumprod([np.ones_like(x[0]), *(x * y)[:-1]], axis=0)
    return np.array([1 - x[0] * y[0], *(halved * (8 - 4 * x - 4 * y) ** 2)[:-1]]).mean(axis=-1)


def _nested_index(side: int) -> np.ndarray:
    """Return the (y, x) place of each pixel of a square in NESTED order."""
    spread = np.array([int(f"{x:b}", 4) for x in range(side)])
    return spread + 2 * spread[:, None]
