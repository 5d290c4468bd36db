"""Transforms on one band of rings: the unit that fits in cache and that a thread takes."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from fnlhpc.harmonics.plan import TransformPlan

_FIELD_RINGS_IN_A_BAND = 512
_MOST_RINGS_IN_A_BAND = 256
_ALIGNMENT = 16  # floats in a cache line

# Fresh pages cost more to fault in than to fill, so finished bands hand their memory on.
_spare_memory: list[np.ndarray] = []


@dataclass(frozen=True)
class Filters:
    """Windows as the kernels read them: each value twice, and each window's last non-zero l."""

    doubled: np.ndarray
    limits: np.ndarray

    def __len__(self) -> int:
        return len(self.limits)


@dataclass(frozen=True)
class Band:
    """Consecutive blocks, with room for all their phases and for one block's pixels."""

    plan: TransformPlan
    blocks: range
    phases: np.ndarray
    pixels: np.ndarray
    work: np.ndarray

    @property
    def columns(self) -> np.ndarray:
        """The pixels as (fields, columns, lanes), north and south columns alternating."""
        return self.pixels.reshape(len(self.pixels), -1, self.plan.lanes)


def as_filters(windows: np.ndarray, lmax: int) -> Filters:
    """Return the filters of (n, at most lmax + 1) windows, or of (n, components, likewise)."""
    windows = windows.reshape(len(windows), -1, windows.shape[-1])
    count, components, size = windows.shape
    row = (2 * (lmax + 1) // _ALIGNMENT + 1) * _ALIGNMENT
    doubled = _aligned_zeros(count * components * row).reshape(count, components, row)
    doubled[..., : 2 * size] = np.repeat(windows, 2, axis=-1)
    limits = (windows.any(axis=1) * np.arange(size)).max(axis=1)
    return Filters(doubled, limits.astype(np.intc))


def split_into_bands(plan: TransformPlan, fields: int) -> list[range]:
    """Return the blocks of each band, dearest first. The split never depends on the threads."""
    rings = min(_FIELD_RINGS_IN_A_BAND // fields, _MOST_RINGS_IN_A_BAND)
    size = max(rings // (plan.lanes * plan.group_blocks), 1) * plan.group_blocks
    total = len(plan.blocks)
    return [range(first, min(first + size, total)) for first in range(0, total, size)][::-1]


@contextmanager
def open_band(plan: TransformPlan, blocks: range, fields: int) -> Iterator[Band]:
    transforms = plan.blocks[blocks.start : blocks.stop]
    # The odd padding keeps the fields from falling on the same cache sets.
    positions = max(block.positions for block in transforms) + 5
    shapes = [
        (len(blocks), fields, transforms[-1].m_limit + 1, 4, plan.lanes),
        (fields, positions, 2, plan.lanes),
        (max(block.fourier.length for block in transforms), 2, plan.lanes),
    ]
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    memory = _borrow(ends[-1])
    pieces = zip(np.split(memory, ends), shapes, strict=False)
    yield Band(plan, blocks, *(piece.reshape(shape) for piece, shape in pieces))
    _spare_memory.append(memory)


def _borrow(size: int) -> np.ndarray:
    try:
        memory = _spare_memory.pop()
    except IndexError:
        return _aligned_zeros(size)
    return memory if memory.size >= size else _aligned_zeros(size)


def _aligned_zeros(size: int) -> np.ndarray:
    memory = np.zeros(size + _ALIGNMENT, np.float32)
    return memory[-memory.ctypes.data // 4 % _ALIGNMENT :][:size]


def synthesize_blocks(band: Band, sources: Sequence[tuple[np.ndarray, Filters]]) -> Iterator[int]:
    """Yield each block's index once `band.pixels` holds every source's filtered maps there."""
    plan, field = band.plan, 0
    for alm, filters in sources:
        if len(alm) != filters.doubled.shape[1]:
            raise ValueError(
                f"the windows have {filters.doubled.shape[1]} components, not {len(alm)}"
            )
        plan.recursion.synthesize(
            alm.view(np.float32),
            filters.doubled,
            filters.limits,
            band.blocks.start // plan.group_blocks,
            band.phases,
            field,
        )
        field += len(filters)
    limits = np.concatenate([filters.limits for _, filters in sources])
    for block, phases in zip(band.blocks, band.phases, strict=True):
        plan.blocks[block].synthesize(phases, limits, band.pixels, band.work)
        yield block


def analyse_block(band: Band, block: int, fields: int) -> None:
    """Replace a block's phases by those of the leading fields in `band.pixels`."""
    phases = band.phases[block - band.blocks.start]
    weights = band.plan.weights[block]
    band.plan.blocks[block].analyse(band.pixels[:fields], weights, phases, band.work)


def project(band: Band, filters: Filters) -> np.ndarray:
    """Return the band's share of the a_lm, summed over the filtered fields, to its last m."""
    first_group = band.blocks.start // band.plan.group_blocks
    windows = filters.doubled.squeeze(axis=1)
    return band.plan.recursion.project(band.phases, windows, first_group).view(np.complex64)
