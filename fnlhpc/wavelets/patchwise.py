"""What theory expects of an isotropic bank on a survey of uneven depth.

Each patch is taken to be a full sky at its own depth. Each map is weighted by the inverse of its
local variance, so that large scales use the whole sky, and small ones its deep part. Where Wiener
steps have done that already, the weights are equal.
"""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial.chebyshev import chebval, chebvander

from fnlhpc.harmonics.alm import mode_density
from fnlhpc.sky.depth import GRID
from fnlhpc.sky.survey import Survey
from fnlhpc.theory.cubic import all_triples, statistic_covariance, statistic_means
from fnlhpc.theory.shapes import Shape
from fnlhpc.wavelets.columns import HOLE, beside_holes, series_degree
from fnlhpc.wavelets.wiener import LocalWiener

# A series must stay tame where there are few pixels, so every depth counts for at least this.
_LEAST_SHARE = 1e-4


class Patchwise:
    """The maps of (maps, fields, lmax + 1) `windows` on a survey.

    Attributes
    ----------
    weights : (maps, degree + 1)
        Each map's weight, as a Chebyshev series in the depth.
    products : (maps, maps, degree)
        How ⟨w_i w_j⟩ in a pixel varies, as such a series without its constant.
    variance : (maps,)
        Each weighted map's, over the pixels that are summed.
    """

    def __init__(self, survey: Survey, windows: np.ndarray) -> None:
        self._survey, self._windows, depth = survey, windows, survey.depth
        self._wiener = LocalWiener(survey) if survey.wiener_steps and depth else None
        self._share = survey.f_sky if survey.sums_over_holes else 1.0
        degree = series_degree(survey)
        self.weights = np.eye(1, degree + 1).repeat(len(windows), axis=0)
        depths, shares = (GRID, depth.shares) if depth else (np.zeros(1), np.ones(1))
        powers = [
            survey.covariance_with(n) for n in (depth.noise_cl if depth else [survey.noise_cl])
        ]
        local = [(self._local(t), power) for t, power in zip(depths, powers, strict=True)]
        variance = np.array([np.diag(_products(w, survey.floored(power))) for w, power in local]).T
        if depth and not self._wiener:
            typical = np.diag(_products(windows, survey.weighting_covariance))
            self.weights = _series(typical[:, None] / variance, depths, shares, degree)
        weights = chebval(depths, self.weights.T)
        self.variance = self._share * (weights**2 * variance) @ shares

        products = np.stack([_products(*each) for each in local], -1) * weights * weights[:, None]
        if survey.sums_over_holes:
            products = np.pad(products, ((0, 0), (0, 0), (0, 1)))
            depths, shares = np.append(beside_holes(depths), HOLE), np.append(shares, 1)
        self.products = _series(products, depths, shares, degree)[..., 1:]
        if not (depth or survey.sums_over_holes):  # the noise pattern stands in for the depth
            noise: np.ndarray = survey.uneven_noise[0] + np.zeros(survey.noise_cl.shape)
            self.products = _products(windows, noise.T[:, None] * np.eye(len(noise)))[..., None]

    def moments(self, shapes: Sequence[Shape]) -> tuple[np.ndarray, np.ndarray]:
        """Return the (shapes, statistics) means of the third moments, and their covariance."""
        survey, triples = self._survey, all_triples(len(self._windows))
        beam = survey.beam[:, : survey.lmax + 1]
        means, covariance, own = np.zeros(1), np.zeros(1), None
        for depth, share, power in survey.patches():
            windows, weight = self._local(depth), chebval(depth, self.weights.T)[triples].prod(1)
            if own is None or self._wiener:
                own = statistic_means(shapes, windows * beam)
            means = means + share * weight * own
            local = statistic_covariance(windows, survey.floored(power))
            covariance = covariance + share * np.outer(weight, weight) * local
        weights = survey.sum_weights
        f_sky = weights.mean(dtype=float) ** 2 / np.mean(weights**2, dtype=float)
        return self._share * means, self._share * covariance / f_sky

    def _local(self, depth: float) -> np.ndarray:
        if self._wiener is None:
            return self._windows
        return np.einsum("nfl,lfg->ngl", self._windows, self._wiener.transfer(depth))


def _products(windows: np.ndarray, spectra: np.ndarray) -> np.ndarray:
    """Return the (maps, maps) covariance in a pixel, for (lmax + 1, fields, fields) power."""
    dense = np.einsum("ifl,lfg->igl", windows * mode_density(len(spectra) - 1), spectra)
    return np.tensordot(dense, windows, ((1, 2), (1, 2)))


def _series(values: np.ndarray, depths: np.ndarray, shares: np.ndarray, degree: int) -> np.ndarray:
    """Return the (..., degree + 1) Chebyshev coefficients that fit (..., depths) values."""
    root = np.sqrt(shares + _LEAST_SHARE)
    return values * root @ np.linalg.pinv(root[:, None] * chebvander(depths, degree)).T
