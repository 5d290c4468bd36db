"""From a score to an unbiased f_NL and Neyman intervals, by its response on unseen skies."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fnlhpc.errors import InputError
from fnlhpc.estimators.crossfit import HeldOut
from fnlhpc.estimators.fit import rising_span

GRID_STEP = 0.25
# The response is not inverted where its slope has fallen below this fraction of that at zero.
LEAST_SLOPE = 0.2


@dataclass(frozen=True)
class Measured:
    """A figure from simulations, with its Monte Carlo error."""

    value: float
    error: float


@dataclass(frozen=True)
class Calibration:
    """The score's mean, that mean's error, and the score's scatter, at each true `fnl`."""

    fnl: np.ndarray
    mean: np.ndarray
    mean_error: np.ndarray
    scatter: np.ndarray

    def invert(self, score: np.ndarray) -> np.ndarray:
        """Return the f_NL whose mean score this is."""
        return np.interp(score, self.mean, self.fnl)

    def _in_fnl(self, spread: np.ndarray, fnl: np.ndarray) -> np.ndarray:
        return np.interp(fnl, self.fnl, spread / np.gradient(self.mean, self.fnl))

    def sigma(self, fnl: np.ndarray) -> np.ndarray:
        """Return the scatter of the estimate on skies of this f_NL."""
        return self._in_fnl(self.scatter, fnl)

    def error(self, fnl: np.ndarray) -> np.ndarray:
        """Return the Monte Carlo error that calibration adds to this estimate."""
        return self._in_fnl(self.mean_error, fnl)

    def _belt(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """Gaussian edges, as a few hundred skies fix a variance far better than a percentile."""
        half = NormalDist().inv_cdf((1 + level) / 2) * np.hypot(self.scatter, self.mean_error)
        lower, upper = self.mean - half, self.mean + half
        # Where an edge turns back, the interval takes in every f_NL that accepts the score.
        return np.minimum.accumulate(lower[::-1])[::-1], np.maximum.accumulate(upper)

    def interval(self, score: np.ndarray, level: float) -> np.ndarray:
        """Return the (..., 2) central Neyman interval."""
        lower, upper = self._belt(level)
        return np.stack([np.interp(score, upper, self.fnl), np.interp(score, lower, self.fnl)], -1)

    def covers(self, score: np.ndarray, level: float) -> np.ndarray:
        """Say whether both ends of the interval lie on the grid."""
        lower, upper = self._belt(level)
        return (upper[0] < score) & (score < lower[-1])


def clustered_mean(values: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean over the last axis and its error, counting values with one label once."""
    order = np.argsort(labels, kind="stable")
    _, starts, counts = np.unique(labels[order], return_index=True, return_counts=True)
    means = np.add.reduceat(values[..., order], starts, axis=-1) / counts
    return means.mean(axis=-1), means.std(axis=-1, ddof=1) / np.sqrt(len(counts))


def _slope(outputs: np.ndarray, step: float, held_out: HeldOut) -> Measured:
    slopes = (outputs[:, 2] - outputs[:, 0]).mean(axis=0) / (2 * step)
    return Measured(*map(float, clustered_mean(slopes, held_out.donors)))


def _spread(outputs: np.ndarray, held_out: HeldOut) -> Measured:
    variance, error = clustered_mean(np.mean((outputs - outputs.mean()) ** 2, 0), held_out.parents)
    return Measured(float(np.sqrt(variance)), float(error / (2 * np.sqrt(variance))))


@dataclass(frozen=True)
class Accuracy:
    """An estimator's performance at f_NL = 0. Only `sigma` is an error bar."""

    sigma: Measured
    raw_spread: Measured
    raw_slope: Measured


def measure_accuracy(held_out: HeldOut, scale: float) -> Accuracy:
    """Return the scatter over the response, for an error bar of roughly `scale`."""
    step = GRID_STEP * scale
    raw, score = held_out.read(step * np.arange(-1.0, 2.0))
    slope = _slope(score, step, held_out)
    if not slope.value > 3 * slope.error:
        raise InputError(
            "The estimator shows no clear response to f_NL on the pairs kept from its training. "
            "Raise [simulations] pairs and gaussian; if [network] fnl_range is set, bring it near "
            "3.5 times the expected error bar; and check that the noise and beam leave a signal."
        )
    spread = _spread(score[:, 1], held_out)
    sigma = spread.value / slope.value
    error = sigma * float(np.hypot(spread.error / spread.value, slope.error / slope.value))
    return Accuracy(
        Measured(sigma, error), _spread(raw[:, 1], held_out), _slope(raw, step, held_out)
    )


def calibrate(held_out: HeldOut, *, sigma: float, reach: float) -> Calibration:
    """Measure the score's response out to ±`reach`, or as far as it keeps rising."""
    points = int(np.ceil(np.arcsinh(reach / sigma) / GRID_STEP))
    fnl = sigma * np.sinh(GRID_STEP * np.arange(-points, points + 1))
    score = held_out.read(fnl)[1]
    # A sky's noise cancels against its negation's, which leaves the scatter of the response.
    mean, error = clustered_mean(score.mean(axis=0), held_out.donors)
    scatter = np.sqrt(np.mean((score - mean[:, None]) ** 2, axis=(0, 2)))
    slopes = np.diff(mean) / np.diff(fnl)
    span = rising_span(slopes > LEAST_SLOPE * slopes[points])
    return Calibration(fnl[span], mean[span], error[span], scatter[span])
