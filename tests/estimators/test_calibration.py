from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fnlhpc.errors import InputError
from fnlhpc.estimators.estimator import EDGE

GAUSSIAN, PAIRS, FRESH = 600, 200, 1500
both_methods = pytest.mark.parametrize("method", ["nn", "wls"])


@pytest.fixture(scope="module")
def bent(make_toy):
    """The response is 8% short of linear at 10σ, and turns over at 20σ."""
    return make_toy(3, bend=-2e-6)


@pytest.fixture(scope="module")
def trained(bent):
    estimator = bent.untrained(bent.simulations(GAUSSIAN, PAIRS))
    estimator.train()
    return estimator


@pytest.fixture(scope="module")
def slightly_bent(make_toy):
    """The response is 2% short of linear at 10σ."""
    toy = make_toy(3, bend=-5e-7)
    estimator = toy.untrained(toy.simulations(GAUSSIAN, PAIRS))
    estimator.train()
    return toy, estimator


@both_methods
@pytest.mark.parametrize("sigmas", [0, 1, -1, 3, -3, 10, -10])
def test_estimates_are_unbiased_and_intervals_cover(slightly_bent, method, sigmas):
    toy, estimator = slightly_bent
    truth = sigmas * toy.sigma
    found = estimator.estimate(toy.pairs(FRESH, np.random.default_rng(7)), method, fnl=truth)
    assert (np.abs(found["fnl"]) <= EDGE * found["fnl_range"]).all()
    assert abs(found["fnl"].mean() - truth) < 0.1 * toy.sigma + 0.03 * abs(truth)
    assert np.median(found["sigma_at_fnl"]) == pytest.approx(found["fnl"].std(), rel=0.12)
    # An error in the calibrated scatter moves the coverage by 2 z φ(z) times as much.
    scatter_error = (2 * (PAIRS if abs(sigmas) > 3 else GAUSSIAN + PAIRS)) ** -0.5
    for interval, level, gain in [
        (found["interval68"], 0.6827, 0.48),
        (found["interval95"], 0.95, 0.23),
    ]:
        covered = np.mean((interval[:, 0] < truth) & (truth < interval[:, 1]))
        error = np.hypot(np.sqrt(level * (1 - level) / FRESH), gain * scatter_error)
        assert abs(covered - level) < 2.5 * error


def test_intervals_cover_where_the_response_is_far_from_gaussian(make_toy):
    """As on a small patch: Gaussian edges would cover 86% at 68%, and leave 95% ends open."""
    toy, rng = make_toy(3), np.random.default_rng(11)

    def skewed(pairs):
        pairs.cubic[:, 1] = rng.exponential(size=(len(pairs), 1)) * toy.mean
        return pairs

    simulations = toy.simulations(GAUSSIAN, 1000)
    skewed(simulations["pair"])
    estimator, method = toy.trained("wls", simulations)
    truth = 20 * toy.sigma
    found = method(estimator.inputs(skewed(toy.pairs(FRESH, rng)), truth))
    for interval, level in [(found["interval68"], 0.6827), (found["interval95"], 0.95)]:
        tails = [np.mean(truth < interval[:, 0]), np.mean(truth > interval[:, 1])]
        tail = (1 - level) / 2
        assert_allclose(tails, tail, atol=2.5 * np.sqrt(tail * (1 - tail) * (1 / FRESH + 1 / 1000)))


def test_an_unknown_method_is_refused(bent, trained):
    with pytest.raises(InputError, match="'NN'"):
        trained.estimate(noiseless(bent), "NN")


def noiseless(toy):
    sky = toy.pairs(1, np.random.default_rng(8))
    cubic = np.array([[0 * toy.mean, toy.mean, 0 * toy.mean, toy.bend * toy.mean]])
    return replace(sky, arrays=sky.arrays | {"cubic": cubic, "noise_sums": 0 * sky.noise_sums})


@both_methods
def test_a_bent_response_is_inverted(bent, trained, method):
    found = trained.estimate(noiseless(bent), method, fnl=160.0)
    assert abs(found["fnl"][0] - 160) < 2.5 * found["fnl_error"][0]
    assert trained.methods[method].calibration.sigma.value < found["sigma_at_fnl"][0]
    plain = trained.methods[method](trained.inputs(noiseless(bent), 160.0))
    assert plain["is_saturated"][0] == (method == "nn")


@both_methods
@pytest.mark.parametrize("fnl", [380.0, 1e5, np.nan])
def test_a_sky_beyond_the_monotonic_range_is_refused(bent, trained, method, fnl):
    with pytest.raises(InputError, match="cannot be measured"):
        trained.estimate(noiseless(bent), method, fnl=fnl)


@both_methods
def test_a_sky_does_not_depend_on_its_company(bent, trained, method):
    skies, fnl = bent.pairs(3, np.random.default_rng(9)), np.array([0.0, 70.0, -130.0])
    together = trained.estimate(skies, method, fnl=fnl)["fnl"]
    alone = [trained.estimate(skies[i : i + 1], method, fnl=fnl[i])["fnl"][0] for i in range(3)]
    assert_allclose(together, alone)


@both_methods
def test_a_contaminant_shifts_the_estimate_until_it_is_subtracted(bent, trained, method):
    def estimate(skies):
        return trained.methods[method](trained.inputs(skies))["fnl"]

    clean, offset = bent.gaussian(5, np.random.default_rng(10)), 15 * bent.mean
    dirty = replace(clean, arrays=clean.arrays | {"cubic": clean.cubic + offset})
    assert_allclose(estimate(dirty), estimate(clean) + 15, atol=1)
    assert trained.shift(offset, method) == pytest.approx(15, abs=1)
    assert_allclose(estimate(dirty.less({"cubic": offset})), estimate(clean))
    assert_array_equal(dirty.cubic, clean.cubic + offset)
