from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fnlhpc.errors import InputError
from fnlhpc.estimators.data import Options
from fnlhpc.estimators.estimate import Widening, estimate
from fnlhpc.estimators.training import train

GAUSSIAN, PAIRS, FRESH = 600, 200, 1500


@pytest.fixture(scope="module")
def bent(make_toy):
    """The response is 8% short of linear at 10σ, and turns over at 20σ."""
    return make_toy(3, bend=-2e-6)


@pytest.fixture(scope="module", params=["nn", "wls"])
def trained(request, bent):
    simulations = bent.simulations(GAUSSIAN, PAIRS)
    estimator = train(request.param, simulations, bent.prior, Options(), bound=bent.sigma)
    return estimator, Widening(estimator, simulations, bent.prior)


@pytest.fixture(scope="module", params=["nn", "wls"])
def widening(request, make_toy):
    """The response is 2% short of linear at 10σ."""
    toy = make_toy(3, bend=-5e-7)
    simulations = toy.simulations(GAUSSIAN, PAIRS)
    estimator = train(request.param, simulations, toy.prior, Options(), bound=toy.sigma)
    return toy, Widening(estimator, simulations, toy.prior)


@pytest.mark.parametrize("sigmas", [0, 1, -1, 3, -3, 10, -10])
def test_estimates_are_unbiased_and_intervals_cover(widening, sigmas):
    toy, estimator = widening
    truth = sigmas * toy.sigma
    found = estimator.estimate(toy.pairs(FRESH, np.random.default_rng(7)), fnl=truth)
    assert not found.near_edge.any()
    assert abs(found.fnl.mean() - truth) < 0.1 * toy.sigma + 0.03 * abs(truth)
    assert np.median(found.sigma_at_fnl) == pytest.approx(found.fnl.std(), rel=0.12)
    # An error in the calibrated scatter moves the coverage by 2 z φ(z) times as much.
    scatter_error = (2 * (PAIRS if abs(sigmas) > 3 else GAUSSIAN + PAIRS)) ** -0.5
    for interval, level, gain in [(found.interval68, 0.6827, 0.48), (found.interval95, 0.95, 0.23)]:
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
    skewed(simulations.pairs)
    estimator = train("wls", simulations, toy.prior, Options(), bound=toy.sigma)
    truth = 20 * toy.sigma
    found = estimate(estimator, skewed(toy.pairs(FRESH, rng)), toy.layout, fnl=truth)
    for interval, level in [(found.interval68, 0.6827), (found.interval95, 0.95)]:
        tails = [np.mean(truth < interval[:, 0]), np.mean(truth > interval[:, 1])]
        tail = (1 - level) / 2
        assert_allclose(tails, tail, atol=2.5 * np.sqrt(tail * (1 - tail) * (1 / FRESH + 1 / 1000)))


def test_an_unknown_method_is_refused(toy):
    with pytest.raises(InputError, match="'NN'"):
        train("NN", toy.simulations(100, 20), toy.prior, Options(), bound=toy.sigma)


def noiseless(toy):
    sky = toy.pairs(1, np.random.default_rng(8))
    cubic = np.array([[0 * toy.mean, toy.mean, 0 * toy.mean, toy.bend * toy.mean]])
    return replace(sky, cubic=cubic, noise_sums=0 * sky.noise_sums)


def test_a_bent_response_is_inverted(bent, trained):
    estimator, widening = trained
    found = widening.estimate(noiseless(bent), fnl=160.0)
    assert abs(found.fnl[0] - 160) < 2.5 * found.fnl_error[0]
    assert found.sigma[0] == estimator.sigma.value < found.sigma_at_fnl[0]
    plain = estimate(estimator, noiseless(bent), bent.layout, fnl=160.0)
    assert plain.near_edge[0] == (estimator.method == "nn")


@pytest.mark.parametrize("fnl", [380.0, 1e5, np.nan])
def test_a_sky_beyond_the_monotonic_range_is_refused(bent, trained, fnl):
    with pytest.raises(InputError, match="cannot be measured"):
        trained[1].estimate(noiseless(bent), fnl=fnl)


def test_a_sky_does_not_depend_on_its_company(bent, trained):
    skies, fnl = bent.pairs(3, np.random.default_rng(9)), np.array([0.0, 70.0, -130.0])
    together = trained[1].estimate(skies, fnl=fnl).fnl
    alone = [trained[1].estimate(skies[i : i + 1], fnl=fnl[i]).fnl[0] for i in range(3)]
    assert_allclose(together, alone)


def test_an_offset_removes_a_contaminant(bent, trained):
    clean, offset = bent.gaussian(5, np.random.default_rng(10)), 15 * bent.mean
    dirty = replace(clean, cubic=clean.cubic + offset)
    expected = estimate(trained[0], clean, bent.layout).fnl
    assert_allclose(estimate(trained[0], dirty, bent.layout).fnl, expected + 15, atol=1)
    assert_allclose(estimate(trained[0], dirty, bent.layout, offset=offset).fnl, expected)
    assert_array_equal(dirty.cubic, clean.cubic + offset)
