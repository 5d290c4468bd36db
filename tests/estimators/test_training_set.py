from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fnlhpc.wavelets.statistics import join


def with_copies(simulations):
    """Each pair twice, as if rotating it had changed nothing."""
    pairs = simulations["pair"]
    return simulations | {"pair": replace(join([pairs] * 2), parents=np.tile(pairs.samples, 2))}


def test_each_sky_is_unseen_once_and_parents_stay_together(toy):
    folds = toy.untrained(with_copies(toy.simulations(103, 21))).folds
    unseen = [set(skies.noise[:, 0]) for _, skies in folds]
    assert sum(map(len, unseen)) == len(set.union(*unseen)) == 124
    for (seen, _), own in zip(folds, unseen, strict=True):
        assert not own & set(seen.noise[:, 0])


def test_errors_count_a_parent_once(toy):
    simulations = toy.simulations(100, 20)
    once, twice = (
        toy.untrained(s).least_squares().calibration
        for s in (simulations, with_copies(simulations))
    )
    assert twice.raw_slope.error == pytest.approx(once.raw_slope.error, rel=0.05)


@pytest.mark.parametrize("method", ["nn", "wls"])
def test_a_fit_does_not_depend_on_its_unseen_skies(toy, method):
    simulations, options = toy.simulations(100, 20), {"guided": False, "fnl_range": 70.0}
    changed = toy.simulations(100, 20)
    changed["gaussian"].cubic[::5] *= 1.5
    changed["pair"].cubic[::5] *= 1.5
    before, after = (toy.trained(method, s, **options)[1] for s in (simulations, changed))
    assert_array_equal(before.fits[0].weights, after.fits[0].weights)
    assert not np.allclose(before.fits[1].weights, after.fits[1].weights)


def test_gaussian_estimates_keep_the_order_of_the_simulations(toy):
    simulations = toy.simulations(103, 21)
    method = toy.untrained(simulations, guided=False).least_squares()
    noise = simulations["gaussian"].cubic[:, 0]
    noise = noise - simulations["gaussian"].noise_sums[:, 0] @ toy.bank.linear_term.T
    noise /= toy.bank.sigma[toy.bank.triples].prod(axis=1)
    expected = [sky @ method.fits[index % 5].weights[:, 0] for index, sky in enumerate(noise)]
    assert_allclose(method.calibration.gaussian[0], expected)
