"""Applying a trained estimator to skies, with wider classes for the skies that need them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from fnlhpc.errors import InputError
from fnlhpc.estimators.data import Simulations, TheoryPrior
from fnlhpc.estimators.skies import normalised
from fnlhpc.estimators.training import Estimator, Trainer
from fnlhpc.wavelets.moments import Layout, Moments

# The outermost of nine classes begins at 0.78 of the range.
EDGE = 0.78
# Doublings to try beyond the first range that holds the least-squares estimate.
SPARE_DOUBLINGS = 3


@dataclass(frozen=True)
class Estimates:
    """Arrays with one entry for each sky.

    Attributes
    ----------
    fnl, fnl_raw
        Calibrated, and before calibration.
    fnl_error
        The Monte Carlo error of the calibration at `fnl`.
    sigma, sigma_at_fnl
        The scatter of the estimate at f_NL = 0, and at `fnl`.
    interval68, interval95 : (skies, 2)
        Central Neyman intervals. An open end is infinite.
    fnl_range
        The half-width of the classes that were used; infinite for least squares.
    near_edge
        True where the rest may be saturated and must not be reported: see `Widening`.
    """

    fnl: np.ndarray
    fnl_raw: np.ndarray
    fnl_error: np.ndarray
    sigma: np.ndarray
    sigma_at_fnl: np.ndarray
    interval68: np.ndarray
    interval95: np.ndarray
    fnl_range: np.ndarray
    near_edge: np.ndarray


def _inputs(
    estimator: Estimator,
    moments: Moments,
    layout: Layout,
    fnl: float | np.ndarray,
    offset: np.ndarray | None,
) -> np.ndarray:
    if offset is not None:
        cubic = moments.cubic.copy()
        cubic[:, 0] -= offset
        moments = replace(moments, cubic=cubic)
    return normalised(moments, layout, estimator.options, fnl)


def _estimate(estimator: Estimator, inputs: np.ndarray) -> Estimates:
    raw, score = np.mean([fit.read(inputs @ fit.weights) for fit in estimator.fits], axis=0)
    calibration, fnl_range = estimator.calibration, estimator.fnl_range or np.inf
    fnl = calibration.invert(score)
    interval68, interval95 = calibration.intervals(score)
    return Estimates(
        fnl=fnl,
        fnl_raw=raw,
        fnl_error=calibration.error(fnl),
        sigma=np.full(len(fnl), estimator.sigma.value),
        sigma_at_fnl=calibration.sigma(fnl),
        interval68=interval68,
        interval95=interval95,
        fnl_range=np.full(len(fnl), fnl_range),
        near_edge=(np.abs(fnl) > EDGE * fnl_range) | ~calibration.reaches(score),
    )


def estimate(
    estimator: Estimator,
    moments: Moments,
    layout: Layout,
    *,
    fnl: float | np.ndarray = 0.0,
    offset: np.ndarray | None = None,
) -> Estimates:
    """Estimate f_NL on each sky with the estimator as it is.

    Pairs are evaluated at `fnl`. `offset`, (statistics,) unnormalised third moments such as a
    contaminant's, is subtracted first.
    """
    return _estimate(estimator, _inputs(estimator, moments, layout, fnl, offset))


class Widening:
    """An estimator that never saturates: it doubles its range and retrains, in memory, as needed.

    Retrained networks are kept for later skies. No sky's result depends on the other skies.
    """

    def __init__(
        self, estimator: Estimator, simulations: Simulations, prior: TheoryPrior | None
    ) -> None:
        self._estimator, self._simulations, self._prior = estimator, simulations, prior
        self._networks = {estimator.fnl_range: estimator}

    @cached_property
    def _trainer(self) -> Trainer:
        estimator = self._estimator
        return Trainer(self._simulations, self._prior, estimator.options, bound=estimator.bound)

    @cached_property
    def _linear(self) -> Estimator:
        return self._estimator if self._estimator.method == "wls" else self._trainer.least_squares()

    def _network(self, fnl_range: float) -> Estimator:
        if fnl_range not in self._networks:
            options = replace(self._estimator.options, fnl_range=fnl_range)
            self._networks[fnl_range] = self._trainer.network(options, evidence=False)
        return self._networks[fnl_range]

    def _ever_wider(self, inputs: np.ndarray, guide: Estimates) -> Iterator[Estimates]:
        """Yield one sky's estimates, from the first range that holds least squares' `guide`."""
        fnl_range = self._estimator.fnl_range
        if fnl_range is None or guide.near_edge[0]:
            return
        while EDGE * fnl_range < abs(guide.fnl[0]):
            fnl_range *= 2
        with suppress(InputError):  # classes far wider than σ may leave no clear response
            for doubling in range(SPARE_DOUBLINGS + 1):
                yield _estimate(self._network(fnl_range * 2**doubling), inputs)

    def _widened(self, inputs: np.ndarray) -> Estimates:
        """Estimate one sky, leaving an end open only if wider classes cannot close it."""
        guide, unsaturated = _estimate(self._linear, inputs), []
        for result in self._ever_wider(inputs, guide):
            if not result.near_edge[0]:
                if np.all(np.isfinite(result.interval95) | np.isinf(guide.interval95)):
                    return result
                unsaturated.append(result)
        if unsaturated:
            return unsaturated[0]
        raise InputError(
            f"The map looks like f_NL = {guide.fnl_raw[0]:.3g} to first order, which cannot be "
            "measured: it lies beyond the range in which the simulations' response is "
            f"known to rise steadily (at most ±{self._linear.calibration.fnl[-1]:.3g}). "
            "Check the map's unit, and that the mask covers its foregrounds."
        )

    def estimate(
        self, moments: Moments, *, fnl: float | np.ndarray = 0.0, offset: np.ndarray | None = None
    ) -> Estimates:
        """As `estimate`, with no sky left near an edge. `sigma` stays the trained estimator's."""
        inputs = _inputs(self._estimator, moments, self._simulations.layout, fnl, offset)
        results = _estimate(self._estimator, inputs)
        may_close = np.isinf(results.interval95).any(axis=1) & (self._estimator.method == "nn")
        for sky in np.flatnonzero(results.near_edge | may_close):
            wider = self._widened(inputs[sky : sky + 1])
            for field in fields(Estimates):
                if field.name != "sigma":
                    getattr(results, field.name)[sky] = getattr(wider, field.name)[0]
        return results
