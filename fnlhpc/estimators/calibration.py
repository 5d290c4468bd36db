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
# The shares of skies below the lower and upper edges of the 68% belt, then of the 95% one.
BELT_QUANTILES = np.array([[0.15865, 0.84135], [0.025, 0.975]])
_GAUSSIAN_QUANTILES = np.vectorize(NormalDist().inv_cdf)(BELT_QUANTILES)[..., None]
# A few hundred skies fix a variance far better than a percentile. So an edge is Gaussian until the
# skies' own percentile departs from it by this many of its errors.
_CLEAR_DEPARTURE = 3.0
NO_RESPONSE = (
    "The estimator shows no clear response to f_NL on the pairs kept from its training. "
    "Raise [simulations] pairs and gaussian; if [network] fnl_range is set, bring it near "
    "3.5 times the expected error bar; and check that the noise and beam leave a signal."
)


class NoResponseError(InputError):
    """An estimator that cannot be calibrated. Others on the same skies still may be."""


@dataclass(frozen=True)
class Measured:
    """A figure from simulations, with its Monte Carlo error."""

    value: float
    error: float


@dataclass(frozen=True)
class Calibration:
    """The score's mean, that mean's error, and the score's scatter, at each true `fnl`.

    `departure`, (2, 2, points), is how far each of `BELT_QUANTILES` lies from a Gaussian's.
    """

    fnl: np.ndarray
    mean: np.ndarray
    mean_error: np.ndarray
    scatter: np.ndarray
    departure: np.ndarray | float = 0.0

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

    def reaches(self, score: np.ndarray) -> np.ndarray:
        """Say whether some f_NL on the grid has this mean score."""
        return (self.mean[0] < score) & (score < self.mean[-1])

    def intervals(self, score: np.ndarray) -> list[np.ndarray]:
        """Return the (..., 2) central Neyman intervals at 68% and at 95%. An open end is infinite.

        Each end is the first f_NL that the score excludes. Far beyond it, where f_NL Φ² rivals Φ,
        the scatter outgrows the mean and the belt opens again; that says nothing of this sky.
        """
        belts = self.mean + _GAUSSIAN_QUANTILES * np.hypot(self.scatter, self.mean_error)
        return [
            np.stack(
                [
                    -_first_crossing(-score, -upper[::-1], -self.fnl[::-1]),
                    _first_crossing(score, lower, self.fnl),
                ],
                axis=-1,
            )
            for lower, upper in belts + self.departure
        ]


def _first_crossing(score: np.ndarray, edge: np.ndarray, fnl: np.ndarray) -> np.ndarray:
    """Return the least f_NL at which an edge rises above each score, or infinity."""
    return np.interp(score, np.maximum.accumulate(edge), fnl, right=np.inf)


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
        raise NoResponseError(NO_RESPONSE)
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
    gaussian = mean + _GAUSSIAN_QUANTILES * scatter
    departure = np.stack(
        [_departure(score[:, i], gaussian[..., i], held_out) for i in range(len(fnl))], axis=-1
    )
    return Calibration(fnl[span], mean[span], error[span], scatter[span], departure[..., span])


def _departure(score: np.ndarray, gaussian: np.ndarray, held_out: HeldOut) -> np.ndarray:
    """Return how far the `BELT_QUANTILES` of (2, skies) scores clearly lie from the Gaussian ones.

    On a small patch, or with few multipoles, a sky's response to f_NL is far from Gaussian.
    """
    quantiles = np.quantile(score, BELT_QUANTILES)
    is_below = (score < quantiles[..., None, None]).mean(axis=-2)
    share_error = clustered_mean(is_below, held_out.donors)[1]
    above, below = (
        np.quantile(score, (BELT_QUANTILES + s * share_error).clip(0, 1)) for s in (1, -1)
    )
    departure, doubt = quantiles - gaussian, _CLEAR_DEPARTURE * (above - below) / 2
    return departure * (1 - doubt**2 / np.maximum(departure**2, doubt**2).clip(min=1e-300))
