"""Check how the small-scale power varies over the sky, judging the signal's and the noise's apart.

Power that varies in a way the simulations lack beats against the large-scale sky, and adds a
variance to the estimate that neither they nor the linear term know of. It is followed as the
map's `roughness` in coarse cells. Its measures see different scales, so together they tell a change
in the signal from one in the noise, which matters far less where the noise is weak.
"""

from typing import Any

import numpy as np

from fnlhpc.diagnostics.region_advice import describe_region, is_bright_spot
from fnlhpc.diagnostics.region_model import CAUSES, RegionModel
from fnlhpc.diagnostics.verdict import (
    CLEARLY_WORSE,
    SIGNIFICANT,
    TOLERANCE,
    as_gaussian,
    gaussianised,
    verdict,
)

_WORTH_FITTING = 4.0  # standard deviations, for a pattern, once some other is significant
_MODEL_ERROR = 0.01  # the share of χ² that the right cause may miss, as its signature is rough
_HARM_SKIES = 50
# A compact excess is most often emission beside the mask. Every uncleaned map has some, and users
# measure such maps to compare bands. So up to this error in σ it draws a warning, and no refusal.
_SPOT_TOLERANCE = 0.2


class RegionCheck:
    """Compares a map's (measures, cells) roughness with (skies, measures, cells) simulated."""

    def __init__(self, simulated: np.ndarray, model: RegionModel) -> None:
        self._model, self._skies = model, len(simulated)
        self._share = (model.area / model.area.sum()).astype(np.float32)
        self._in_use = simulated[0].any(axis=1)  # a thin mask may leave no coarse Laplacian
        simulated = simulated[:, self._in_use]
        self._expected = simulated.mean(axis=0, dtype=np.float64).astype(np.float32)
        self._is_measured = self._expected > 0
        self._typical = self._mean(self._expected)

        self._shared = np.vstack([np.ones(model.area.size), model.pixel_shapes]).astype(np.float32)
        root = np.sqrt(self._share * self._is_measured)[:, None]
        self._fit_shared = root.mT * np.linalg.pinv(root * self._shared, rtol=1e-4)
        null = self._relative(simulated)
        self._null_mean = null.mean(axis=0)
        null -= self._null_mean

        # Each cause has its own best combination of the measures.
        covariance = np.tensordot(null * self._share, null, ((0, 2), (0, 2))) / self._skies
        signatures = model.signatures[:, self._in_use] / self._typical.T
        weights = signatures @ np.linalg.pinv(covariance, hermitian=True)
        self._weights = (weights / np.sum(weights * signatures, axis=1)[:, None]).astype(np.float32)

        amplitudes = self._weights @ null
        self._pattern_scatter = self._along_patterns(amplitudes).std(axis=0, ddof=1)
        self._null_diffuse = np.cbrt(self._added_variance(amplitudes))
        self._null_modulation = self._modulation(simulated[:_HARM_SKIES])

    def check(self, variance: np.ndarray, *, growth: float, expects_spots: bool) -> dict[str, Any]:
        """Seek each pattern under each cause, fit those that are real, and judge their harm.

        `growth` is the error bar that this map would be given, over that at f_NL = 0. With
        `expects_spots`, the user has declared a contaminant, so no compact excess is refused.
        """
        model, variance = self._model, variance[self._in_use]
        amplitudes = self._weights @ (self._relative(variance) - self._null_mean)
        deviation = self._along_patterns(amplitudes) / self._pattern_scatter.clip(min=1e-30)
        local = as_gaussian(deviation, self._skies).max(axis=0)
        # The chance that some pattern of a kind deviates so far is `trials` times that of one.
        overall = local**2 - 2 * np.log(model.trials)
        overall = np.sign(overall) * np.sqrt(np.abs(overall))
        pattern, diffuse = int(overall.argmax()), self._diffuse_significance(amplitudes)
        significance = float(max(overall[pattern], diffuse, 0))

        # Where several causes explain the strongest pattern about as well, the worst counts.
        chi2 = deviation[:, pattern] ** 2
        is_plausible = chi2 > (1 - _MODEL_ERROR) * chi2.max() - CLEARLY_WORSE
        modulation, null = self._modulation(variance), self._null_modulation
        if overall[pattern] > SIGNIFICANT and diffuse < 2 * overall[pattern]:
            fit = self._projection(local > _WORTH_FITTING)
            modulation, null = modulation @ fit, np.tensordot(null, fit, 1)
        added = self._added_variance(modulation) - self._added_variance(null).mean(axis=0)
        sigma_ratio = float(np.sqrt(1 + max(added[is_plausible].max(), 0) / growth**2))

        problem = warning = None
        if significance > SIGNIFICANT and sigma_ratio > 1 + TOLERANCE:
            causes = [CAUSES[i] for i in np.argsort(-chi2) if is_plausible[i]]
            contrast = self._contrast(variance[0], pattern)
            problem = describe_region(model, pattern, contrast, causes, sigma_ratio)
            is_tolerated = expects_spots or sigma_ratio < 1 + _SPOT_TOLERANCE
            if is_bright_spot(model, pattern, contrast) and is_tolerated:
                problem, warning = None, problem
        details = {
            "ratio": self._ratio(variance)[0].astype(float).round(4).tolist(),
            "kept_area": model.area.round(6).tolist(),
            "warning": warning,
        }
        return verdict(significance, sigma_ratio, problem, **details)

    def _contrast(self, finest: np.ndarray, pattern: int) -> float:
        """Return the finest detail's variance inside a pattern over outside, against the skies'."""
        area, is_inside = self._model.area, self._model.patterns[pattern] > 0.5
        inside, outside = (
            (finest @ part) / max(self._expected[0] @ part, 1e-30)
            for part in (area * is_inside, area * ~is_inside)
        )
        return float(inside / max(outside, 1e-30))

    def _mean(self, maps: np.ndarray) -> np.ndarray:
        """Return each measure's (..., measures, 1) mean over the cells that have it."""
        weights = self._share * self._is_measured
        return np.sum(maps * weights, -1, keepdims=True) / weights.sum(-1, keepdims=True)

    def _ratio(self, variance: np.ndarray) -> np.ndarray:
        divisor = np.where(self._is_measured, self._expected, 1)
        return np.where(self._is_measured, variance / divisor, 1)

    def _centred(self, maps: np.ndarray) -> np.ndarray:
        """Remove what follows the pixels' shapes, and the sky's mean, which `scales` judges."""
        by_measure = np.moveaxis(maps.reshape(-1, *self._expected.shape), 1, 0)
        shared = np.moveaxis(by_measure @ self._fit_shared @ self._shared, 0, 1)
        return (maps - shared.reshape(maps.shape)) * self._is_measured

    def _relative(self, variance: np.ndarray) -> np.ndarray:
        """Return the excess in a form that is nearly Gaussian, which decides what is real."""
        ratio = self._ratio(variance)
        return self._centred(gaussianised(ratio / self._mean(ratio).clip(min=1e-30)))

    def _modulation(self, variance: np.ndarray) -> np.ndarray:
        """Return the (..., causes, cells) change in the power that the estimator weighs."""
        return self._weights @ self._centred((variance - self._expected) / self._typical)

    def _along_patterns(self, amplitudes: np.ndarray) -> np.ndarray:
        return np.tensordot(amplitudes * self._share, self._model.patterns, (-1, -1))

    def _added_variance(self, modulation: np.ndarray) -> np.ndarray:
        return np.sum(np.tensordot(modulation, self._model.kernel, 1) * modulation, axis=-1)

    def _diffuse_significance(self, amplitudes: np.ndarray) -> float:
        """Judge a pattern of any shape, by all its multipoles at once, each by its harm."""
        null = self._null_diffuse
        own = np.cbrt(self._added_variance(amplitudes))
        deviation = (own - null.mean(axis=0)) / null.std(axis=0).clip(min=1e-30)
        return float(as_gaussian(deviation.clip(min=0), self._skies).max())

    def _projection(self, is_chosen: np.ndarray) -> np.ndarray:
        """Return the (cells, cells) matrix that takes a map to its best fit by some patterns."""
        patterns, root = self._model.patterns[is_chosen], np.sqrt(self._share)
        patterns = patterns - (patterns @ self._share)[:, None]
        return root[:, None] * np.linalg.pinv(patterns * root, rtol=1e-3) @ patterns


def is_patchy(ratio: np.ndarray, kept_area: np.ndarray) -> bool:
    """Return whether a few cells outweigh all the rest, as no error in a noise model makes them."""
    typical = np.quantile(ratio, 0.5, weights=kept_area, method="inverted_cdf")
    return bool(np.average(ratio, weights=kept_area) > 2 * typical)
