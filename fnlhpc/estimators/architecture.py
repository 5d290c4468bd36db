"""How accuracy depends on the network's shape, and on the number of training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from fnlhpc.errors import InputError
from fnlhpc.estimators.calibration import Measured, measure_accuracy
from fnlhpc.estimators.classifier import fit_network
from fnlhpc.estimators.crossfit import HeldOut
from fnlhpc.estimators.data import Options, Simulations, TheoryPrior
from fnlhpc.estimators.reduction import SERIAL, Reducer
from fnlhpc.estimators.training import Trainer

CURVE_FRACTIONS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0)
CURVE_LEAST_SKIES = 15


@dataclass(frozen=True)
class Architecture:
    """One line of a scan.

    Attributes
    ----------
    log_evidence
        At the classic stop, where it is greatest, and relative to guessing a class at random, so
        that different numbers of classes compare.
    held_out_rate, held_out_loss
        The true-positive rate and cross-entropy at the stop. Both worsen with more classes.
    """

    hidden_nodes: int
    classes: int
    log_evidence: Measured
    held_out_rate: float
    held_out_loss: float
    sigma: Measured


@dataclass(frozen=True)
class LearningPoint:
    """The accuracy of a network trained on `rows` rows from `skies` independent skies."""

    rows: int
    skies: int
    sigma: Measured
    raw_spread: Measured
    raw_slope: Measured


def scan(
    simulations: Simulations,
    prior: TheoryPrior | None,
    options: Options,
    *,
    hidden_nodes: Sequence[int],
    classes: Sequence[int],
    bound: float,
    comm: Reducer = SERIAL,
) -> tuple[Architecture, ...]:
    """Train every combination of hidden nodes and classes on the same skies."""
    trainer = Trainer(simulations, prior, options, bound=bound, comm=comm)
    setup = trainer.network_setup(options.fnl_range)
    first_split = setup.split(trainer.folds[0].seen)
    lines = []
    for nodes, count in product(hidden_nodes, classes):
        shaped = replace(options, hidden_nodes=nodes, classes=count)
        estimator = trainer.network(shaped, evidence=False)
        path = estimator.trajectory
        assert path is not None
        _, classic = fit_network(*first_split, setup, replace(shaped, stop="evidence"), comm=comm)
        evidence = classic.evidence()
        gain = evidence.log_evidence + path.train_skies * float(np.log(count))
        rate, loss = (
            float(np.interp(path.stop, np.arange(len(column)), column))
            for column in (path.held_out_rate, path.held_out_loss)
        )
        log_evidence = Measured(gain, evidence.log_evidence_error)
        lines.append(Architecture(nodes, count, log_evidence, rate, loss, estimator.sigma))
    return tuple(lines)


def learning_curve(
    simulations: Simulations,
    prior: TheoryPrior | None,
    options: Options,
    *,
    bound: float,
    comm: Reducer = SERIAL,
) -> tuple[LearningPoint, ...]:
    """Train on growing parts of the first fold, as in Casaponsa et al. (2011), figure 2.

    All points are judged on the same unseen skies, so their errors are largely shared. A part too
    small to give a clear response has no point.
    """
    trainer = Trainer(simulations, prior, options, bound=bound, comm=comm)
    fold, setup = trainer.folds[0], trainer.network_setup(options.fnl_range)
    train, held_out = setup.split(fold.seen)
    points = []
    for fraction in CURVE_FRACTIONS:
        if fraction * train.n_parents < CURVE_LEAST_SKIES:
            continue
        parts = [
            train.first(fraction),
            held_out if setup.as_published else held_out.first(fraction),
        ]
        fit, training = fit_network(parts[0], parts[1], setup, options, comm=comm)
        try:
            accuracy = measure_accuracy(HeldOut([fit], [fold]), setup.sigma)
        except InputError:
            continue
        rows_per_sky = training.trajectory.train_rows // len(parts[0].noise)
        fitted = parts[:1] if setup.as_published else parts
        points.append(
            LearningPoint(
                sum(len(part.noise) for part in fitted) * rows_per_sky,
                sum(part.n_parents for part in fitted),
                accuracy.sigma,
                accuracy.raw_spread,
                accuracy.raw_slope,
            )
        )
    return tuple(points)
