"""A map's small-scale power in each coarse cell of the sky, which the data checks follow.

The measures are local differences, so they need no transform, and no masked pixel enters them.
"""

import numpy as np

from fnlhpc.kernels import load_kernel, thread_map
from fnlhpc.wavelets.healpix import cell_counts, plan_pyramid

_CELL_NSIDE = 8
_TILES_PER_TASK = 64
_ELONGATION = 1.04  # HEALPix pixels are not square, which widens their spacing by this much
_DIRECTIONS = 16


class Roughness:
    """Measures maps under one (npix,) RING mask, in NESTED cells: by default, those of nside 8.

    `area` is each cell's (cells,) kept solid angle.
    """

    def __init__(self, mask: np.ndarray, nside: int, cell_nside: int | None = None) -> None:
        self._nside, self._cell_nside = nside, cell_nside or min(_CELL_NSIDE, nside // 4)
        pyramid = plan_pyramid(mask, nside, levels=1)
        self._tiles, self._side = pyramid.tiles, round(np.sqrt(pyramid.kept.shape[1]))
        self._kept = pyramid.kept.take(_nested_index(self._side), axis=1)
        self.area = 4 * np.pi / mask.size * cell_counts(pyramid, self._cell_nside)

    def __call__(self, sky: np.ndarray, *, nthreads: int = 1) -> np.ndarray:
        """Return an (npix,) RING map's (measures, cells) mean squares; 0 where a cell has none.

        The first measure is the HEALPix wavelet's finest detail. The rest are five-point
        Laplacians, of the map and of each halving of it, which have sharper windows.
        """
        nside, tiles, kernel = self._nside, self._tiles, load_kernel("roughness")
        block = min(nside // self._cell_nside, self._side)
        blocks, measures = self._side // block, min(block, self._side // 2).bit_length()
        sky = np.ascontiguousarray(sky, np.float32).reshape(12 * nside**2)
        sums = np.zeros((len(tiles), measures, blocks, blocks, 2))

        def add(first: int) -> None:
            task = slice(first, first + _TILES_PER_TASK)
            kernel.sum_tiles(sky, nside, tiles[task], self._kept[task], sums[task])

        list(thread_map(add, range(0, len(tiles), _TILES_PER_TASK), nthreads=nthreads))
        nested = np.zeros((sky.size // block**2, measures, 2))
        nested[tiles[:, None, None] * blocks**2 + _nested_index(blocks)] = np.moveaxis(sums, 1, 3)
        squares, counts = nested.reshape(self.area.size, -1, measures, 2).sum(axis=1).T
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
