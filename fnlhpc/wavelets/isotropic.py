"""Moments of a bank of isotropic filters, streamed so that no whole wavelet map exists."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fnlhpc.harmonics.bands import Filters, open_band, split_into_bands, synthesize_blocks
from fnlhpc.harmonics.plan import TransformPlan
from fnlhpc.harmonics.transforms import as_source
from fnlhpc.kernels import load_kernel, thread_map
from fnlhpc.theory.triples import all_triples
from fnlhpc.wavelets.moments import Layout, Moments


@dataclass(frozen=True)
class KeptColumns:
    """One block's columns that hold a kept pixel, with (columns, lanes) values on them."""

    columns: np.ndarray
    weights: np.ndarray
    pattern: np.ndarray


def kept_columns(
    plan: TransformPlan, weights: np.ndarray, pattern: np.ndarray
) -> list[KeptColumns]:
    """Rearrange (npix,) float32 pixel weights, zero under the mask, and the noise pattern."""
    tile = load_kernel("cubic").TILE_COLUMNS

    def arranged(values: np.ndarray, block: int) -> np.ndarray:
        pixels = np.empty((plan.blocks[block].positions, 2, plan.lanes), np.float32)
        plan.rings.copy_from_map(values, plan.starts[block], plan.lengths[block], pixels)
        return pixels.reshape(-1, plan.lanes)

    def kept(block: int) -> KeptColumns:
        block_weights = arranged(weights, block)
        live = np.flatnonzero(block_weights.any(axis=1))
        columns = np.pad(live, (0, -live.size % tile)).astype(np.intc)
        column_weights = block_weights[columns]
        column_weights[live.size :] = 0
        return KeptColumns(columns, column_weights, arranged(pattern, block)[columns])

    return [kept(block) for block in range(len(plan.blocks))]


def measure(
    plan: TransformPlan,
    kept: Sequence[KeptColumns],
    filters: Filters,
    alms: Sequence[np.ndarray],
    mixtures: np.ndarray,
    *,
    nthreads: int = 1,
) -> Moments:
    """Return the moments of each sky mixtures[i] @ alms. Each a_lm is transformed once."""
    sources = [(as_source(plan, alm), filters) for alm in alms]
    fields = len(alms) * len(filters)
    shares = mixtures.astype(np.float32)
    sum_triples = load_kernel("cubic").sum_triples

    def band_sums(blocks: range) -> np.ndarray:
        with open_band(plan, blocks, fields) as band:
            here = (kept[block] for block in synthesize_blocks(band, sources))
            sums = [
                sum_triples(band.columns, shares, k.columns, k.weights, k.pattern) for k in here
            ]
        return np.sum(sums, axis=0)

    bands = [b for b in split_into_bands(plan, fields) if any(kept[i].columns.size for i in b)]
    return _centre(np.sum(list(thread_map(band_sums, bands, nthreads=nthreads)), 0), len(filters))


def _centre(sums: np.ndarray, maps: int) -> Moments:
    """Turn the kernel's raw sums into moments about the mean."""
    triples = all_triples(maps + 1)
    i, j, k = triples[np.lexsort((triples[:, 2], triples[:, 0], triples[:, 1]))].T
    total_weight = sums[:, len(triples) - 1, None]
    raw = np.zeros((len(sums), maps + 1, maps + 1, maps + 1))
    raw[:, i, j, k] = sums[:, : len(triples)] / total_weight
    second, mean = raw[..., maps], raw[:, :maps, maps, maps]

    i, j, k = all_triples(maps).T
    cubic = raw[:, i, j, k] + 2 * mean[:, i] * mean[:, j] * mean[:, k]
    cubic -= mean[:, i] * second[:, j, k] + mean[:, j] * second[:, i, k]
    cubic -= mean[:, k] * second[:, i, j]
    variance = np.diagonal(second, axis1=1, axis2=2)[:, :maps] - mean**2
    noise_sums = sums[:, len(triples) :] / total_weight
    return Moments(cubic[:, None], variance[:, None], noise_sums[:, None])


def layout(windows: np.ndarray, *, observed_cl: np.ndarray, uneven_noise_cl: np.ndarray) -> Layout:
    """Return the bank's layout, with the linear term n_ij X_k + n_ik X_j + n_jk X_i.

    n_ij is the covariance of wavelet maps i and j from the noise that follows the pattern, and
    X_k is the mean of map k times the pattern.
    """
    density = (2 * np.arange(windows.shape[1]) + 1) / (4 * np.pi)
    noise = windows * density * uneven_noise_cl @ windows.T
    triples = all_triples(len(windows))
    linear_term = np.zeros((len(triples), len(windows)))
    for turn in range(3):
        i, j, k = np.roll(triples, turn, axis=1).T
        linear_term[np.arange(len(triples)), k] += noise[i, j]
    return Layout(triples, linear_term, np.sqrt(windows**2 @ (density * observed_cl)))
