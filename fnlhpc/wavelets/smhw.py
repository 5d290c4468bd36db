"""The spherical Mexican hat wavelet (Martínez-González et al. 2002) as a bank of windows."""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial.legendre import leggauss, legvander

# A window ends where it has fallen to this share of its peak, which lets its transform stop early.
_TAIL = 1e-5
_NODES = 200


def smhw_window(scale_arcmin: float, lmax: int) -> np.ndarray:
    """Return the (lmax + 1,) W_l = 2π ∫ Ψ(θ; R) P_l(cos θ) sin θ dθ."""
    scale = np.radians(scale_arcmin / 60)
    nodes, weights = leggauss(_NODES)
    edge = 2 * np.arctan(4.5 * scale)  # y = 9 R, where the Gaussian is below 1e-17
    theta = edge * (nodes + 1) / 2
    y = 2 * np.tan(theta / 2)
    norm = np.sqrt(2 * np.pi) * scale * np.sqrt(1 + scale**2 / 2 + scale**4 / 4)
    profile = (1 + y**2 / 4) ** 2 * (2 - (y / scale) ** 2) * np.exp(-((y / scale) ** 2) / 2) / norm
    reach = min(lmax, int(8 / scale) + 40)
    window = np.zeros(lmax + 1)
    measure = np.pi * edge * weights * np.sin(theta)
    window[: reach + 1] = (measure * profile) @ legvander(np.cos(theta), reach)
    window[np.flatnonzero(np.abs(window) >= _TAIL * np.abs(window).max())[-1] + 1 :] = 0
    return window


def smhw_windows(scales_arcmin: Sequence[float], *, lmin: int, lmax: int) -> np.ndarray:
    """Return the (scales + 1, lmax + 1) windows: the unfiltered map, then each scale."""
    windows = np.array([np.ones(lmax + 1), *(smhw_window(scale, lmax) for scale in scales_arcmin)])
    windows[:, :lmin] = 0
    return windows
