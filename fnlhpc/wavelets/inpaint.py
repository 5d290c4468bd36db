"""Fill a map's masked pixels with a smooth, nearly harmonic function of the pixels around them.

The fill is one coarse-to-fine multigrid pass for Laplace's equation on the NESTED hierarchy. At
each resolution a *hole* is a wholly masked cell, and an *edge* is a cell that holds kept pixels
which touch the mask. Edges take the mean of those pixels. Holes are interpolated from the next
coarser grid, and those near an edge are then relaxed. The schedule depends on the mask alone, so
the fill is linear in the map.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from ducc0.healpix import Healpix_Base

from fnlhpc.errors import InputError
from fnlhpc.kernels import load_kernel, thread_map

# Holes within _RIM_CELLS steps of an edge get _SWEEPS sweeps of successive over-relaxation.
_RIM_CELLS = 8
_SWEEPS = 8
_OVERSHOOT = 1.5
_ROWS_PER_TASK = 1 << 17

# Neighbours come as SW, W, NW, N, NE, E, SE, S, so the even ones share a side. Children come as
# S, E, W, N, and each lies towards two sides and a corner of its parent.
_TOWARDS = np.array([[0, 6, 7], [4, 6, 5], [0, 2, 1], [2, 4, 3]])
_BILINEAR = np.array([[9, 3, 3, 1]], np.float32) / 16


@dataclass(frozen=True)
class Level:
    """The work at one resolution. A row is the slot to set, then the four slots that set it.

    The finest level's slots are the map's RING pixels; a coarser one's are its edges and holes.

    Attributes
    ----------
    coarse_slots : int
        The number of slots of the next coarser level.
    averaging, averaging_weights : (n, 5) int32 and (n, 4) float32
        Set the coarser level's edges from this one's.
    interpolation : (holes, 5) int32
        Sets this level's holes from the coarser level.
    relaxation : (m, 5) int32
        The holes near an edge, each with the cells at its four sides.
    """

    coarse_slots: int
    averaging: np.ndarray
    averaging_weights: np.ndarray
    interpolation: np.ndarray
    relaxation: np.ndarray


@dataclass(frozen=True)
class _Grid:
    """A resolution's (cells,) NESTED hole flags, its sorted edges, and their edge-pixel counts."""

    is_hole: np.ndarray
    edges: np.ndarray
    edge_pixels: np.ndarray

    def neighbours(self, cells: np.ndarray) -> np.ndarray:
        """Return (cells, 8) neighbours. A cell stands in for a corner neighbour that it lacks."""
        found = Healpix_Base(round((self.is_hole.size / 12) ** 0.5), "NEST").neighbors(cells)
        return np.where(found < 0, cells[:, None], found)


Plan = tuple[int, tuple[Level, ...]]  # npix, and the levels that have holes, finest first
_Slots = Callable[[np.ndarray], np.ndarray]


def plan_inpainting(mask: np.ndarray, nside: int) -> Plan:
    """Prepare the fill for an (npix,) boolean RING mask that is true where a pixel is kept."""
    if not mask.any():
        raise InputError("sky.mask keeps no pixel. Use a mask that is 1 where the sky is kept.")
    base = Healpix_Base(nside, "NEST")
    grid, slots = _finest_grid(mask.reshape(base.npix()), base), base.nest2ring
    levels = []
    while grid.is_hole.any():
        level, grid, slots = _plan_level(grid, slots)
        levels.append(level)
    return mask.size, tuple(levels)


def inpaint(plan: Plan, sky: np.ndarray, *, nthreads: int = 1) -> None:
    """Overwrite the masked pixels of an (npix,) float32 RING map, whatever they held."""
    npix, levels = plan
    if sky.shape != (npix,):
        raise ValueError(f"The plan is for maps of shape ({npix},), not {sky.shape}.")
    _fill(levels, sky, nthreads)


def _fill(levels: tuple[Level, ...], values: np.ndarray, nthreads: int) -> None:
    if not levels:
        return
    kernel, level = load_kernel("inpaint"), levels[0]
    coarse = np.empty(level.coarse_slots, np.float32)
    kernel.gather(values, coarse, level.averaging, level.averaging_weights)
    _fill(levels[1:], coarse, nthreads)

    def interpolate(rows: np.ndarray) -> None:
        kernel.gather(coarse, values, rows, _BILINEAR)

    tasks = list(_pieces(level.interpolation))
    list(thread_map(interpolate, tasks, nthreads=min(nthreads, len(tasks))))
    kernel.relax(values, level.relaxation, _SWEEPS, _OVERSHOOT)


