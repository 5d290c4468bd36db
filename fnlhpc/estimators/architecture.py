"""How accuracy depends on the network's shape, and on the number of training rows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from fnlhpc.communicator import SERIAL, Communicator
from fnlhpc.estimators.calibration import Measured, NoResponseError
from fnlhpc.estimators.estimator import Estimator

CURVE_FRACTIONS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0)
CURVE_LEAST_SKIES = 15


def scan(
    estimator: Estimator,
    hidden_nodes: Sequence[int],
    classes: Sequence[int],
    comm: Communicator = SERIAL,
) -> Iterator[dict[str, Any]]:
    """Yield a line for every combination of hidden nodes and classes, trained on the same skies.

    "log_evidence" is at the classic stop, where it is greatest, and relative to guessing a class at
    random, so that different numbers of classes compare. "held_out_rate" and "held_out_loss" are
    the true-positive rate and cross-entropy at the stop. Both worsen with more classes.
    """
    first_split = estimator.stopping_split(estimator.folds[0][0])
    for nodes, count in product(hidden_nodes, classes):
        options = replace(estimator.options, hidden_nodes=nodes, classes=count)
        network = estimator.network(options, comm=comm)
        _, classic = estimator.fit_network(first_split, replace(options, stop="evidence"), comm)
        path, evidence = network.trajectory, classic.evidence()
        assert path is not None
        gain = evidence.log_evidence + path.train_skies * float(np.log(count))
        steps = np.arange(len(path.alpha))
        yield {
            "hidden_nodes": nodes,
            "classes": count,
            "log_evidence": Measured(gain, evidence.log_evidence_error)._asdict(),
            "held_out_rate": float(np.interp(path.stop, steps, path.held_out_rate)),
            "held_out_loss": float(np.interp(path.stop, steps, path.held_out_loss)),
            "sigma": network.calibration.sigma._asdict(),
        }


def learning_curve(estimator: Estimator, comm: Communicator = SERIAL) -> Iterator[dict[str, Any]]:
    """Yield the accuracy on growing parts of the first fold, as in Casaponsa et al. (2011), fig. 2.

    Each point has its "rows" and independent "skies", and "sigma", "raw_spread" and "raw_slope".
    All are judged on the same unseen skies, so their errors are largely shared. A part too small
    to give a clear response has no point.
    """
    train, stopping = estimator.stopping_split(estimator.folds[0][0])
    for fraction in (f for f in CURVE_FRACTIONS if f * train.n_samples >= CURVE_LEAST_SKIES):
        split = train.first(fraction), stopping.first(1 if estimator.has_test_sets else fraction)
        fitted = split[:1] if estimator.has_test_sets else split
        with suppress(NoResponseError):
            fit, training = estimator.fit_network(split, estimator.options, comm)
            accuracy = estimator.held_out((fit,)).accuracy(estimator.sigma)
            rows_per_sky = training.trajectory.train_rows // len(split[0].noise)
            yield {
                "rows": sum(len(part.noise) for part in fitted) * rows_per_sky,
                "skies": sum(part.n_samples for part in fitted),
                **{name: figure._asdict() for name, figure in accuracy.items()},
            }
