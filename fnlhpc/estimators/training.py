"""From simulations to a calibrated estimator."""

from dataclasses import dataclass
from typing import get_args

from fnlhpc.errors import InputError
from fnlhpc.estimators.calibration import Calibration, Measured, calibrate, measure_accuracy
from fnlhpc.estimators.classifier import NetworkSetup, fit_network
from fnlhpc.estimators.crossfit import HeldOut, make_folds
from fnlhpc.estimators.data import Method, Options, Simulations, TheoryPrior
from fnlhpc.estimators.evidence import Evidence
from fnlhpc.estimators.fit import Fit
from fnlhpc.estimators.least_squares import fit_least_squares
from fnlhpc.estimators.preconditioning import theory_basis
from fnlhpc.estimators.reduction import SERIAL, Reducer
from fnlhpc.estimators.requirements import check_enough, required_simulations
from fnlhpc.estimators.summary import Summary, summarise
from fnlhpc.estimators.trajectory import Trajectory

__all__ = ["Estimator", "Trainer", "check_enough", "required_simulations", "train"]

# The classes of Casaponsa et al. (2011) span ±76 for σ = 21, and ±120 for σ = 34.
RANGE_IN_SIGMA = 3.5
LEAST_SQUARES_REACH_IN_SIGMA = 200.0


@dataclass(frozen=True)
class Estimator:
    """A trained and calibrated estimator: the mean of its `fits`.

    Attributes
    ----------
    options
        As given, the normalisation among them.
    fnl_range
        The half-width of the network's classes. None for least squares, as are `trajectory` and
        `evidence`, which describe the first fit.
    sigma
        The calibrated error bar at f_NL = 0.
    raw_spread, raw_slope
        The raw estimate's scatter and response there.
    """

    method: Method
    options: Options
    bound: float
    fnl_range: float | None
    fits: tuple[Fit, ...]
    calibration: Calibration
    sigma: Measured
    raw_spread: Measured
    raw_slope: Measured
    summary: Summary
    trajectory: Trajectory | None
    evidence: Evidence | None


class Trainer:
    """Trains estimators on one set of simulations, sharing the folds and least-squares fits."""

    def __init__(
        self,
        simulations: Simulations,
        prior: TheoryPrior | None,
        options: Options,
        *,
        bound: float,
        comm: Reducer = SERIAL,
    ) -> None:
        check_enough(
            len(simulations.layout.triples),
            prior is not None,
            gaussian=len(simulations.gaussian),
            pairs=len(set(simulations.pair_parents.tolist())),
            test_gaussian=len(simulations.test_gaussian or ()),
            test_pairs=len(simulations.test_pairs or ()),
        )
        self._options, self._bound, self._comm = options, bound, comm
        self._theory = None if prior is None else theory_basis(prior, simulations.layout)
        self.folds = make_folds(simulations, options)
        self._linear = [fit_least_squares(fold.seen, self._theory) for fold in self.folds]
        self._sigma = measure_accuracy(HeldOut(self._linear, self.folds), bound).sigma.value
        self._default_range = RANGE_IN_SIGMA * max(bound, self._sigma)

    def network_setup(self, fnl_range: float | None) -> NetworkSetup:
        fnl_range = float(fnl_range or self._default_range)
        return NetworkSetup(self._theory, fnl_range, self._sigma, as_published=len(self.folds) == 1)

    def least_squares(self) -> Estimator:
        return self._finish(self._linear, self._options)

    def network(self, options: Options, *, evidence: bool = True) -> Estimator:
        """Train a network. `options` must normalise the statistics as the trainer's do."""
        setup = self.network_setup(options.fnl_range)
        fits: list[Fit] = []
        for fold in self.folds:
            fit, training = fit_network(*setup.split(fold.seen), setup, options, comm=self._comm)
            if not fits:
                trajectory, measured = (
                    training.trajectory,
                    training.evidence() if evidence else None,
                )
            fits.append(fit)
        return self._finish(fits, options, setup.fnl_range, trajectory, measured)

    def _finish(
        self,
        fits: list[Fit],
        options: Options,
        fnl_range: float | None = None,
        trajectory: Trajectory | None = None,
        evidence: Evidence | None = None,
    ) -> Estimator:
        held_out, sigma = HeldOut(fits, self.folds), self._sigma
        accuracy = measure_accuracy(held_out, sigma)
        reach = 1.5 * fnl_range + 4 * sigma if fnl_range else LEAST_SQUARES_REACH_IN_SIGMA * sigma
        calibration = calibrate(held_out, sigma=sigma, reach=reach)
        extent = fnl_range or options.fnl_range or self._default_range
        return Estimator(
            method="nn" if fnl_range else "wls",
            options=options,
            bound=float(self._bound),
            fnl_range=fnl_range,
            fits=tuple(fits),
            calibration=calibration,
            sigma=accuracy.sigma,
            raw_spread=accuracy.raw_spread,
            raw_slope=accuracy.raw_slope,
            summary=summarise(held_out, calibration, extent=extent),
            trajectory=trajectory,
            evidence=evidence,
        )


def train(
    method: Method,
    simulations: Simulations,
    prior: TheoryPrior | None,
    options: Options,
    *,
    bound: float,
    comm: Reducer = SERIAL,
) -> Estimator:
    """Train and calibrate the network ("nn") or weighted least squares ("wls").

    Every rank of `comm` passes the same arguments and gets the estimator. `bound` is the Fisher
    error bar, from which the range of the classes defaults.
    """
    if method not in get_args(Method):
        raise InputError(f'method should be "nn" or "wls", not {method!r}')
    trainer = Trainer(simulations, prior, options, bound=bound, comm=comm)
    return trainer.network(options) if method == "nn" else trainer.least_squares()
