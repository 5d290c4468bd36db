"""A survey's kept pixels, as the kernels meet them: in columns, on blocks of rings."""

from collections.abc import Iterable

import numpy as np
from ducc0 import sht
from ducc0.healpix import Healpix_Base
from numpy.polynomial.chebyshev import chebval, chebvander

from fnlhpc.harmonics.plan import TransformPlan
from fnlhpc.harmonics.spin import rings
from fnlhpc.kernels import load_kernel
from fnlhpc.sky.survey import Survey
from fnlhpc.wavelets.sphere import MaskedSphere

HOLE = 1.0  # the depth of a masked pixel
CELL_NSIDE = 8
_CELLS = 12 * CELL_NSIDE**2
_SAMPLED_PIXELS = 200_000
_RUNS_IN_A_CELL = 2  # along a ring. A run of pixels counts wholly in the cell of its middle one


def series_variable(survey: Survey, depth: np.ndarray) -> np.ndarray:
    """Return the depths of kept pixels, moved to leave room for `HOLE` if holes are summed too."""
    return 0.75 * depth - 0.25 if survey.sums_over_holes else depth


def series_degree(survey: Survey) -> int:
    """Return the degree of a bank's series in the depth."""
    return survey.depth.degree + survey.sums_over_holes if survey.depth else 1


def kept_columns(sphere: MaskedSphere) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Return each block's columns that hold a kept pixel, with their weights and their depth."""
    plan, survey, tile = sphere.plan, sphere.survey, load_kernel("cubic").TILE_COLUMNS
    weights = survey.sum_weights
    pattern = np.ascontiguousarray(np.broadcast_to(_depth(survey), weights.shape))

    def kept(block: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        block_weights = _arranged(plan, weights, block)
        live = np.flatnonzero(block_weights.any(axis=1))
        columns = np.pad(live, (0, -live.size % tile)).astype(np.intc)
        column_weights = block_weights[columns]
        column_weights[live.size :] = 0
        return columns, column_weights, _arranged(plan, pattern, block)[columns]

    return [kept(block) for block in range(len(plan.blocks))]


def polynomial_means(sphere: MaskedSphere) -> np.ndarray:
    """Return the (degree,) means of T_1(depth), T_2 and so on over the kept pixels."""
    if not (sphere.survey.depth or sphere.survey.sums_over_holes):
        return np.zeros(1)
    kept, degree = sphere.table(kept_columns), series_degree(sphere.survey)
    sums = np.sum(
        [_polynomials(*each[1:], degree).sum(axis=(0, 1), dtype=float) for each in kept], 0
    )
    return sums[1:] / sums[0]


def cell_weights(survey: Survey, depth_weights: np.ndarray) -> np.ndarray:
    """Return the (maps, cells) means of Chebyshev series in the depth, in each RING cell.

    A cell with no pixel that is summed takes the mean of them all.
    """
    pixels = np.flatnonzero(survey.sum_weights)
    pixels = pixels[:: pixels.size // _SAMPLED_PIXELS | 1]
    weights = chebval(_depth(survey)[pixels], depth_weights.T)
    cells = _cells_of(pixels, survey.nside)
    sums = [np.bincount(cells, each, _CELLS) + 1e-6 * each.mean() for each in weights]
    return sums / (np.bincount(cells, minlength=_CELLS) + 1e-6)


class Cells:
    """Sums the products of two wavelet maps over the kept pixels of coarse cells, up to lmax."""

    def __init__(self, sphere: MaskedSphere, lmax: int) -> None:
        plan, nside, degree = sphere.plan, sphere.survey.nside, series_degree(sphere.survey)
        length = max(nside // (CELL_NSIDE * _RUNS_IN_A_CELL), 1)
        self._lmax, self._blocks = lmax, {}
        self._sums = np.zeros((_CELLS, degree + 1))  # of T_0(depth), T_1 and so on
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
            ring = (plan.starts[block][runs % 2] + middle).clip(0, plan.npix - 1)
            own = _cells_of(ring, nside)
            polynomials = _polynomials(weights[order], pattern[order], degree)
            np.add.at(self._sums, own, np.add.reduceat(polynomials, starts))
            crossed, places = np.unique(own, return_inverse=True)
            ends = np.append(starts[1:], order.size).astype(np.intc)
            tables = (
                columns,
                weights,
                pattern,
                order.astype(np.intc),
                ends,
                places.reshape(own.shape).astype(np.int16),
            )
            self._blocks[block] = crossed, tables

    def products(self, block: int, pixels: np.ndarray, depth_weights: np.ndarray) -> np.ndarray:
        """Return the (cells, pairs) sums in the cells that a block's `Band.columns` cross."""
        crossed, tables = self._blocks[block]
        return load_kernel("products").sum_products(pixels, depth_weights, *tables, crossed.size)

    def multipoles(
        self, products: Iterable[dict[int, np.ndarray]], known: np.ndarray
    ) -> np.ndarray:
        """Return the harmonics of w_i w_j for i <= j as one float32 row, from each block's sums.

        They sum over the kept pixels, and divide by their number. What is uniform is taken off,
        and so is what is `known` in closed form, which is `Patchwise.products`.
        """
        sums = -self._sums[:, 1:] @ known[np.triu_indices(len(known))].T
        for band in products:
            for block, values in band.items():
                sums[self._blocks[block][0]] += values
        sums = sums.T / (total := self._sums[:, 0].sum())
        maps = (sums - np.outer(sums.sum(axis=1), self._sums[:, 0] / total)).astype(np.float32)
        alm = sht.adjoint_synthesis(map=maps[:, None], lmax=self._lmax, spin=0, **rings(CELL_NSIDE))
        return alm.view(np.float32).ravel()


def _depth(survey: Survey) -> np.ndarray:
    """Return the (npix or 1) variable of a bank's series. It is the depth, if the survey has one.

    With equal weights the first field's noise pattern stands in, and any other is left to the
    linear term from simulations.
    """
    if survey.sums_over_holes:
        kept = series_variable(
            survey, survey.depth.pattern if survey.depth else np.zeros(1, np.float32)
        )
        return np.where(survey.mask, kept, np.float32(HOLE))
    return survey.depth.pattern if survey.depth else survey.uneven_noise[1][0]


def _polynomials(weights: np.ndarray, depth: np.ndarray, degree: int) -> np.ndarray:
    return weights[..., None] * chebvander(depth, degree)


def _cells_of(pixels: np.ndarray, nside: int) -> np.ndarray:
    nested = Healpix_Base(nside, "RING").ring2nest(pixels) // (nside // CELL_NSIDE) ** 2
    return Healpix_Base(CELL_NSIDE, "RING").nest2ring(nested)


def _arranged(plan: TransformPlan, values: np.ndarray, block: int) -> np.ndarray:
    pixels = np.empty((plan.blocks[block].positions, 2, plan.lanes), np.float32)
    plan.rings.copy_from_map(values, plan.starts[block], plan.lengths[block], pixels)
    return pixels.reshape(-1, plan.lanes)
