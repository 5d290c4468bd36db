"""How a survey's noise varies over the sky, as a function of one number a pixel: its *depth*.

The depth t is the logarithm of the noise on the scales that matter, scaled to run from −1 in the
deepest pixel to 1 in the shallowest. Weights and variances are smooth in it, so a few Chebyshev
polynomials give them anywhere, and a few levels give any mean over the sky.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from fnlhpc.harmonics.neighbours import local_mean

# A spectrum, (fields, multipoles) in µK², and the (fields, npix or 1) pattern that multiplies it.
NoiseTerm = tuple[np.ndarray, np.ndarray]

GRID, _SPACING = np.linspace(-1, 1, 65, retstep=True)
_EVEN = 1e-3  # a smaller range in ln(noise) is rounding
_DEEPER = 0.05  # the share of the information that lies below the `deep` part
_SERIES_ERROR = 1e-3
_HIGHEST_DEGREE = 16


@dataclass(frozen=True, eq=False)
class Depth:
    """The depth of each pixel, and the noise at each depth.

    Parameters
    ----------
    pattern : (npix,) float32 ndarray
        The depth of each RING pixel.
    shares : (65,) ndarray
        The share of the kept pixels at each depth of an even grid from −1 to 1.
    noise_cl : (65, fields, lmax + 1) ndarray
        N_l in µK² at those depths.
    degree : int
        That of a series in the depth.
    typical, deep : float
        The depth that filters are designed for, and one that little information lies below.
    sensitivity : (fields, lmax + 1) ndarray
        How much the noise at each l matters. Each field's sums to one, or is zero.
    """

    pattern: np.ndarray
    shares: np.ndarray
    noise_cl: np.ndarray
    degree: int
    typical: float
    deep: float
    sensitivity: np.ndarray

    def noise_at(self, depth: float) -> np.ndarray:
        """Return the (fields, lmax + 1) N_l in µK² at one depth."""
        nearness = np.maximum(1 - np.abs(GRID - depth) / _SPACING, 0)
        return np.tensordot(nearness, self.noise_cl, 1)

    @cached_property
    def levels(self) -> list[tuple[float, float]]:
        """A few depths, each with its share: the Gaussian quadrature of the pixels' histogram."""
        count = min(self.degree, int(np.count_nonzero(self.shares)))
        basis = np.linalg.qr(np.sqrt(self.shares)[:, None] * chebvander(GRID, count - 1)).Q
        depths, vectors = np.linalg.eigh(basis.T * GRID @ basis)
        return list(zip(depths.tolist(), (vectors[0] ** 2).tolist(), strict=True))


def measure_depth(
    terms: Callable[[], Iterable[NoiseTerm]],
    signal: np.ndarray,
    mask: np.ndarray,
    *,
    is_smoothed: bool,
) -> Depth | None:
    """Return the depth of the noise that `terms` yields, or None if it is even.

    `signal` is the (fields, lmax + 1) b_l² C_l in µK², and zero where a field is not analysed.
    If it `is_smoothed`, a pixel has the noise of its surroundings, as it does in a wavelet map.
    """
    size = signal.shape[1]
    if all(pattern.shape[1] == 1 for _, pattern in terms()):
        return None
    modes = 2 * np.arange(size) + 1

    # The deep pixels set the scales that matter. Those are where the signal meets their noise.
    deep = np.sum([s[:, :size] * _harmonic_mean(pattern, mask) for s, pattern in terms()], axis=0)
    share = _ratio(signal, signal + deep)
    weights = modes * share**2 * (1 - share)
    if not weights.any():
        return None
    per_noise = _ratio(weights, deep)
    variance = sum(
        np.sum(per_noise * s[:, :size], 1, np.float32) @ pattern for s, pattern in terms()
    )
    reach = weights.sum() / np.sum(weights * np.arange(size))

    def around(values: np.ndarray) -> np.ndarray:
        return local_mean(values, mask, radius=reach) if is_smoothed else values

    smooth = around(np.broadcast_to(variance, mask.shape))
    logs = np.log(smooth[mask].clip(min=1e-12 * smooth.max()))
    if (half_range := float(np.ptp(logs)) / 2) < _EVEN:
        return None
    pattern = np.zeros(mask.size, np.float32)
    pattern[mask] = depths = (logs - logs.min()) / half_range - 1

    nearest = np.rint((depths + 1) / _SPACING).astype(np.intp)
    counts, noise = np.bincount(nearest, minlength=GRID.size), np.zeros((GRID.size, *signal.shape))
    filled = np.flatnonzero(counts)

    def on_grid(values: np.ndarray) -> np.ndarray:
        """Return a pattern's mean at each depth. Between them it is taken to follow the noise."""
        if values.size == 1:
            return np.full(GRID.size, values[0])
        own = around(values)[mask] * np.exp(-half_range * depths)
        means = np.bincount(nearest, own)[filled] / counts[filled]
        return np.interp(GRID, GRID[filled], means) * np.exp(half_range * GRID)

    for spectrum, each in terms():
        noise += np.array([on_grid(row) for row in each]).T[..., None] * spectrum[:, :size]
    shares = counts / counts.sum()
    typical, lowest = _where_information_lies(shares, signal, noise, half_range)
    sensitivity = _ratio(weights, weights.sum(axis=1, keepdims=True))
    return Depth(pattern, shares, noise, _degree(half_range), typical, lowest, sensitivity)


def _where_information_lies(
    shares: np.ndarray, signal: np.ndarray, noise: np.ndarray, half_range: float
) -> tuple[float, float]:
    """Return `Depth.typical`, at which the noise has its harmonic mean, and `Depth.deep`."""
    # Roughly, the information is the number of modes in which the signal outweighs the noise.
    modes = 2 * np.arange(signal.shape[1]) + 1
    information = shares * np.sum(modes * _ratio(signal, signal + noise) ** 2, axis=(1, 2))
    typical = -np.log(np.average(np.exp(-half_range * GRID), weights=information)) / half_range
    lowest = np.quantile(GRID, _DEEPER, weights=information, method="inverted_cdf")
    return float(typical), float(min(lowest, typical))


def _degree(half_range: float) -> int:
    """A weight goes as 1 / (1 + exp(half_range t)), whose poles set how fast a series converges."""
    degree = np.log(1 / _SERIES_ERROR) / np.arcsinh(np.pi / half_range)
    return int(np.clip(np.ceil(degree), 2, _HIGHEST_DEGREE))


def _harmonic_mean(pattern: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the (fields, 1) mean of a pattern, harmonic among the pixels where it is not zero."""
    kept = pattern if pattern.shape[1] == 1 else np.compress(mask, pattern, axis=1)
    present = np.mean(kept > 0, axis=1, keepdims=True)
    return _ratio(present**2, _ratio(np.ones(1), kept).mean(axis=1, keepdims=True))


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.inf)
