import numpy as np
import pytest
from scipy.optimize import brentq, minimize

from fnlhpc.communicator import SERIAL
from fnlhpc.estimators.network.entropy import psi
from fnlhpc.estimators.network.evidence import measure_evidence
from fnlhpc.estimators.network.likelihood import Likelihood
from fnlhpc.estimators.network.optimiser import make_prior, maximise
from fnlhpc.estimators.network.rows import Rows
from fnlhpc.estimators.network.trajectory import Training
from fnlhpc.estimators.options import Options


def draw_rows(rng):
    targets = rng.uniform(-1, 1, 300)
    inputs = rng.standard_normal((300, 6)) + np.outer(targets, [2, 1, 0.5, 0, 0, 0])
    return Rows(inputs, targets, samples=300)


class Exact:
    """The maximum by SciPy's optimiser, and the Hessian there by differences."""

    def __init__(self, likelihood, prior, alpha, start):
        def objective(weights):
            point = likelihood.at(weights)
            value = point.value + alpha * prior.entropy(weights, alpha).sum()
            return -value, -point.gradient - prior.gradient(weights, alpha)

        best = minimize(objective, start, jac=True, method="BFGS")
        self.weights = best.x
        steps = 1e-5 * np.eye(len(start))
        gradients = [[likelihood.at(best.x + k * s).gradient for s in steps] for k in (-1, 1)]
        hessian = np.subtract(*gradients) / 2e-5
        root = np.sqrt(psi(best.x - prior.centre, prior.model(alpha)))
        values, axes = np.linalg.eigh(root[:, None] * hessian * root)
        self.log_evidence = -best.fun - np.log1p(values / alpha).sum() / 2
        self.good = np.sum(axes[prior.governed] ** 2 * values / (alpha + values))
        self.excess = -2 * alpha * prior.entropy(best.x, alpha)[prior.governed].sum() - self.good


def problem(hidden_nodes):
    rng = np.random.default_rng(2)
    rows = draw_rows(rng)
    likelihood = Likelihood(rows, hidden_nodes=hidden_nodes, classes=3, comm=SERIAL)
    return rows, likelihood, make_prior(likelihood.shapes, guided=False, rng=rng), rng


# With hidden nodes the curvature leaves out the terms in the residuals.
@pytest.mark.parametrize(
    ("hidden_nodes", "alpha", "slack"), [(0, 1, 0.01), (0, 30, 0.01), (1, 3, 1)]
)
def test_maximum_and_evidence_match_the_exact_hessian(hidden_nodes, alpha, slack):
    _, likelihood, prior, rng = problem(hidden_nodes)
    start = prior.centre
    for _ in range(3):
        start, point = maximise(
            likelihood, prior, alpha, start, likelihood.at(start), tolerance=1e-10
        )
    exact = Exact(likelihood, prior, alpha, start)
    np.testing.assert_allclose(start, exact.weights, rtol=5e-3, atol=2e-3)
    found = measure_evidence(likelihood, prior, alpha, start, point, probes=100, rng=rng)
    assert found.log_evidence_error < 0.3 + slack / 2
    assert abs(found.log_evidence - exact.log_evidence) < 2.5 * found.log_evidence_error + slack
    assert found.good_weights == pytest.approx(exact.good, rel=0.05, abs=slack)


def test_classic_stop_matches_the_exact_hessian():
    rows, likelihood, prior, rng = problem(0)
    training = Training(rows, draw_rows(rng), Options(classes=3, stop="evidence"))
    root = brentq(lambda a: Exact(likelihood, prior, a, prior.centre).excess, 0.1, 10, rtol=0.01)
    assert training.trajectory.stop_alpha == pytest.approx(root, rel=0.3)
