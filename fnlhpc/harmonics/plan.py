"""Ring geometry and the tables that transforms on it need. Plans are immutable and thread-safe."""

from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from fnlhpc.kernels import load_kernel


@dataclass(frozen=True)
class TransformPlan:
    """Rings from the north pole to the equator, each paired with its mirror image, in blocks.

    Attributes
    ----------
    recursion, blocks
        The compiled Legendre tables, and each block's Fourier transform.
    weights : (blocks, lanes) float32
        Quadrature weight of a pixel on each ring.
    starts, lengths : (blocks, 2, lanes) int
        Where the north and south rings lie in a map. Padding and the equator's image are empty.
    """

    lmax: int
    rings: ModuleType
    recursion: Any
    blocks: list[Any]
    group_blocks: int
    weights: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    @property
    def lanes(self) -> int:
        return self.weights.shape[1]

    @property
    def npix(self) -> int:
        return int(self.lengths.sum())


def healpix_plan(nside: int, lmax: int) -> TransformPlan:
    """Return the plan for RING maps (Górski et al. 2005, eqs. 2 to 9)."""
    ring = np.arange(1, 2 * nside + 1)
    polar = ring < nside
    one_minus_z = np.where(polar, ring**2 / (3 * nside**2), (2 * ring / nside - 1) / 3)
    theta = 2 * np.arcsin(np.sqrt(one_minus_z / 2))
    length = 4 * np.minimum(ring, nside)
    staggered = polar | ((ring - nside) % 2 == 0)
    recursion = _recursion(theta, lmax)
    weight = np.full(ring.size, np.pi / (3 * nside**2))
    return _plan(recursion, length, staggered, weight, has_equator=True)


def gauss_legendre_plan(lmax: int, factors: int) -> TransformPlan:
    """Return the plan that integrates a product of this many fields of degree lmax exactly.

    Two serve to analyse a map, and three to analyse the square of one.
    """
    from ducc0.misc import GL_thetas, GL_weights

    pairs = (factors * lmax + 5) // 4
    recursion = _recursion(GL_thetas(2 * pairs)[:pairs], lmax)
    group_lengths = [_fast_length(factors * m + 1) for m in recursion.m_limit]
    length = np.repeat(group_lengths, load_kernel("legendre").GROUP_RINGS)[:pairs]
    weight = GL_weights(2 * pairs, 1)[:pairs] / length
    return _plan(recursion, length, np.zeros(pairs, bool), weight, has_equator=False)


def _recursion(theta: np.ndarray, lmax: int) -> Any:
    legendre = load_kernel("legendre")
    return legendre.Recursion(np.pad(theta, (0, -theta.size % legendre.GROUP_RINGS), "edge"), lmax)


def _plan(
    recursion: Any,
    length: np.ndarray,
    staggered: np.ndarray,
    weight: np.ndarray,
    *,
    has_equator: bool,
) -> TransformPlan:
    legendre, rings = load_kernel("legendre"), load_kernel("rings")
    group_blocks = legendre.GROUP_RINGS // legendre.BLOCK_RINGS

    def in_blocks(values: np.ndarray, mode: Any = "constant") -> np.ndarray:
        padded = np.pad(values, (0, -values.size % legendre.GROUP_RINGS), mode)
        return padded.reshape(-1, legendre.BLOCK_RINGS)

    south = np.append(length[:-1], 0) if has_equator else length
    north_starts = np.cumsum(length) - length
    south_starts = length.sum() + south.sum() - np.cumsum(south)
    fourier = cache(rings.Fourier)
    m_limits = np.repeat(recursion.m_limit, group_blocks)
    geometry = zip(in_blocks(length, "edge"), in_blocks(staggered), m_limits, strict=True)
    return TransformPlan(
        lmax=recursion.lmax,
        rings=rings,
        recursion=recursion,
        blocks=[_block(rings, fourier, *block) for block in geometry],
        group_blocks=group_blocks,
        weights=in_blocks(weight).astype(np.float32),
        starts=np.stack([in_blocks(north_starts), in_blocks(south_starts)], axis=1),
        lengths=np.stack([in_blocks(length), in_blocks(south)], axis=1),
    )


def _block(
    rings: ModuleType, fourier: Any, length: np.ndarray, staggered: np.ndarray, m_limit: int
) -> Any:
    """Return one block's transform. A staggered ring starts half a pixel east of φ = 0."""
    positions = int(length.max())
    m = np.arange(-m_limit, m_limit + 1)[:, None]
    if length.min() == positions == _fast_length(positions):
        return rings.Block(fourier(positions), positions, _half_turns(m * staggered, length))
    # Bluestein's identity, 2 m j = m² + j² − (j − m)², makes the sum over m a convolution.
    transform = fourier(_fast_length(positions + 2 * m_limit))
    lag = np.roll(np.arange(transform.length) - m_limit, -m_limit)[:, None]
    kernel = _half_turns(-(lag**2), length) / np.float32(transform.length)
    transform.forward(kernel)
    chirp = _half_turns(np.arange(positions)[:, None] ** 2, length)
    turn = _half_turns(m * staggered + m**2, length)
    return rings.Block(transform, positions, turn, kernel, chirp)


def _half_turns(count: np.ndarray, length: np.ndarray) -> np.ndarray:
    """Return exp(iπ count / length) as (rows, 2, lanes) float32."""
    turns = count / (2 * length)
    angle = (2 * np.pi * (turns - np.rint(turns))).astype(np.float32)
    return np.stack([np.cos(angle), np.sin(angle)], axis=1)


def _fast_length(least: int) -> int:
    """Return the smallest 2^a 3^b, with a >= 2 and b <= 3, that is no less than `least`."""
    lengths = (3**b * 2**a for b in range(4) for a in range(2, 16))
    return min(length for length in lengths if length >= least)
