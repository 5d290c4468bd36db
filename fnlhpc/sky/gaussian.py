"""Gaussian realisations of a power spectrum."""

from functools import lru_cache

import numpy as np

from fnlhpc.harmonics.alm import alm_size, multipoles, orders


def draw_alm(rng: np.random.Generator, cl: np.ndarray) -> np.ndarray:
    """Return complex64 a_lm with the (lmax + 1,) spectrum.

    Draws go l by l, so one stream gives the same sky whatever the lmax.
    """
    lmax = len(cl) - 1
    draws = rng.standard_normal(2 * alm_size(lmax), np.float32).view(np.complex64)
    alm = draws.take(_draw_order(lmax))
    alm[: lmax + 1] = np.sqrt(2) * alm[: lmax + 1].real
    return filter_alm(alm, np.sqrt(cl / 2))


def filter_alm(alm: np.ndarray, window: np.ndarray) -> np.ndarray:
    """Return (..., n) a_lm times a (..., lmax + 1) window of the same lmax."""
    return alm * window.astype(np.float32).take(multipoles(window.shape[-1] - 1), axis=-1)


@lru_cache(maxsize=2)
def _draw_order(lmax: int) -> np.ndarray:
    l = multipoles(lmax)
    return l * (l + 1) // 2 + orders(lmax)
