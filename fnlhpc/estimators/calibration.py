"""From a score to an unbiased f_NL and Neyman intervals, by its response on unseen skies."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from fnlhpc.errors import InputError
from fnlhpc.estimators.fit import Fit, rising_span
from fnlhpc.estimators.training_set import TrainingSet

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


class Measured(NamedTuple):
    """A figure from simulations, with its Monte Carlo error."""

    value: float
    error: float


@dataclass(frozen=True)
class Calibration:
    """What the unseen skies say of a score.

    Parameters
    ----------
    fnl, mean, mean_error, scatter : (points,) ndarray
        True values, and at each the score's mean, that mean's error, and the score's scatter.
    departure : (2, 2, points) ndarray
        How far each edge of the 68% and 95% belts lies from a Gaussian's.
    sigma : Measured
        The error bar at f_NL = 0: the scatter over the response.
    raw_spread, raw_slope : Measured
        The raw estimate's scatter and response there. The spread is no error bar.
    gaussian : (2, skies) ndarray
        The raw and the calibrated estimates of the Gaussian skies, in the order of the simulations.
    """

    fnl: np.ndarray
    mean: np.ndarray
    mean_error: np.ndarray
    scatter: np.ndarray
    departure: np.ndarray
    sigma: Measured
    raw_spread: Measured
    raw_slope: Measured
    gaussian: np.ndarray

    def read(self, score: np.ndarray) -> dict[str, np.ndarray]:
        """Return the f_NL whose mean score this is, with its errors and its intervals."""
        fnl, slope = np.interp(score, self.mean, self.fnl), np.gradient(self.mean, self.fnl)
        interval68, interval95 = self._intervals(score)
        return {
            "fnl": fnl,
            "fnl_error": np.interp(fnl, self.fnl, self.mean_error / slope),
            "interval68": interval68,
            "interval95": interval95,
            "sigma_at_fnl": np.interp(fnl, self.fnl, self.scatter / slope),
        }

    def summary(self) -> dict[str, Any]:
        """Return the figures of results.json that describe it, each with its error."""
        raw, calibrated = (
            _with_errors(
                mean=Measured(*map(float, clustered_mean(values, np.arange(values.size)))),
                percentile_2_5=_percentile(values, 0.025),
                percentile_97_5=_percentile(values, 0.975),
            )
            for values in self.gaussian
        )
        figures = _with_errors(
            sigma=self.sigma, raw_spread=self.raw_spread, raw_slope=self.raw_slope
        )
        return figures | {"gaussian": calibrated, "gaussian_raw": raw}

    def reaches(self, score: np.ndarray) -> np.ndarray:
        """Say whether some f_NL on the grid has this mean score."""
        return (self.mean[0] < score) & (score < self.mean[-1])

    def _intervals(self, score: np.ndarray) -> list[np.ndarray]:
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


def _with_errors(**figures: Measured) -> dict[str, Any]:
    return {
        f"{name}{end}": x
        for name, pair in figures.items()
        for end, x in zip(("", "_error"), pair, strict=True)
    }


def _percentile(values: np.ndarray, fraction: float) -> Measured:
    """The error is that of the binomial count of values below the percentile."""
    shift = np.sqrt(fraction * (1 - fraction) / len(values))
    low, middle, high = np.quantile(values, np.clip(fraction + shift * np.arange(-1, 2), 0, 1))
    return Measured(float(middle), float(high - low) / 2)


def _first_crossing(score: np.ndarray, edge: np.ndarray, fnl: np.ndarray) -> np.ndarray:
    """Return the least f_NL at which an edge rises above each score, or infinity."""
    return np.interp(score, np.maximum.accumulate(edge), fnl, right=np.inf)


def clustered_mean(values: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean over the last axis and its error, counting values with one label once."""
    order = np.argsort(labels, kind="stable")
    _, starts, counts = np.unique(labels[order], return_index=True, return_counts=True)
    means = np.add.reduceat(values[..., order], starts, axis=-1) / counts
    return means.mean(axis=-1), means.std(axis=-1, ddof=1) / np.sqrt(len(counts))


