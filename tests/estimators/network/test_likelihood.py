import numpy as np
import pytest
from numpy.testing import assert_allclose

from fnlhpc.communicator import SERIAL
from fnlhpc.estimators.network.likelihood import Likelihood, unflatten
from fnlhpc.estimators.network.rows import Rows

STEP = 1e-5


def problem(hidden_nodes, monkeypatch):
    monkeypatch.setattr("fnlhpc.estimators.network.likelihood.BLOCK_BYTES", 2048)
    rng = np.random.default_rng(1)
    rows = Rows(rng.standard_normal((60, 4)), rng.uniform(-1, 1, 60), samples=15)
    likelihood = Likelihood(rows, hidden_nodes=hidden_nodes, classes=3, comm=SERIAL)
    weights, vector = rng.standard_normal((2, sum(a * b for a, b in likelihood.shapes)))
    return rows, likelihood, weights, vector


def log_p(rows, shapes, weights):
    """Eqs. 2 to 4, written out."""
    values = rows.inputs
    for number, layer in enumerate(unflatten(weights, shapes)):
        values = (np.tanh(values) if number else values) @ layer[:, :-1].T + layer[:, -1]
    return values - np.log(np.exp(values).sum(axis=1, keepdims=True))


def jacobian(function, weights):
    steps = STEP * np.eye(len(weights))
    return np.array([function(weights + s) - function(weights - s) for s in steps]) / (2 * STEP)


@pytest.mark.parametrize("hidden_nodes", [0, 3])
def test_value_and_gradient(hidden_nodes, monkeypatch):
    rows, likelihood, weights, _ = problem(hidden_nodes, monkeypatch)

    def value(weights):
        return 15 * log_p(rows, likelihood.shapes, weights)[np.arange(60), rows.labels(3)].mean()

    point = likelihood.at(weights)
    assert_allclose(point.value, value(weights))
    assert_allclose(point.gradient, jacobian(value, weights), atol=1e-7)


def test_linear_curvature_is_the_hessian(monkeypatch):
    _, likelihood, weights, vector = problem(0, monkeypatch)
    hessian = jacobian(lambda weights: likelihood.at(weights).gradient, weights)
    product = likelihood.curvature(likelihood.at(weights), vector)
    assert_allclose(product, -hessian @ vector, atol=1e-7)


def test_hidden_curvature_is_the_fisher_information(monkeypatch):
    rows, likelihood, weights, vector = problem(3, monkeypatch)
    scores = jacobian(lambda weights: log_p(rows, likelihood.shapes, weights), weights)
    p = np.exp(log_p(rows, likelihood.shapes, weights))
    fisher = np.einsum("irk,rk,jrk->ij", scores, p, scores) * 15 / 60
    product = likelihood.curvature(likelihood.at(weights), vector)
    assert_allclose(product, fisher @ vector, atol=1e-7)
