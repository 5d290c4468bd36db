"""Harmonic coefficients in healpy's order: m by m, with l from m to lmax."""

import math
from functools import lru_cache

import numpy as np

_FIRST_BAND_END = 40  # below this, cosmic variance says little about the set-up
_BAND_RATIO = 1.35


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


def mode_density(lmax: int) -> np.ndarray:
    """Return (2l + 1) / 4π, with which a spectrum sums to the variance at a point."""
    return (2 * np.arange(lmax + 1) + 1) / (4 * np.pi)


def resize(alm: np.ndarray, lmax: int) -> np.ndarray:
    """Return (..., n) coefficients cut off, or padded with zeros, at another lmax."""
    old = alm_lmax(alm)
    if old == lmax:
        return alm
    if old > lmax:
        return alm[np.broadcast_to(multipoles(old) <= lmax, alm.shape)].reshape(*alm.shape[:-1], -1)
    padded = np.zeros((*alm.shape[:-1], alm_size(lmax)), alm.dtype)
    padded[np.broadcast_to(multipoles(lmax) <= old, padded.shape)] = alm.ravel()
    return padded


def cross_spectrum(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (lmax + 1,) mean over m of first × conj(second)."""
    lmax = alm_lmax(first)
    products = first.real * second.real + first.imag * second.imag
    # Each m > 0 stands for -m too.
    totals = 2 * np.bincount(multipoles(lmax), products) - products[: lmax + 1]
    return totals / (2 * np.arange(lmax + 1) + 1)


def band_edges(lmin: int, lmax: int) -> np.ndarray:
    """Return the first l of each band in which power is followed, then lmax + 1.

    Stored statistics are in these bands, so the rule is part of the format.
    """
    first = max(min(_FIRST_BAND_END, lmax // 2), int(_BAND_RATIO * lmin) + 1)
    if first > lmax:
        return np.array([lmin, lmax + 1])
    bands = max(round(np.log((lmax + 1) / first) / np.log(_BAND_RATIO)), 1)
    return np.unique([lmin, *np.geomspace(first, lmax + 1, bands + 1).round().astype(int)])


def band_means(spectrum: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the (..., bands) mean of l(l + 1) C_l / 2π over the modes of each band."""
    l = np.arange(edges[-1])
    modes = 2.0 * l + 1
    power = modes * l * (l + 1) / (2 * np.pi) * spectrum[..., : l.size]
    return np.add.reduceat(power, edges[:-1], axis=-1) / np.add.reduceat(modes, edges[:-1])
