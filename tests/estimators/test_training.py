import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fnlhpc.errors import InputError
from fnlhpc.estimators.data import Options
from fnlhpc.estimators.estimate import estimate
from fnlhpc.estimators.training import Estimator, check_enough, train
from fnlhpc.store.tree import load_tree, save_tree

both_methods = pytest.mark.parametrize("method", ["nn", "wls"])


def loss_of_accuracy(toy, estimator):
    """The fractional excess of σ over the optimal estimator's, on the same fresh skies.

    That ratio is blind to the estimate's scale and sign, so those are checked here too.
    """
    fresh = toy.pairs(4000, np.random.default_rng(5))
    below, at, above = (estimate(estimator, fresh, toy.layout, fnl=f).fnl for f in (-5, 0, 5))
    weights = np.linalg.pinv(toy.prior.covariance, hermitian=True, rtol=1e-10) @ toy.mean
    noise = fresh.cubic[:, 0] - fresh.noise_sums[:, 0] @ toy.layout.linear_term.T
    optimum = np.std(noise @ weights) / np.mean(fresh.cubic[:, 1] @ weights)
    response, slope, sigma = np.mean((above - below) / 10), estimator.raw_slope, estimator.sigma
    assert abs(response - 1) < 2.5 * slope.error / slope.value < 0.1
    assert abs(sigma.value - at.std()) < 2.5 * np.hypot(sigma.error, at.std() / np.sqrt(8000))
    return at.std() / response / optimum - 1


@both_methods
def test_right_theory_is_kept(make_toy, method):
    toy = make_toy(6)
    estimator = train(method, toy.simulations(300, 50), toy.prior, Options(), bound=toy.sigma)
    assert loss_of_accuracy(toy, estimator) < 0.015
    assert 0.03 < estimator.sigma.error / estimator.sigma.value < 0.06
    linear = train("wls", toy.simulations(300, 50), toy.prior, Options(), bound=toy.sigma)
    assert estimator.sigma.value == pytest.approx(linear.sigma.value, rel=0.01)


def test_the_error_bar_and_its_own_error_are_honest(toy):
    runs = [toy.simulations(300, 50, realisation=index) for index in range(100)]
    found = [train("wls", run, toy.prior, Options(), bound=toy.sigma).sigma for run in runs]
    pulls = np.array([(sigma.value - toy.sigma) / sigma.error for sigma in found])
    assert abs(pulls.mean()) < 2.5 / np.sqrt(100)
    assert abs(pulls.std() - 1) < 2.5 / np.sqrt(200)


@both_methods
def test_wrong_theory_is_corrected(toy, method):
    """Without the linear term, theory's own weights are 3 to 4 times worse than the optimum."""
    options = Options(linear_term=False)
    estimator = train(method, toy.simulations(1000, 100), toy.prior, options, bound=toy.sigma)
    total = toy.prior.covariance + toy.layout.linear_term @ toy.layout.linear_term.T
    best = (toy.mean @ np.linalg.solve(total, toy.mean)) ** -0.5
    assert (1 + loss_of_accuracy(toy, estimator)) * toy.sigma < 1.06 * best


@both_methods
@pytest.mark.parametrize("normalisation", ["model", "own"])
def test_degenerate_statistics_need_no_theory(make_toy, method, normalisation):
    toy = make_toy(8, rank=36)
    options = Options(normalisation=normalisation)
    estimator = train(method, toy.simulations(300, 50), None, options, bound=toy.sigma / 1.6)
    assert loss_of_accuracy(toy, estimator) < 0.15
    if method == "nn":
        assert estimator.fnl_range > 3 * toy.sigma


def test_the_published_protocol_trains_once_on_nine_tenths_of_the_pairs(toy):
    simulations = toy.simulations(100, 500, test_sets=(1000, 200))
    options = Options(fnl_range=70.0, normalisation="own")
    estimator = train("nn", simulations, None, options, bound=toy.sigma)
    assert len(estimator.fits) == 1
    assert estimator.trajectory.train_rows == 9000
    assert loss_of_accuracy(toy, estimator) < 0.06
    assert 0.85 < estimator.raw_slope.value < 1
    summary = estimator.summary
    direct = estimate(estimator, simulations.test_gaussian, toy.layout)
    assert_allclose(summary.gaussian.estimates, direct.fnl)
    upper = summary.gaussian.percentile_97_5
    assert abs(upper.value - 1.96 * estimator.sigma.value) < 2.5 * upper.error
    assert summary.response_raw.mean[-1] < 0.85 * 70
    assert_allclose(summary.response.mean, summary.true_fnl, atol=0.05 * toy.sigma)


@pytest.mark.parametrize(("guided", "hidden_nodes"), [(True, 0), (False, 0), (False, 2)])
def test_the_number_of_ranks_does_not_matter(toy, on_ranks, guided, hidden_nodes):
    simulations, prior = toy.simulations(100, 20), toy.prior if guided else None
    fresh = toy.gaussian(100, np.random.default_rng(6))

    def estimates(comm):
        options = Options(hidden_nodes=hidden_nodes)
        estimator = train("nn", simulations, prior, options, bound=toy.sigma, comm=comm)
        return estimate(estimator, fresh, toy.layout).fnl

    (serial,) = on_ranks(1, estimates)
    # Five ranks leave one with none of the four pairs that choose the stop.
    for size in (2, 5) if guided else (3,):
        for result in on_ranks(size, estimates):
            assert_allclose(result, serial, atol=0.02 * toy.sigma)


@both_methods
def test_an_estimator_survives_the_store(toy, method, tmp_path):
    simulations = toy.simulations(100, 20)
    estimator = train(method, simulations, toy.prior, Options(), bound=toy.sigma)
    with h5py.File(tmp_path / "model.h5", "w") as file:
        save_tree(file, estimator)
        loaded = load_tree(file, Estimator)
    before, after = (estimate(e, simulations.gaussian, toy.layout) for e in (estimator, loaded))
    assert_array_equal(before.interval95, after.interval95)


@pytest.mark.parametrize(
    ("has_prior", "counts", "message"),
    [
        (True, {"gaussian": 99, "pairs": 19}, "gaussian to at least 100.* pairs to at least 20"),
        (False, {"gaussian": 300, "pairs": 50}, "gaussian to at least 680"),
        (True, {"gaussian": 300, "pairs": 50, "test_gaussian": 100}, "test_pairs to at least 20"),
    ],
)
def test_too_few_simulations_are_refused_with_the_count(has_prior, counts, message):
    with pytest.raises(InputError, match=message):
        check_enough(680, has_prior, **counts)


def test_training_refuses_too_few_simulations(toy):
    with pytest.raises(InputError, match="pairs to at least 20"):
        train("wls", toy.simulations(100, 10), toy.prior, Options(), bound=toy.sigma)


def test_statistics_with_no_response_are_refused(toy):
    simulations = toy.simulations(100, 20)
    simulations.pairs.cubic[:, 1] = simulations.gaussian.cubic[:20, 0] / 100
    with pytest.raises(InputError, match="no clear response"):
        train("wls", simulations, toy.prior, Options(), bound=toy.sigma)


@both_methods
@pytest.mark.parametrize("guided", [True, False])
def test_a_single_statistic_is_enough(make_toy, method, guided):
    toy = make_toy(1)
    prior = toy.prior if guided else None
    estimator = train(method, toy.simulations(600, 50), prior, Options(), bound=toy.sigma)
    assert abs(loss_of_accuracy(toy, estimator)) < 0.005
