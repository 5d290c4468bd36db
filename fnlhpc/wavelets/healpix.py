"""The HEALPix wavelet and its third moments, Casaponsa et al. (2011) section 2.1, on any mask.

A_0 is the map, A_j its mean over the kept pixels of each cell j steps coarser, and the detail D_j
is A_(j-1) - A_j. The wavelet maps are A_0 ... A_levels, then D_1 ... D_levels, all centred.

A detail sums to zero over the kept pixels of each parent cell, where every coarser map is constant.
So a product of three details has zero mean unless its two finest are the same, and every statistic
is a sum of the few <D_a D_a D_b> with a <= b. The pyramid is always climbed to the top, where the
last "detail" is a base pixel's mean less the sky's, so that each A_j is a sum of details.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from ducc0.healpix import Healpix_Base

from fnlhpc.errors import InputError
from fnlhpc.kernels import load_kernel, thread_map
from fnlhpc.theory.cubic import all_triples
from fnlhpc.wavelets.statistics import Statistics, moments

PATTERN_NSIDE = 64  # the finest grid on which the noise pattern is followed
_MIN_MODES = 3
_TILES_PER_TASK = 64


@dataclass(frozen=True)
class PyramidPlan:
    """One mask, cut into square NESTED tiles.

    Attributes
    ----------
    tiles : (n,) int32
        The tiles that keep any pixel.
    kept : (n, pixels in a tile) uint8
        Their NESTED masks.
    expansion : (statistics, depth + 1, depth + 1)
        The multiple of <D_a D_a D_b>, at [b - 1, a - 1], in each statistic; nside = 2**depth.
    """

    nside: int
    levels: int
    tiles: np.ndarray
    kept: np.ndarray
    expansion: np.ndarray


def plan_pyramid(mask: np.ndarray, nside: int, *, levels: int) -> PyramidPlan:
    """Prepare `levels` steps for an (npix,) boolean RING mask, true where a pixel is kept."""
    depth = _log2(nside)
    if not 1 <= levels <= depth:
        raise InputError(
            f"analysis.hw_levels = {levels} does not fit nside {nside}, since each level halves "
            f"nside. Use a value from 1 to {depth}."
        )
    nested = _nested_tiles(mask, nside)
    _check_modes(nested.ravel(), levels)
    tiles = np.flatnonzero(nested.any(axis=1)).astype(np.int32)
    expansion = _expand(triples(levels), _composition(levels, depth))
    return PyramidPlan(nside, levels, tiles, nested[tiles].view(np.uint8), expansion)


def triples(levels: int) -> np.ndarray:
    """Return the (statistics, 3) triples of wavelet maps that are kept, in lexicographic order.

    A triple is dropped if its unnormalised moment is zero, or an earlier triple's, on every sky.
    """
    candidates = all_triples(2 * levels + 1)
    terms = _expand(candidates, _composition(levels, levels)).reshape(len(candidates), -1)
    first = np.sort(np.unique(terms, axis=0, return_index=True)[1])
    return candidates[first[terms[first].any(axis=1)]]


def linear_term_matrix(levels: int) -> np.ndarray:
    """Return the (statistics, sums) matrix that takes the noise sums to the linear term.

    The sums are <E_a A_j> for 1 <= a <= j <= levels, with E_a the noise's expected D_a². The term
    of <D_a D_a D_b> is <E_a D_b>, for b > a.
    """
    expansion = _expand(triples(levels), _composition(levels, levels))
    # D_b is A_(b-1) - A_b, so A_j enters through D_(j+1) and, negated, through D_j.
    by_approximation = np.diff(np.tril(expansion, -1), axis=1)
    coarse, fine = np.tril_indices(levels)
    return by_approximation[:, coarse, fine]


def measure(
    plan: PyramidPlan, sky: np.ndarray, energy: Sequence[np.ndarray] | None, *, nthreads: int = 1
) -> Statistics:
    """Return the moments of one (npix,) RING map. Masked pixels may hold anything."""
    grids, sums = _climb(plan, sky, nthreads=nthreads)
    counts, means, *squares = grids[-1]
    kept_pixels = counts.sum()
    sky_mean = (counts * means).sum() / kept_pixels
    top = means - sky_mean
    energies = np.array([*squares, counts * top**2])
    sums[-1] = (energies * top).sum(axis=1)
    cubic = (plan.expansion * sums).sum(axis=(1, 2))
    variance = (_composition(plan.levels, len(squares)) * energies.sum(axis=1)).sum(axis=1)
    noise_sums = _noise_sums(plan.levels, grids, sky_mean, energy)
    return moments(*(part[None] / kept_pixels for part in (cubic, variance, noise_sums)))


def noise_energy(plan: PyramidPlan, noise_maps: Iterable[np.ndarray]) -> list[np.ndarray]:
    """Return where (npix,) RING maps of noise alone put their power in each detail.

    For each NESTED grid from the noise pattern's up, a (details, cells) float32 array has the mean
    sum of D_a² over a cell's kept pixels, for the details that are finer than the grid.
    """
    energies = [[grid[2:] for grid in _climb(plan, noise, nthreads=1)[0]] for noise in noise_maps]
    return [np.mean(grid, axis=0).astype(np.float32) for grid in zip(*energies, strict=True)]


def model_sigma(plan: PyramidPlan, gaussian_maps: Iterable[np.ndarray]) -> np.ndarray:
    """Return the (maps,) root mean variance of each wavelet map over (npix,) RING skies."""
    variances = [measure(plan, sky, None).variance[0, 0] for sky in gaussian_maps]
    return np.sqrt(np.stack(variances).mean(axis=0))


def detail_map(plan: PyramidPlan, sky: np.ndarray, level: int) -> np.ndarray:
    """Return the detail D_level of an (npix,) RING map, as such a map. It is 0 under the mask."""
    to_ring = Healpix_Base(plan.nside, "NEST").nest2ring
    detail, pixels = np.zeros(sky.size, np.float32), plan.nside**2
    for face, kept in enumerate(_nested_mask(plan).reshape(12, -1)):
        ring = to_ring(np.arange(face * pixels, (face + 1) * pixels))
        finer, coarser = (_cell_means(sky[ring], kept, 4**j) for j in (level - 1, level))
        detail[ring] = (finer - coarser) * kept
    return detail


def _cell_means(values: np.ndarray, kept: np.ndarray, size: int) -> np.ndarray:
    sums, counts = (
        part.reshape(-1, size).sum(axis=1) for part in (np.where(kept, values, 0), kept)
    )
    return np.repeat(sums / np.maximum(counts, 1), size)


def most_levels(mask: np.ndarray, nside: int, *, limit: int) -> int:
    """Return the most steps, up to `limit`, that an (npix,) RING mask leaves enough cells for."""
    cells = _count_cells(_nested_tiles(mask, nside).ravel(), limit)
    return next((n for n in range(limit, 1, -1) if _has_modes(cells[: n + 1])), 1)


def cell_counts(plan: PyramidPlan, nside_out: int) -> np.ndarray:
    """Return the (12 nside_out²,) NESTED number of kept pixels in each cell."""
    return _nested_mask(plan).reshape(12 * nside_out**2, -1).sum(axis=1)


def _nested_mask(plan: PyramidPlan) -> np.ndarray:
    nested = np.zeros(12 * plan.nside**2, bool)
    nested.reshape(-1, plan.kept.shape[1])[plan.tiles] = plan.kept
    return nested


def _climb(
    plan: PyramidPlan, sky: np.ndarray, *, nthreads: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the cells of each grid from the noise pattern's to nside 1, and the cubic sums.

    The cells are laid out as in ext/pyramid.pyx. The sums' last row is left for the caller.
    """
    depth, merge = _log2(plan.nside), load_kernel("pyramid").merge
    pattern_level = max(2, depth - _log2(PATTERN_NSIDE))
    cells, tile_sums = _merge_tiles(plan, sky, pattern_level, nthreads=nthreads)
    grids, sums = [cells], np.pad(tile_sums, (0, depth + 1 - len(tile_sums)))
    for level in range(len(tile_sums), depth):
        cells, sums[level, : level + 1] = merge(cells)
        grids.append(cells)
    return grids, sums


