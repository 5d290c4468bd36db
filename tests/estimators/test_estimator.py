import io

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from fnlhpc.errors import InputError
from fnlhpc.store.hdf5 import encode, read_tree
from fnlhpc.store.schema import Models, models_tree, to_models

both_methods = pytest.mark.parametrize("method", ["nn", "wls"])


def loss_of_accuracy(toy, estimator, method):
    """The fractional excess of σ over the optimal estimator's, on the same fresh skies.

    That ratio is blind to the estimate's scale and sign, so those are checked here too.
    """
    fresh = toy.pairs(4000, np.random.default_rng(5))
    below, at, above = (method(estimator.inputs(fresh, f))["fnl"] for f in (-5, 0, 5))
    weights = np.linalg.pinv(toy.bank.covariance, hermitian=True, rtol=1e-10) @ toy.mean
    noise = fresh.cubic[:, 0] - fresh.noise_sums[:, 0] @ toy.bank.linear_term.T
    optimum = np.std(noise @ weights) / np.mean(fresh.cubic[:, 1] @ weights)
    response = np.mean((above - below) / 10)
    slope, sigma = method.calibration.raw_slope, method.calibration.sigma
    assert abs(response - 1) < 2.5 * slope.error / slope.value < 0.1
    assert abs(sigma.value - at.std()) < 2.5 * np.hypot(sigma.error, at.std() / np.sqrt(8000))
    return at.std() / response / optimum - 1


@both_methods
def test_right_theory_is_kept(make_toy, method):
    toy = make_toy(6)
    estimator, trained = toy.trained(method, toy.simulations(300, 50))
    assert loss_of_accuracy(toy, estimator, trained) < 0.015
    sigma, linear = trained.calibration.sigma, estimator.least_squares().calibration.sigma
    assert 0.03 < sigma.error / sigma.value < 0.06
    assert sigma.value == pytest.approx(linear.value, rel=0.01)


def test_the_error_bar_and_its_own_error_are_honest(toy):
    runs = [toy.simulations(300, 50, realisation=index) for index in range(100)]
    found = [toy.untrained(run).least_squares().calibration.sigma for run in runs]
    pulls = np.array([(sigma.value - toy.sigma) / sigma.error for sigma in found])
    assert abs(pulls.mean()) < 2.5 / np.sqrt(100)
    assert abs(pulls.std() - 1) < 2.5 / np.sqrt(200)


@both_methods
def test_wrong_theory_is_corrected(toy, method):
    """Without the linear term, theory's own weights are 3 to 4 times worse than the optimum."""
    trained = toy.trained(method, toy.simulations(1000, 100), linear_term=False)
    total = toy.bank.covariance + toy.bank.linear_term @ toy.bank.linear_term.T
    best = (toy.mean @ np.linalg.solve(total, toy.mean)) ** -0.5
    assert (1 + loss_of_accuracy(toy, *trained)) * toy.sigma < 1.06 * best


@both_methods
@pytest.mark.parametrize("normalisation", ["model", "own"])
def test_degenerate_statistics_need_no_theory(make_toy, method, normalisation):
    toy = make_toy(8, rank=36)
    options = {"guided": False, "bound": toy.sigma / 1.6, "normalisation": normalisation}
    estimator, trained = toy.trained(method, toy.simulations(300, 50), **options)
    assert loss_of_accuracy(toy, estimator, trained) < 0.15
    if method == "nn":
        assert trained.fnl_range > 3 * toy.sigma


def test_the_published_protocol_trains_once_on_nine_tenths_of_the_pairs(toy):
    simulations = toy.simulations(100, 500, test_sets=(1000, 200))
    options = {"guided": False, "fnl_range": 70.0, "normalisation": "own"}
    estimator, network = toy.trained("nn", simulations, **options)
    assert len(network.fits) == 1
    assert network.trajectory.train_rows == 9000
    assert loss_of_accuracy(toy, estimator, network) < 0.06
    calibration = network.calibration
    assert 0.85 < calibration.raw_slope.value < 1
    direct = network(estimator.inputs(simulations["test_gaussian"]))
    assert_allclose(calibration.gaussian[1], direct["fnl"])
    gaussian = calibration.summary()["gaussian"]
    upper, error = gaussian["percentile_97_5"], gaussian["percentile_97_5_error"]
    assert abs(upper - 1.96 * calibration.sigma.value) < 2.5 * error
    truth = np.linspace(-70, 70, 13)
    raw, score = estimator.held_out(network.fits).read(truth)
    assert raw[:, -1].mean() < 0.85 * 70
    assert_allclose(calibration.read(score)["fnl"].mean(axis=(0, 2)), truth, atol=0.05 * toy.sigma)


@pytest.mark.parametrize(("guided", "hidden_nodes"), [(True, 0), (False, 0), (False, 2)])
def test_the_number_of_ranks_does_not_matter(toy, on_ranks, guided, hidden_nodes):
    simulations = toy.simulations(100, 20)
    fresh = toy.gaussian(100, np.random.default_rng(6))

    def estimates(comm):
        options = {"guided": guided, "hidden_nodes": hidden_nodes}
        estimator, network = toy.trained("nn", simulations, comm=comm, **options)
        return network(estimator.inputs(fresh))["fnl"]

    (serial,) = on_ranks(1, estimates)
    # Five ranks leave one with none of the four pairs that choose the stop.
    for size in (2, 5) if guided else (3,):
        for result in on_ranks(size, estimates):
            assert_allclose(result, serial, atol=0.02 * toy.sigma)


def test_both_methods_survive_the_store(toy):
    estimator = toy.untrained(toy.simulations(100, 20))
    models = Models("", {"local": {"toy": estimator.train()}}, None, {}, {})
    header = {"setup_id": "toy", "fields": ["T"], "shapes": ["local"], "powers": [[0]]}
    with h5py.File(io.BytesIO(encode(header | models_tree(models)))) as file:
        loaded = to_models(read_tree(file)).methods["local"]["toy"]
    inputs = estimator.inputs(estimator.simulations["gaussian"])
    for method in ("nn", "wls"):
        assert_equal(loaded[method](inputs), estimator.methods[method](inputs))


def test_statistics_with_no_response_are_refused(toy):
    simulations = toy.simulations(100, 20)
    simulations["pair"].cubic[:, 1] = simulations["gaussian"].cubic[:20, 0] / 100
    with pytest.raises(InputError, match="no clear response"):
        toy.untrained(simulations).least_squares()
    assert toy.untrained(simulations).train() == {}


@both_methods
@pytest.mark.parametrize("guided", [True, False])
def test_a_single_statistic_is_enough(make_toy, method, guided):
    toy = make_toy(1)
    trained = toy.trained(method, toy.simulations(600, 50), guided=guided)
    assert abs(loss_of_accuracy(toy, *trained)) < 0.005
