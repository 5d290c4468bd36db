import numpy as np
import pytest
from scipy.special import entr, ndtr

from fnlhpc.estimators.architecture import learning_curve, scan
from fnlhpc.estimators.calibration import Measured


def information(classes, fnl_range, sigma):
    """The mutual information, in nats, of the class and an estimate with a Gaussian error."""
    estimates, step = np.linspace(-3 * fnl_range, 3 * fnl_range, 2001, retstep=True)
    edges = np.linspace(-fnl_range, fnl_range, classes + 1)[:, None]
    joint = np.diff(ndtr((edges - estimates) / sigma), axis=0) * step / (2 * fnl_range)
    return np.log(classes) + entr(joint.sum(axis=0)).sum() - entr(joint).sum()


def test_the_scan_finds_that_a_linear_problem_needs_no_hidden_nodes(toy):
    simulations, fnl_range = toy.simulations(800, 200), 70.0
    lines = list(scan(toy.untrained(simulations, fnl_range=fnl_range), [0, 4], [3, 9]))
    shapes = [(line["hidden_nodes"], line["classes"]) for line in lines]
    assert shapes == [(0, 3), (0, 9), (4, 3), (4, 9)]
    coarse, linear, coarse_hidden, hidden = lines
    assert coarse["held_out_rate"] > linear["held_out_rate"] > 1 / 9
    assert abs(hidden["sigma"]["value"] - linear["sigma"]["value"]) < linear["sigma"]["error"] / 2
    optimum = toy.optimal_sigma(simulations)
    training_skies = 1000 * 4 / 5 * 3 / 4  # one fold is unseen, and a quarter chooses the stop
    for line in lines:
        assert line["sigma"]["value"] == pytest.approx(optimum, rel=0.02)
        # The evidence is what the skies say of their classes, less the price of the weights.
        most = training_skies * information(line["classes"], fnl_range, optimum)
        assert 0.75 * most < line["log_evidence"]["value"] < most
    for pair in [(coarse, coarse_hidden), (linear, hidden)]:
        plain, deep = (Measured(**line["log_evidence"]) for line in pair)
        assert deep.value - plain.value < 2.5 * np.hypot(plain.error, deep.error) < 15


def test_more_rows_bring_the_error_bar_down_to_the_optimum(make_toy):
    toy = make_toy(6)
    simulations = toy.simulations(100, 800, test_sets=(1000, 200))
    points = list(learning_curve(toy.untrained(simulations, guided=False)))
    assert [point["rows"] for point in points] == [900, 1800, 3600, 7200, 14400]
    first, last = (Measured(**points[place]["sigma"]) for place in (0, -1))
    assert first.value > 1.1 * last.value
    assert toy.sigma - 2.5 * last.error < last.value < 1.05 * toy.sigma + 2.5 * last.error
