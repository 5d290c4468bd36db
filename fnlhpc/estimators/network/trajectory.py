"""Training the classifier along the maximum-entropy trajectory, on any labelled rows."""

from dataclasses import dataclass, replace

import numpy as np

from fnlhpc.communicator import SERIAL, Communicator
from fnlhpc.estimators.network.evidence import Evidence, measure_evidence
from fnlhpc.estimators.network.likelihood import Likelihood, Point, unflatten
from fnlhpc.estimators.network.optimiser import DEFAULT_LEVEL, make_prior, maximise
from fnlhpc.estimators.network.rows import Rows, class_centres
from fnlhpc.estimators.options import Options
from fnlhpc.sky.streams import stream

ALPHA_STEP = 3.0
# Gains in log posterior per sky at which a maximum counts as found. Along the path one Newton step
# from the last maximum is usually enough.
PATH_TOLERANCE = 0.1
FINAL_TOLERANCE = 1e-4
# In held-out log likelihood, each sky counted once: iterations within TIE of the best share the
# choice of α, and the trajectory ends once it is OVERFIT below the best.
TIE = 1.0
OVERFIT = 2.0
STOP_PROBES = 3
EVIDENCE_PROBES = 6


@dataclass(frozen=True)
class Trajectory:
    """The course of one training. Arrays have one value for each α, from the largest down.

    Attributes
    ----------
    log_likelihood, entropy
        L, with each sky counted once, and the S of the weights that α governs.
    train_rate, held_out_rate
        True-positive rates.
    held_out_loss
        Cross-entropy per row, in nats.
    held_out_dispersion
        Root mean square of the raw estimate less the true f_NL.
    stop
        The iteration, counted from 0 and fractional, whose α is `stop_alpha`.
    evidence
        At the stop, where it was measured.
    """

    alpha: np.ndarray
    log_likelihood: np.ndarray
    entropy: np.ndarray
    train_rate: np.ndarray
    held_out_rate: np.ndarray
    held_out_loss: np.ndarray
    held_out_dispersion: np.ndarray
    stop: float
    stop_alpha: float
    train_rows: int
    train_skies: int
    evidence: Evidence | None = None


def held_out_stop(log_likelihood: np.ndarray) -> float:
    """Return the mean of the iterations that tie for best, which rounding cannot make jump."""
    votes = np.maximum(log_likelihood - log_likelihood.max() + TIE, 0.0) ** 2
    return float(np.average(np.arange(len(votes)), weights=votes))


def classic_stop(excess: list[float]) -> float:
    """Return the iteration at which -2αS less the good weights, given to its first fall, is 0."""
    last = len(excess) - 1
    if last == 0 or excess[last] > 0:
        return float(last)
    return last - excess[last] / (excess[last] - excess[last - 1])


