"""A survey's kept pixels, as the kernels meet them: in columns, on blocks of rings."""

from collections.abc import Iterable

import numpy as np
from ducc0 import sht
from ducc0.healpix import Healpix_Base

from fnlhpc.harmonics.plan import TransformPlan
from fnlhpc.harmonics.spin import rings
from fnlhpc.kernels import load_kernel
from fnlhpc.wavelets.sphere import MaskedSphere

_CELL_NSIDE = 8
_RUNS_IN_A_CELL = 2  # along a ring. A run of pixels counts wholly in the cell of its middle one


def kept_columns(sphere: MaskedSphere) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Return each block's columns that hold a kept pixel, with their weights and noise pattern.

    The pattern is the first field's. Any other is left to the linear term from simulations.
    """
    plan, survey, tile = sphere.plan, sphere.survey, load_kernel("cubic").TILE_COLUMNS
    weights = survey.mask.astype(np.float32)
    pattern = np.ascontiguousarray(np.broadcast_to(survey.uneven_noise[1][0], weights.shape))

    def kept(block: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        block_weights = _arranged(plan, weights, block)
        live = np.flatnonzero(block_weights.any(axis=1))
        columns = np.pad(live, (0, -live.size % tile)).astype(np.intc)
        column_weights = block_weights[columns]
        column_weights[live.size :] = 0
        return columns, column_weights, _arranged(plan, pattern, block)[columns]

    return [kept(block) for block in range(len(plan.blocks))]


class Cells:
    """Sums the products of two wavelet maps over the kept pixels of coarse cells, up to lmax."""

    def __init__(self, sphere: MaskedSphere, lmax: int) -> None:
        plan, nside, size = sphere.plan, sphere.survey.nside, 12 * _CELL_NSIDE**2
        pixels, cells = Healpix_Base(nside, "RING"), Healpix_Base(_CELL_NSIDE, "RING")
        to_ring = cells.nest2ring(np.arange(size))
        length = max(nside // (_CELL_NSIDE * _RUNS_IN_A_CELL), 1)
        self._lmax, self._blocks = lmax, {}
        self._counts, self._pattern = np.zeros((2, size))
        for block, (columns, weights, pattern) in enumerate(sphere.table(kept_columns)):
            if not columns.size:
                continue
            # Columns alternate between north and south.
            runs = 2 * (columns // (2 * length)) + columns % 2
            order = np.argsort(runs, kind="stable")
            runs, starts = np.unique(runs[order], return_index=True)
            middle = np.minimum(
                (runs[:, None] // 2) * length + length // 2, plan.lengths[block][runs % 2] - 1
            )
            ring = (plan.starts[block][runs % 2] + middle).clip(0, pixels.npix() - 1)
            own = to_ring[pixels.ring2nest(ring) // (pixels.npix() // size)]
            for total, values in ((self._counts, weights), (self._pattern, weights * pattern)):
                total += np.bincount(
                    own.ravel(), np.add.reduceat(values[order], starts).ravel(), size
                )
            crossed, places = np.unique(own, return_inverse=True)
            ends = np.append(starts[1:], order.size).astype(np.intc)
            tables = (
                columns,
                weights,
                order.astype(np.intc),
                ends,
                places.reshape(own.shape).astype(np.int16),
            )
            self._blocks[block] = crossed, tables

    def products(self, block: int, pixels: np.ndarray) -> np.ndarray:
        """Return the (cells, pairs) sums in the cells that a block's `Band.columns` cross."""
        crossed, tables = self._blocks[block]
        return load_kernel("products").sum_products(pixels, *tables, crossed.size)

    def multipoles(
        self, products: Iterable[dict[int, np.ndarray]], noise: np.ndarray
    ) -> np.ndarray:
        """Return the harmonics of w_i w_j for i <= j as one float32 row, from each block's sums.

        They sum over the kept pixels, and divide by their number. What is uniform is taken off,
        and so is the (maps, maps) `noise` covariance times the noise pattern.
        """
        sums = -np.outer(self._pattern, noise[np.triu_indices(len(noise))])
        for band in products:
            for block, values in band.items():
                sums[self._blocks[block][0]] += values
        sums = sums.T / (total := self._counts.sum())
        maps = (sums - np.outer(sums.sum(axis=1), self._counts / total)).astype(np.float32)
        alm = sht.adjoint_synthesis(
            map=maps[:, None], lmax=self._lmax, spin=0, **rings(_CELL_NSIDE)
        )
        return alm.view(np.float32).ravel()


def _arranged(plan: TransformPlan, values: np.ndarray, block: int) -> np.ndarray:
    pixels = np.empty((plan.blocks[block].positions, 2, plan.lanes), np.float32)
    plan.rings.copy_from_map(values, plan.starts[block], plan.lengths[block], pixels)
    return pixels.reshape(-1, plan.lanes)
