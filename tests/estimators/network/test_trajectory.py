import numpy as np
import pytest

from fnlhpc.estimators.network.likelihood import probabilities
from fnlhpc.estimators.network.rows import Rows
from fnlhpc.estimators.network.trajectory import Training, held_out_stop
from fnlhpc.estimators.options import Options


def exclusive_or(rng):
    inputs = rng.standard_normal((600, 2))
    return Rows(inputs.astype(np.float32), np.sign(inputs.prod(axis=1)) / 2, samples=600)


def test_a_hidden_layer_learns_what_a_linear_network_cannot():
    rng = np.random.default_rng(3)
    train, held_out, fresh = (exclusive_or(rng) for _ in range(3))
    rates, evidence = [], []
    for nodes in (0, 6):
        training = Training(train, held_out, Options(hidden_nodes=nodes, classes=2))
        guesses = probabilities(training.layers(), fresh.inputs).argmax(axis=1)
        rates.append(np.mean(guesses == fresh.labels(2)))
        evidence.append(training.evidence().log_evidence)
    assert rates[0] < 0.65
    assert rates[1] > 0.93
    assert evidence[1] > evidence[0] + 100


def test_training_stops_before_it_overfits():
    rng = np.random.default_rng(4)

    def draw():
        targets = rng.uniform(-1, 1, 200)
        inputs = rng.standard_normal((200, 60)) + np.outer(targets, 4 * np.eye(60)[0])
        return Rows(inputs, targets, samples=200)

    path = Training(draw(), draw(), Options(classes=3)).trajectory
    assert np.all(np.diff(path.log_likelihood) > 0)
    assert np.all(np.diff(path.entropy) < 0)
    assert abs(path.stop - path.held_out_loss.argmin()) < 1
    assert path.held_out_loss[-1] > path.held_out_loss.min()
    assert path.train_rate[-1] > path.held_out_rate[-1]


def test_a_tie_does_not_make_the_stop_jump():
    stops = [held_out_stop(np.array([-9, -1 + nudge, -1.2, -1, -9])) for nudge in (-1e-6, 1e-6)]
    assert stops == pytest.approx([2, 2], abs=1e-4)