def _finest_grid(mask: np.ndarray, base: Healpix_Base) -> _Grid:
    is_hole, touched = np.zeros((2, mask.size), bool)
    for masked in _pieces(np.flatnonzero(np.logical_not(mask))):
        pixels = base.ring2nest(masked)
        is_hole[pixels] = True
        neighbours = base.neighbors(pixels)
        touched[neighbours[neighbours >= 0]] = True
    edges = np.flatnonzero(touched & ~is_hole)
    return _Grid(is_hole, edges, np.ones(edges.size))


def _plan_level(grid: _Grid, slots: _Slots) -> tuple[Level, _Grid, _Slots]:
    """Return a grid's work, the next coarser grid, and the function that gives its slots."""
    coarse = _coarsen(grid)
    cells = np.concatenate([coarse.edges, np.flatnonzero(coarse.is_hole)])
    table = np.empty(coarse.is_hole.size, np.int32)
    table[cells] = np.arange(cells.size)
    holes = np.flatnonzero(grid.is_hole)
    interpolation = [
        _rows(slots(piece), table[_bilinear_cells(grid, coarse, piece)]) for piece in _pieces(holes)
    ]
    children, weights = _edge_children(grid, coarse)
    rim = _rim(grid)
    level = Level(
        coarse_slots=cells.size,
        averaging=_rows(table[coarse.edges], slots(children)),
        averaging_weights=weights,
        interpolation=np.concatenate(interpolation),
        relaxation=_rows(slots(rim), slots(grid.neighbours(rim)[:, ::2])),
    )
    return level, coarse, table.take


def _coarsen(grid: _Grid) -> _Grid:
    edges, parent = np.unique(grid.edges // 4, return_inverse=True)
    is_hole = np.logical_and.reduce([grid.is_hole[child::4] for child in range(4)])
    # The twelve base pixels merge into three cells that form no grid, so the descent ends there.
    return _Grid(is_hole & (is_hole.size >= 12), edges, np.bincount(parent, grid.edge_pixels))


def _edge_children(grid: _Grid, coarse: _Grid) -> tuple[np.ndarray, np.ndarray]:
    """Return (edges, 4) cells under each coarse edge, and their shares of its edge pixels."""
    parent, child = np.searchsorted(coarse.edges, grid.edges // 4), grid.edges % 4
    weights = np.zeros((coarse.edges.size, 4), np.float32)
    weights[parent, child] = grid.edge_pixels / coarse.edge_pixels[parent]
    # A child with no weight may hold NaN, so the row points at a sibling in its place.
    children = np.where(weights > 0, np.arange(4), weights.argmax(axis=1)[:, None])
    return 4 * coarse.edges[:, None] + children, weights


def _bilinear_cells(grid: _Grid, coarse: _Grid, holes: np.ndarray) -> np.ndarray:
    """Return each hole's parent and the three coarse cells it touches: all edges or holes."""
    if grid.is_hole.size == 12:
        # Nothing interpolates to the base pixels. Any edge will do as a start for their relaxation.
        return np.tile(np.resize(coarse.edges, 4), (holes.size, 1))
    parents = holes // 4
    is_first = np.diff(parents, prepend=-1) > 0
    touched = coarse.neighbours(parents[is_first])[:, _TOWARDS].reshape(-1, 3)
    return np.column_stack([parents, touched.take(4 * is_first.cumsum() - 4 + holes % 4, axis=0)])


def _rim(grid: _Grid) -> np.ndarray:
    """Return the holes within _RIM_CELLS steps of an edge, in chessboard order."""
    unreached, front = grid.is_hole.copy(), grid.edges
    for _ in range(_RIM_CELLS):
        beside = grid.neighbours(front)[:, ::2]
        front = np.unique(beside[unreached[beside]])
        unreached[front] = False
    rim = np.flatnonzero(grid.is_hole & ~unreached)
    return rim[np.argsort((rim ^ rim >> 1) & 1, kind="stable")]


def _rows(targets: np.ndarray, sources: np.ndarray) -> np.ndarray:
    return np.concatenate([targets[:, None], sources], axis=1, dtype=np.int32)


def _pieces(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[first : first + _ROWS_PER_TASK] for first in range(0, len(rows), _ROWS_PER_TASK))
