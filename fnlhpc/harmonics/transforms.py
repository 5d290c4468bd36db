"""Whole-sphere transforms. Results do not depend on the thread count."""

from collections.abc import Callable, Sequence

import numpy as np

from fnlhpc.harmonics.alm import alm_size, resize
from fnlhpc.harmonics.bands import (
    analyse_block,
    as_filters,
    open_band,
    project,
    split_into_bands,
    synthesize_blocks,
)
from fnlhpc.harmonics.plan import TransformPlan
from fnlhpc.kernels import load_kernel, thread_map


def as_source(plan: TransformPlan, alm: np.ndarray) -> np.ndarray:
    """Return (components, n) a_lm of the size and type that the plan's kernels read."""
    return np.ascontiguousarray(resize(np.atleast_2d(alm), plan.lmax), np.complex64)


def synthesis(
    plan: TransformPlan, alm: np.ndarray, windows: np.ndarray, *, nthreads: int = 1
) -> np.ndarray:
    """Return the (n, npix) float32 maps of a_lm under each of (n, lmax + 1) windows.

    With several components of a_lm, the windows are (n, components, lmax + 1), and a map sums them.
    """
    sources = [(as_source(plan, alm), as_filters(windows, plan.lmax))]
    maps = np.empty((len(windows), plan.npix), np.float32)

    def fill(blocks: range) -> None:
        with open_band(plan, blocks, len(maps)) as band:
            for block in synthesize_blocks(band, sources):
                for pixels, sky in zip(band.pixels, maps, strict=True):
                    plan.rings.copy_to_map(pixels, plan.starts[block], plan.lengths[block], sky)

    list(thread_map(fill, split_into_bands(plan, len(maps)), nthreads=nthreads))
    return maps


def analysis(plan: TransformPlan, sky: np.ndarray, *, nthreads: int = 1) -> np.ndarray:
    """Return the complex64 a_lm of an (npix,) float32 map, by one quadrature."""
    if sky.shape != (plan.npix,):
        raise ValueError(f"expected a map of {plan.npix} pixels, got shape {sky.shape}")
    unfiltered = as_filters(np.ones((1, plan.lmax + 1)), plan.lmax)

    def share(blocks: range) -> np.ndarray:
        with open_band(plan, blocks, 1) as band:
            for block in blocks:
                starts, lengths = plan.starts[block], plan.lengths[block]
                plan.rings.copy_from_map(sky, starts, lengths, band.pixels[0])
                analyse_block(band, block, 1)
            return project(band, unfiltered)[None]

    return _sum_shares(plan, share, split_into_bands(plan, 1), 1, nthreads)[0]


def quadratic(
    plan: TransformPlan,
    alm: np.ndarray,
    inputs: np.ndarray,
    inner: np.ndarray,
    outer: np.ndarray,
    outputs: np.ndarray,
    *,
    nthreads: int = 1,
) -> np.ndarray:
    """Return Σ_t outputs[t] × the a_lm of map t of outer @ (inner @ filtered maps)².

    `inputs` and `outputs` are (n, components, lmax + 1) windows, and `inner` and `outer` matrices.
    The a_lm, given and returned, have a row for each component. No whole map is formed.
    """
    sources = [(as_source(plan, alm), as_filters(inputs, plan.lmax))]
    inner, outer = (np.ascontiguousarray(matrix, np.float32) for matrix in (inner, outer))
    last_filters = [as_filters(windows, plan.lmax) for windows in outputs.swapaxes(0, 1)]
    fields = max(len(inputs), len(outputs))
    mix_squares = load_kernel("squares").mix_squares

    def share(blocks: range) -> np.ndarray:
        with open_band(plan, blocks, fields) as band:
            for block in synthesize_blocks(band, sources):
                mix_squares(band.columns, 2 * plan.blocks[block].positions, inner, outer)
                analyse_block(band, block, len(outputs))
            return np.array([project(band, filters) for filters in last_filters])

    return _sum_shares(plan, share, split_into_bands(plan, fields), len(last_filters), nthreads)


def _sum_shares(
    plan: TransformPlan,
    share: Callable[[range], np.ndarray],
    bands: Sequence[range],
    rows: int,
    nthreads: int,
) -> np.ndarray:
    alm = np.zeros((rows, alm_size(plan.lmax)), np.complex64)
    for part in thread_map(share, bands, nthreads=nthreads):
        alm[:, : part.shape[1]] += part
    return alm