class HeldOut:
    """Fits, each with the skies that it never saw.

    Attributes
    ----------
    samples, lenders : (skies,) int
        Labels that skies share if their Gaussian fields, or their f_NL terms, are one sample.
    gaussian : (gaussian,) int
        Where the Gaussian skies are, in the order of the simulations.
    """

    def __init__(self, parts: Sequence[tuple[Fit, TrainingSet]]) -> None:
        self._parts, sets = parts, [skies for _, skies in parts]
        firsts = np.cumsum([0, *(skies.n_samples for skies in sets[:-1])])
        labels = [first + skies.samples for first, skies in zip(firsts, sets, strict=True)]
        self.samples = np.concatenate(labels)
        self.lenders = np.concatenate([own[s.lenders] for own, s in zip(labels, sets, strict=True)])
        places = np.concatenate([np.r_[[-1] * len(s.pairs), s.gaussian_index] for s in sets])
        self.gaussian = np.argsort(places)[np.count_nonzero(places < 0) :]

    def read(self, fnl: np.ndarray) -> np.ndarray:
        """Return raw estimates and scores on a grid of f_NL that is symmetric about zero.

        The shape is (2, 2, points, skies): raw and score, then each sky and its negation.
        """
        outputs = []
        for fit, skies in self._parts:
            signal = np.array([skies.signal(value) @ fit.weights for value in fnl])
            nodes = skies.noise @ fit.weights + signal[:, skies.lenders]
            outputs.append(fit.read(np.stack([nodes, -nodes[::-1]])))
        return np.concatenate(outputs, axis=-1)

    def accuracy(self, scale: float) -> dict[str, Measured]:
        """Return "sigma", "raw_spread" and "raw_slope" at zero, for an error bar near `scale`."""
        step = GRID_STEP * scale
        raw, score = self.read(step * np.arange(-1.0, 2.0))
        slope, spread = self._slope(score, step), self._spread(score)
        if not slope.value > 3 * slope.error:
            raise NoResponseError(NO_RESPONSE)
        sigma = spread.value / slope.value
        error = sigma * float(np.hypot(spread.error / spread.value, slope.error / slope.value))
        return {
            "sigma": Measured(sigma, error),
            "raw_spread": self._spread(raw),
            "raw_slope": self._slope(raw, step),
        }

    def _slope(self, outputs: np.ndarray, step: float) -> Measured:
        slopes = (outputs[:, 2] - outputs[:, 0]).mean(axis=0) / (2 * step)
        return Measured(*map(float, clustered_mean(slopes, self.lenders)))

    def _spread(self, outputs: np.ndarray) -> Measured:
        squares = np.mean((outputs[:, 1] - outputs[:, 1].mean()) ** 2, axis=0)
        variance, error = clustered_mean(squares, self.samples)
        return Measured(float(np.sqrt(variance)), float(error / (2 * np.sqrt(variance))))


def calibrate(held_out: HeldOut, sigma: float, reach: float) -> Calibration:
    """Measure the score's response out to ±`reach`, or as far as it keeps rising."""
    accuracy = held_out.accuracy(sigma)
    points = int(np.ceil(np.arcsinh(reach / sigma) / GRID_STEP))
    fnl = sigma * np.sinh(GRID_STEP * np.arange(-points, points + 1))
    raw, score = held_out.read(fnl)
    # A sky's noise cancels against its negation's, which leaves the scatter of the response.
    mean, error = clustered_mean(score.mean(axis=0), held_out.lenders)
    scatter = np.sqrt(np.mean((score - mean[:, None]) ** 2, axis=(0, 2)))
    slopes = np.diff(mean) / np.diff(fnl)
    span = rising_span(slopes > LEAST_SLOPE * slopes[points])
    gaussian = mean + _GAUSSIAN_QUANTILES * scatter
    departure = np.stack(
        [_departure(score[:, i], gaussian[..., i], held_out) for i in range(len(fnl))], axis=-1
    )
    raw, score = (outputs[0, points, held_out.gaussian] for outputs in (raw, score))
    at_zero = np.array([raw, np.interp(score, mean[span], fnl[span])])
    grid = fnl[span], mean[span], error[span], scatter[span], departure[..., span]
    return Calibration(
        *grid, accuracy["sigma"], accuracy["raw_spread"], accuracy["raw_slope"], at_zero
    )


def _departure(score: np.ndarray, gaussian: np.ndarray, held_out: HeldOut) -> np.ndarray:
    """Return how far the `BELT_QUANTILES` of (2, skies) scores clearly lie from the Gaussian ones.

    On a small patch, or with few multipoles, a sky's response to f_NL is far from Gaussian.
    """
    quantiles = np.quantile(score, BELT_QUANTILES)
    is_below = (score < quantiles[..., None, None]).mean(axis=-2)
    share_error = clustered_mean(is_below, held_out.lenders)[1]
    above, below = (
        np.quantile(score, (BELT_QUANTILES + s * share_error).clip(0, 1)) for s in (1, -1)
    )
    departure, doubt = quantiles - gaussian, _CLEAR_DEPARTURE * (above - below) / 2
    return departure * (1 - doubt**2 / np.maximum(departure**2, doubt**2).clip(min=1e-300))
