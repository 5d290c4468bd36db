import numpy as np

from fnlhpc.estimators.architecture import learning_curve, scan
from fnlhpc.estimators.data import Options


def test_the_scan_finds_that_a_linear_problem_needs_no_hidden_nodes(toy):
    shapes = {"hidden_nodes": [0, 4], "classes": [3, 9]}
    lines = scan(toy.simulations(200, 40), toy.prior, Options(), bound=toy.sigma, **shapes)
    assert [(line.hidden_nodes, line.classes) for line in lines] == [(0, 3), (0, 9), (4, 3), (4, 9)]
    coarse, linear, _, hidden = lines
    assert coarse.held_out_rate > linear.held_out_rate > 1 / 9
    assert min(line.log_evidence.value for line in lines) > 0
    assert abs(hidden.sigma.value - linear.sigma.value) < linear.sigma.error / 2


def test_more_rows_bring_the_error_bar_down_to_the_optimum(make_toy):
    toy = make_toy(6)
    simulations = toy.simulations(100, 800, test_sets=(1000, 200))
    points = learning_curve(simulations, None, Options(), bound=toy.sigma)
    assert [point.rows for point in points] == [900, 1800, 3600, 7200, 14400]
    sigma = np.array([point.sigma.value for point in points])
    assert sigma[0] > 1.1 * sigma[-1]
    assert sigma[-1] < 1.05 * toy.sigma + 2.5 * points[-1].sigma.error