def _merge_tiles(
    plan: PyramidPlan, sky: np.ndarray, level: int, *, nthreads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells of `level`, or whole tiles if those are smaller, and the sums below them."""
    kernel = load_kernel("pyramid")
    sky = np.ascontiguousarray(sky, np.float32).reshape(12 * plan.nside**2)
    level = min(level, _log2(plan.kept.shape[1]) // 2)
    cells = np.zeros((2 + level, sky.size // 4**level))

    def merge_task(first: int) -> np.ndarray:
        task = slice(first, first + _TILES_PER_TASK)
        return kernel.merge_tiles(sky, plan.nside, plan.tiles[task], plan.kept[task], cells)

    tasks = range(0, len(plan.tiles), _TILES_PER_TASK)
    return cells, np.sum(list(thread_map(merge_task, tasks, nthreads=nthreads)), axis=0)


def _noise_sums(
    levels: int, grids: list[np.ndarray], sky_mean: float, energy: Sequence[np.ndarray] | None
) -> np.ndarray:
    if energy is None:
        return np.zeros(levels * (levels + 1) // 2)
    by_grid = [
        np.einsum("ac,c->a", pattern, cells[1] - sky_mean)
        for pattern, cells in zip(energy, grids, strict=True)
    ]
    # The pattern is taken as even within its finest cells, so finer approximations sum as those do.
    finest = len(by_grid[0])
    return np.concatenate([by_grid[max(j - finest, 0)][:j] for j in range(1, levels + 1)])


def _composition(levels: int, depth: int) -> np.ndarray:
    """Return the (maps, depth + 1) ones and zeros that make each wavelet map of the details."""
    approximations = np.triu(np.ones((levels + 1, depth + 1)))
    return np.vstack([approximations, np.eye(levels, depth + 1)])


def _expand(map_triples: np.ndarray, composition: np.ndarray) -> np.ndarray:
    """Return the multiple of <D_a D_a D_b>, at [b - 1, a - 1], in each triple's moment."""
    x, y, z = composition[map_triples.T]
    orders = np.einsum("nta,ntb->tba", np.array([x * y, y * z, z * x]), np.array([z, x, y]))
    return np.tril(orders, -1) + orders * np.eye(composition.shape[1]) / 3


def _nested_tiles(mask: np.ndarray, nside: int) -> np.ndarray:
    base, area = Healpix_Base(nside, "NEST"), min(nside, load_kernel("pyramid").TILE_SIDE) ** 2
    mask = np.asarray(mask, bool).reshape(base.npix())
    nested = np.empty((12 * nside**2 // area, area), bool)
    for tile, row in enumerate(nested):
        row[:] = mask[base.nest2ring(np.arange(tile * area, (tile + 1) * area))]
    return nested


def _count_cells(nested_mask: np.ndarray, levels: int) -> list[int]:
    """Return how many cells keep any pixel, from the map's own grid up."""
    occupied, cells = nested_mask, [int(np.count_nonzero(nested_mask))]
    for _ in range(levels):
        occupied = occupied.view(np.uint32) != 0
        cells.append(int(np.count_nonzero(occupied)))
    return cells


def _has_modes(cells: list[int]) -> bool:
    return bool((-np.diff([*cells, 1])).min() >= _MIN_MODES)


def _check_modes(nested_mask: np.ndarray, levels: int) -> None:
    """Refuse a mask that leaves a wavelet map too few free values to have a third moment."""
    if not _has_modes(cells := _count_cells(nested_mask, levels)):
        raise InputError(
            f"sky.mask leaves too few cells for analysis.hw_levels = {levels}: from the map to the "
            f"coarsest level it keeps {', '.join(map(str, cells))}, and each count must be at "
            f"least {_MIN_MODES} above the next, the last at least {_MIN_MODES + 1}. "
            "Lower hw_levels, or use a mask that keeps more of the sky."
        )


def _log2(power_of_two: int) -> int:
    return int(power_of_two).bit_length() - 1
