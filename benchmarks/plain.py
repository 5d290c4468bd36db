"""Each stage as a careful user would write it with healpy and NumPy.

These are spared the inpainting and the linear term, and square on the HEALPix grid, which aliases.
"""

from collections.abc import Callable

import healpy as hp
import numpy as np
from scipy.linalg.blas import sgemv

from fnlhpc.theory.simulation import NonGaussianFactors

_BLOCK = 4096


def dipole_remover(mask: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that removes a float32 map's monopole and dipole by two BLAS products.

    Its tables are made beforehand, and it is spared the float64 sums that a large monopole needs.
    """
    directions = hp.pix2vec(hp.npix2nside(mask.size), np.arange(mask.size))
    templates = np.array([np.ones(mask.size), *directions]) * mask
    inverse_gram = np.linalg.inv(templates @ templates.T)
    table, kept_bits = templates.astype(np.float32), -mask.astype(np.int32)

    def remove(sky: np.ndarray) -> np.ndarray:
        # Masked pixels may hold NaN, which a product would keep. This is quicker than np.where.
        kept = (sky.view(np.int32) & kept_bits).view(np.float32)
        return sgemv(-1, table.T, inverse_gram @ (table @ kept), beta=1, y=kept, overwrite_y=True)

    return remove


def isotropic_statistics(sky: np.ndarray, mask: np.ndarray, windows: np.ndarray) -> np.ndarray:
    nside, lmax = hp.npix2nside(sky.size), windows.shape[1] - 1
    alm = hp.map2alm(np.where(mask, sky - sky[mask].mean(), 0), lmax=lmax, iter=0)
    maps = np.empty((len(windows), np.count_nonzero(mask)), np.float32)
    for kept, window in zip(maps, windows, strict=True):
        limit = int(np.flatnonzero(window)[-1])
        filtered = hp.almxfl(hp.resize_alm(alm, lmax, lmax, limit, limit), window[: limit + 1])
        kept[:] = hp.alm2map(filtered, nside)[mask]
    maps -= maps.mean(axis=1, keepdims=True)
    i, j = np.triu_indices(len(maps))
    sums = np.zeros((len(i), len(maps)))
    for first in range(0, maps.shape[1], _BLOCK):
        block = maps[:, first : first + _BLOCK]
        sums += (block[i] * block[j]) @ block.T
    return sums / maps.shape[1]


def healpix_statistics(
    sky: np.ndarray, nested_mask: np.ndarray, to_ring: np.ndarray, levels: int
) -> list[float]:
    """Return the independent sums ⟨D_a D_a D_b⟩, climbing the pyramid once."""
    means, counts = sky[to_ring].reshape(-1, 4), nested_mask.reshape(-1, 4).astype(np.float32)
    energies: list[np.ndarray] = []
    sums, ones = [], np.ones(4, np.float32)
    for _ in range(levels):
        totals = counts @ ones
        parents = (means * counts) @ ones / np.maximum(totals, 1)
        detail = means - parents[:, None]
        energies.append((counts * detail * detail).ravel())
        sums += [float(energy @ detail.ravel()) for energy in energies]
        energies = [energy.reshape(-1, 4) @ ones for energy in energies]
        means, counts = parents.reshape(-1, 4), totals.reshape(-1, 4)
    return sums


def pair(cl: np.ndarray, factors: NonGaussianFactors, nside: int) -> np.ndarray:
    inputs, outputs = factors.input_windows[:, 0], factors.output_windows[:, 0]
    lmax = inputs.shape[1] - 1
    gaussian = hp.synalm(cl[: lmax + 1])
    fields = [hp.alm2map(hp.almxfl(gaussian, window), nside) for window in inputs]
    squares = factors.output_mixing @ (factors.node_mixing @ np.array(fields)) ** 2
    return sum(
        hp.almxfl(hp.map2alm(square, lmax=lmax, iter=0), window)
        for square, window in zip(squares, outputs, strict=True)
    )


def observed_sky(cl: np.ndarray, beam: np.ndarray, noise_uk: np.ndarray, nside: int) -> np.ndarray:
    sky = hp.alm2map(hp.synalm(cl * beam[: cl.size] ** 2), nside)
    return sky + noise_uk * np.random.default_rng(0).standard_normal(sky.size, np.float32)
