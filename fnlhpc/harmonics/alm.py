"""Harmonic coefficients in healpy's order: m by m, with l from m to lmax."""

import math
from functools import lru_cache

import numpy as np


def alm_size(lmax: int) -> int:
    return (lmax + 1) * (lmax + 2) // 2


def alm_lmax(alm: np.ndarray) -> int:
    return (math.isqrt(8 * alm.shape[-1] + 1) - 3) // 2


@lru_cache(maxsize=4)
def multipoles(lmax: int) -> np.ndarray:
    """Return the l of each coefficient."""
    return np.concatenate([np.arange(m, lmax + 1, dtype=np.int32) for m in range(lmax + 1)])


def orders(lmax: int) -> np.ndarray:
    """Return the m of each coefficient."""
    return np.repeat(np.arange(lmax + 1, dtype=np.int32), np.arange(lmax + 1, 0, -1))


def resize(alm: np.ndarray, lmax: int) -> np.ndarray:
    """Return the coefficients cut off, or padded with zeros, at another lmax."""
    old = alm_lmax(alm)
    if old == lmax:
        return alm
    if old > lmax:
        return alm[multipoles(old) <= lmax]
    padded = np.zeros(alm_size(lmax), alm.dtype)
    padded[multipoles(lmax) <= old] = alm
    return padded


def cross_spectrum(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (lmax + 1,) mean over m of first × conj(second)."""
    lmax = alm_lmax(first)
    products = first.real * second.real + first.imag * second.imag
    # Each m > 0 stands for -m too.
    totals = 2 * np.bincount(multipoles(lmax), products) - products[: lmax + 1]
    return totals / (2 * np.arange(lmax + 1) + 1)
