"""From a bank's simulations to calibrated estimates, by least squares and by the network."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fnlhpc.communicator import SERIAL, Communicator
from fnlhpc.errors import InputError
from fnlhpc.estimators.bases import theory_basis
from fnlhpc.estimators.calibration import Calibration, HeldOut, NoResponseError, calibrate
from fnlhpc.estimators.fit import Fit
from fnlhpc.estimators.least_squares import fit_least_squares
from fnlhpc.estimators.network.trajectory import Training, Trajectory
from fnlhpc.estimators.network_fit import fit_network
from fnlhpc.estimators.options import Options
from fnlhpc.estimators.training_set import TrainingSet
from fnlhpc.wavelets.banks.bank import Bank
from fnlhpc.wavelets.statistics import Statistics

METHODS = ("nn", "wls")
FOLDS = 5
# The classes of Casaponsa et al. (2011) span ±76 for σ = 21, and ±120 for σ = 34.
RANGE_IN_SIGMA = 3.5
LEAST_SQUARES_REACH_IN_SIGMA = 200.0
EDGE = 0.78  # of the range, where the outermost of nine classes begins
SPARE_DOUBLINGS = 3  # to try beyond the first range that holds the least-squares estimate
_SHIFT_SKIES = 100
_NUDGE = 0.05  # in units of the statistics' scatter: small enough for a network to be linear

Estimates = dict[str, np.ndarray]


@dataclass(frozen=True)
class Method:
    """Least squares or a network, trained and calibrated. Its estimate is the mean of its `fits`.

    Parameters
    ----------
    fits : tuple of Fit
        One for each fold.
    calibration : Calibration
    fnl_range : float
        The half-width of the network's classes; infinite for least squares.
    trajectory : Trajectory or None
        The course of training of the first fold's network.
    """

    fits: tuple[Fit, ...]
    calibration: Calibration
    fnl_range: float = np.inf
    trajectory: Trajectory | None = None

    def __call__(self, inputs: np.ndarray) -> Estimates:
        """Estimate f_NL from (skies, statistics) inputs, as `Estimator.estimate` does.

        Nothing is retrained, so where "is_saturated" is true the rest must not be reported.
        """
        raw, score = np.mean([fit.read(inputs @ fit.weights) for fit in self.fits], axis=0)
        found = self.calibration.read(score)
        is_near_edge = np.abs(found["fnl"]) > EDGE * self.fnl_range
        is_saturated = is_near_edge | ~self.calibration.reaches(score)
        fnl_range = np.full(len(raw), self.fnl_range)
        return found | {"fnl_raw": raw, "fnl_range": fnl_range, "is_saturated": is_saturated}


class Estimator:
    """Measures one shape's f_NL from one bank's statistics.

    Parameters
    ----------
    bank : Bank
    simulations : dict of Statistics
        The bank's "gaussian" skies and "pair"s. With "test_gaussian" and "test_pair", those alone
        calibrate it; otherwise the others are cross-fitted.
    options : Options
    bound : float
        The Fisher σ, from which the range of the classes defaults.

    Attributes
    ----------
    methods : dict of Method
        "nn" and "wls", each if it responds to f_NL.
    """

    def __init__(
        self,
        bank: Bank,
        simulations: Mapping[str, Statistics],
        options: Options,
        *,
        bound: float,
    ) -> None:
        self.bank, self.simulations, self.options, self.bound = bank, simulations, options, bound
        self.methods: dict[str, Method] = {}
        self.has_test_sets = "test_pair" in simulations
        self._wider: dict[float, Method] = {}

    def train(self, comm: Communicator = SERIAL) -> dict[str, Method]:
        """Train and calibrate the network and least squares, and return those that respond.

        Parameters
        ----------
        comm : Communicator
            Ranks that share the rows. Each makes this call, and each gets the result.
        """
        with suppress(NoResponseError):
            self.methods["nn"] = self.network(self.options, comm=comm, evidence=True)
        with suppress(NoResponseError):
            self.methods["wls"] = self.least_squares()
        return self.methods

    def estimate(
        self, skies: Statistics, method: str = "nn", *, fnl: float | np.ndarray = 0.0
    ) -> Estimates:
        """Estimate f_NL on each sky, retraining in memory with wider classes for any that need it.

        Parameters
        ----------
        skies : Statistics
            This bank's. No sky's result depends on the others.
        method : "nn" or "wls"
        fnl : float or (skies,) ndarray
            The true f_NL at which pairs are taken.

        Returns
        -------
        dict of ndarray
            For each sky: "fnl" and "fnl_raw", after calibration and before; "fnl_error", the
            calibration's Monte Carlo error; "sigma_at_fnl"; "interval68" and "interval95", each
            (skies, 2) with open ends infinite; and "fnl_range".

        Raises
        ------
        InputError
            If a sky lies beyond the range in which the response rises.
        """
        if method not in self.methods:
            raise InputError(f"method should be one of {list(self.methods)}, not {method!r}")
        inputs = self.inputs(skies, fnl)
        found = self.methods[method](inputs)
        may_close = np.isinf(found["interval95"]).any(axis=1) & (method == "nn")
        for sky in np.flatnonzero(found.pop("is_saturated") | may_close):
            wider = self._widened(self.methods[method], inputs[sky : sky + 1])
            for key, values in found.items():
                values[sky] = wider[key][0]
        return found

    def shift(self, mean: np.ndarray, method: str = "nn") -> float:
        """Return the change in f_NL that another bispectrum makes, to first order.

        Parameters
        ----------
        mean : (statistics,) ndarray
            Its unnormalised third moments, such as one of the bank's `means`.
        method : "nn" or "wls"
        """
        skies = self.simulations["gaussian"][:_SHIFT_SKIES]
        if not (size := np.abs(mean / skies.cubic[:, 0].std(axis=0)).max()):
            return 0.0
        step = _NUDGE / size
        nudged = (skies.less({"cubic": sign * step * mean}) for sign in (1, -1))
        less, more = (self.methods[method](self.inputs(each))["fnl"] for each in nudged)
        return float(np.mean(more - less) / (2 * step))

    def inputs(self, skies: Statistics, fnl: float | np.ndarray = 0.0) -> np.ndarray:
        """Return the (skies, statistics) normalised statistics at one f_NL, or at one a sky.

        Negating a sky's Gaussian part turns inputs(f_NL) into −inputs(−f_NL).
        """
        options, is_own = self.options, self.options.normalisation == "own"
        amplitudes = np.multiply.outer(fnl, [name == options.shape for name in skies.shapes])
        return self.bank.normalised(
            skies.at(amplitudes), own=is_own, linear_term=options.linear_term
        )

    @cached_property
    def folds(self) -> list[tuple[TrainingSet, TrainingSet]]:
        """Skies for fitting and every choice made in it, each with skies for calibration alone."""
        kinds = self.simulations
        skies = TrainingSet.of(kinds["gaussian"], kinds["pair"], self.inputs)
        if self.has_test_sets:
            return [
                (skies, TrainingSet.of(kinds["test_gaussian"], kinds["test_pair"], self.inputs))
            ]
        return [skies.split(fold, FOLDS) for fold in range(FOLDS)]

    @cached_property
    def sigma(self) -> float:
        """The error bar that least squares reaches, which sets the scale of all else."""
        return self.held_out(self._linear).accuracy(self.bound)["sigma"].value

    def held_out(self, fits: tuple[Fit, ...]) -> HeldOut:
        """Return the fits of the first folds, applied to the skies that each never saw."""
        return HeldOut([(fit, unseen) for fit, (_, unseen) in zip(fits, self.folds, strict=False)])

    def stopping_split(self, seen: TrainingSet) -> tuple[TrainingSet, TrainingSet]:
        """Return the skies to train a network on, and those that choose its stop."""
        return seen.pairs_alone().split(0, 10) if self.has_test_sets else seen.split(0, 4)

    def fit_network(
        self, split: tuple[TrainingSet, TrainingSet], options: Options, comm: Communicator
    ) -> tuple[Fit, Training]:
        """Train one network on a `stopping_split`."""
        fnl_range = options.fnl_range or RANGE_IN_SIGMA * max(self.bound, self.sigma)
        options = replace(options, fnl_range=float(fnl_range))
        return fit_network(*split, options, self._theory, self.sigma, self.has_test_sets, comm)

    def least_squares(self) -> Method:
        """Fit and calibrate weighted least squares."""
        reach = LEAST_SQUARES_REACH_IN_SIGMA * self.sigma
        return Method(self._linear, calibrate(self.held_out(self._linear), self.sigma, reach))

    def network(
        self, options: Options, *, comm: Communicator = SERIAL, evidence: bool = False
    ) -> Method:
        """Train and calibrate a network, whose `options` may differ in [network]'s keys."""
        fits = []
        for seen, _ in self.folds:
            fit, training = self.fit_network(self.stopping_split(seen), options, comm)
            fits.append(fit)
            if len(fits) == 1:
                trajectory = training.with_evidence() if evidence else training.trajectory
        reach = 1.5 * training.fnl_range + 4 * self.sigma
        calibration = calibrate(self.held_out(tuple(fits)), self.sigma, reach)
        return Method(tuple(fits), calibration, training.fnl_range, trajectory)

    @cached_property
    def _theory(self) -> np.ndarray | None:
        is_guided = self.options.theory_weights and self.bank.covariance is not None
        return theory_basis(self.bank, self.options.shape) if is_guided else None

    @cached_property
    def _linear(self) -> tuple[Fit, ...]:
        return tuple(fit_least_squares(seen, self._theory) for seen, _ in self.folds)

    def _widened(self, method: Method, inputs: np.ndarray) -> Estimates:
        """Estimate one sky, leaving an end open only if wider classes cannot close it."""
        linear, unsaturated = self.methods.get("wls", method), []
        guide = linear(inputs)
        for found in self._ever_wider(method, inputs, guide):
            if not found["is_saturated"][0]:
                if np.all(np.isfinite(found["interval95"]) | np.isinf(guide["interval95"])):
                    return found
                unsaturated.append(found)
        if unsaturated:
            return unsaturated[0]
        raise InputError(
            f"The map looks like f_NL = {guide['fnl_raw'][0]:.3g} to first order, which cannot be "
            "measured: it lies beyond the range in which the simulations' response is "
            f"known to rise steadily (at most ±{linear.calibration.fnl[-1]:.3g}). "
            "Check the map's unit, and that the mask covers its foregrounds."
        )

    def _ever_wider(
        self, method: Method, inputs: np.ndarray, guide: Estimates
    ) -> Iterator[Estimates]:
        """Yield one sky's estimates, from the first range that holds least squares' `guide`."""
        if np.isinf(fnl_range := method.fnl_range) or guide["is_saturated"][0]:
            return
        self._wider[fnl_range] = method
        while EDGE * fnl_range < abs(guide["fnl"][0]):
            fnl_range *= 2
        with suppress(NoResponseError):  # classes far wider than σ may leave no clear response
            for wider in fnl_range * 2.0 ** np.arange(SPARE_DOUBLINGS + 1):
                if wider not in self._wider:
                    self._wider[wider] = self.network(replace(self.options, fnl_range=wider))
                yield self._wider[wider](inputs)