class Training:
    """Follows the trajectory on construction, and keeps the network at its stop.

    `guided` says that input 0 is already a good estimator, which the prior then leaves free.
    `fnl_range` only sets the units of the dispersion.
    """

    def __init__(
        self,
        train: Rows,
        held_out: Rows,
        options: Options,
        fnl_range: float = 1.0,
        guided: bool = False,
        comm: Communicator = SERIAL,
    ) -> None:
        self._train, self._held_out, self._options, self._comm = train, held_out, options, comm
        self.fnl_range = fnl_range
        self._likelihood = self._likelihood_of(train)
        self._check = self._likelihood_of(held_out)
        self._prior = make_prior(
            self._likelihood.shapes, guided=guided, rng=stream(options.seed, "network")
        )
        self.trajectory, self._weights = self._follow(self._schedule(guided))

    def _likelihood_of(self, rows: Rows) -> Likelihood:
        options = self._options
        return Likelihood(
            rows, hidden_nodes=options.hidden_nodes, classes=options.classes, comm=self._comm
        )

    def _schedule(self, guided: bool) -> np.ndarray:
        """From an α that holds the strongest input still to one that frees the weakest."""
        power = self._likelihood.input_power[int(guided) : -1]
        strongest, weakest = (power.max(), power.min()) if len(power) else (1.0, 1.0)
        # Corrections to a good estimator must start from nearly nothing, and an output layer
        # amplifies the weights before it.
        first = (
            (30.0 if guided else 1.0) * (100.0 if self._options.hidden_nodes else 1.0) * strongest
        )
        last = 0.003 * max(weakest, 1e-9 * strongest)
        steps = np.arange(np.log(first / last) / np.log(ALPHA_STEP))
        return DEFAULT_LEVEL * self._train.samples * first / ALPHA_STEP**steps

    def _follow(self, alphas: np.ndarray) -> tuple[Trajectory, np.ndarray]:
        likelihood, prior = self._likelihood, self._prior
        weights, point = prior.centre, likelihood.at(prior.centre)
        path, records, held_out, excess = [], [], [], []
        for alpha in alphas:
            weights, point = maximise(
                likelihood, prior, alpha, weights, point, tolerance=PATH_TOLERANCE
            )
            check = self._check.at(weights)
            entropy = prior.entropy(weights, alpha)[prior.governed].sum()
            path.append(weights)
            held_out.append(check.value)
            records.append((alpha, point.value, entropy, *self._performance(point, check)))
            if self._options.stop == "evidence":
                good = self._evidence(alpha, weights, point, STOP_PROBES).good_weights
                excess.append(-2 * alpha * entropy - good)
                if excess[-1] <= 0:
                    break
            elif check.value < max(held_out) - OVERFIT:
                break
        stop = classic_stop(excess) if excess else held_out_stop(np.array(held_out))
        alpha, value, entropy, train_rate, rate, loss, dispersion = np.array(records).T
        trajectory = Trajectory(
            alpha=alpha,
            log_likelihood=value,
            entropy=entropy,
            train_rate=train_rate,
            held_out_rate=rate,
            held_out_loss=loss,
            held_out_dispersion=dispersion,
            stop=stop,
            stop_alpha=float(alphas[0] / ALPHA_STEP**stop),
            train_rows=likelihood.rows,
            train_skies=likelihood.samples,
        )
        return trajectory, path[round(stop)]

    def _performance(self, point: Point, check: Point) -> tuple[float, float, float, float]:
        centres = class_centres(self._options.classes)
        raw = np.concatenate([np.empty(0), *(centres @ p for _, p in check.blocks)])
        squares = self._comm.allreduce(np.sum((raw - self._held_out.targets) ** 2, keepdims=True))
        return (
            self._likelihood.true_positive_rate(point),
            self._check.true_positive_rate(check),
            -check.value / self._check.samples,
            self.fnl_range * np.sqrt(squares[0] / self._check.rows),
        )

    def _evidence(self, alpha: float, weights: np.ndarray, point: Point, probes: int) -> Evidence:
        rng = stream(self._options.seed, "evidence probes")
        return measure_evidence(
            self._likelihood, self._prior, alpha, weights, point, probes=probes, rng=rng
        )

    def _converge(self, likelihood: Likelihood) -> tuple[np.ndarray, Point]:
        alpha, start = self.trajectory.stop_alpha, self._weights
        return maximise(
            likelihood, self._prior, alpha, start, likelihood.at(start), tolerance=FINAL_TOLERANCE
        )

    def layers(self, *, refit: bool = False) -> list[np.ndarray]:
        """Return the network at the stop; with `refit`, fitted there to the held-out rows too."""
        likelihood = self._likelihood
        if refit:
            likelihood = self._likelihood_of(self._train.join(self._held_out))
        return unflatten(self._converge(likelihood)[0], likelihood.shapes)

    def with_evidence(self) -> Trajectory:
        """Return the trajectory with the evidence at its stop."""
        return replace(self.trajectory, evidence=self.evidence())

    def evidence(self) -> Evidence:
        """Return the evidence of the training rows at the stop."""
        weights, point = self._converge(self._likelihood)
        return self._evidence(self.trajectory.stop_alpha, weights, point, EVIDENCE_PROBES)
