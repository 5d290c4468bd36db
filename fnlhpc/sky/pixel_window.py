"""The HEALPix pixel window, computed from the pixels' shapes."""

from functools import cache

import numpy as np
from ducc0.healpix import Healpix_Base

_PIXELS_PER_SIDE = 32  # of a base face; the shapes vary slowly, so a sample serves
_NODES_PER_SIDE = 5  # Gauss-Legendre nodes across a pixel
_SUBPIXELS = 1 << 14  # the finer grid on which the nodes are placed
_TERMS = 24


def pixel_window(nside: int, *, lmax: int | None = None) -> np.ndarray:
    """Return W_l from l = 0 to `lmax`, which defaults to 3 nside - 1 and may reach 4 nside.

    W_l² is the mean of P_l(cos θ) over pairs of points in one pixel. As a polynomial in
    s = sin²(θ/2), P_l = Σ_k (−s)^k (l+k)! / ((l−k)! k!²), so the moments of s give every l.
    """
    l = np.arange(3 * nside if lmax is None else lmax + 1, dtype=np.float64)
    coefficient, squared = np.ones_like(l), np.zeros_like(l)
    for k, moment in enumerate(_separation_moments(nside)):
        squared += coefficient * moment
        coefficient *= -(l - k) * (l + k + 1) / ((k + 1) * nside) ** 2
    return np.sqrt(squared)


@cache
def _separation_moments(nside: int) -> tuple[float, ...]:
    """Return the means of (s nside²)^k over pairs of points in a pixel, and over the pixels."""
    points, weights = _points_in_pixels(nside)
    first, second = np.triu_indices(weights.size, 1)
    scaled = np.sum((points[:, :, first] - points[:, :, second]) ** 2, axis=-1) * nside**2 / 4
    # Eight base faces are polar, and four equatorial.
    term = np.array([2 / 3, 1 / 3])[:, None, None] * 2 * weights[first] * weights[second]
    moments = [1.0]
    for _ in range(_TERMS):
        term = term * scaled
        moments.append(float(term.sum()) / points.shape[1])
    return tuple(moments)


def _points_in_pixels(nside: int) -> tuple[np.ndarray, np.ndarray]:
    """Return (2 faces, pixels, nodes, 3) unit vectors, and (nodes,) weights that sum to one."""
    nodes, weights = np.polynomial.legendre.leggauss(_NODES_PER_SIDE)
    offsets = ((nodes + 1) / 2 * _SUBPIXELS).astype(np.int64)
    stride = max(1, nside // _PIXELS_PER_SIDE)
    along = np.arange(stride // 2, nside, stride)[:, None] * _SUBPIXELS + offsets
    face = np.array([0, 4]).reshape(2, 1, 1, 1, 1)
    xyf = np.stack(np.broadcast_arrays(along[:, None, :, None], along[:, None, :], face), axis=-1)
    fine = Healpix_Base(nside * _SUBPIXELS, "NEST")
    points = fine.pix2vec(fine.xyf2pix(xyf))
    return points.reshape(2, -1, _NODES_PER_SIDE**2, 3), np.outer(weights, weights).ravel() / 4
