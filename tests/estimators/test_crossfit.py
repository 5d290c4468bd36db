from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fnlhpc.estimators.crossfit import make_folds
from fnlhpc.estimators.data import Options
from fnlhpc.estimators.training import train
from fnlhpc.wavelets.moments import concatenate


def with_copies(simulations):
    """Each pair twice, as if rotating it had changed nothing."""
    pairs = concatenate([simulations.pairs] * 2)
    return replace(simulations, pairs=pairs, pair_parents=np.tile(simulations.pair_parents, 2))


def test_each_sky_is_unseen_once_and_parents_stay_together(toy):
    folds = make_folds(with_copies(toy.simulations(103, 21)), Options())
    unseen = [set(fold.unseen.noise[:, 0]) for fold in folds]
    assert sum(map(len, unseen)) == len(set.union(*unseen)) == 124
    for fold, own in zip(folds, unseen, strict=True):
        assert not own & set(fold.seen.noise[:, 0])


def test_errors_count_a_parent_once(toy):
    simulations = toy.simulations(100, 20)
    once, twice = (
        train("wls", s, toy.prior, Options(), bound=toy.sigma)
        for s in (simulations, with_copies(simulations))
    )
    assert twice.raw_slope.error == pytest.approx(once.raw_slope.error, rel=0.05)


@pytest.mark.parametrize("method", ["nn", "wls"])
def test_a_fit_does_not_depend_on_its_unseen_skies(toy, method):
    simulations, options = toy.simulations(100, 20), Options(fnl_range=70.0)
    changed = toy.simulations(100, 20)
    changed.gaussian.cubic[::5] *= 1.5
    changed.pairs.cubic[::5] *= 1.5
    before, after = (train(method, s, None, options, bound=20.0) for s in (simulations, changed))
    assert_array_equal(before.fits[0].weights, after.fits[0].weights)
    assert not np.allclose(before.fits[1].weights, after.fits[1].weights)


def test_gaussian_estimates_keep_the_order_of_the_simulations(toy):
    simulations = toy.simulations(103, 21)
    estimator = train("wls", simulations, None, Options(), bound=toy.sigma)
    noise = simulations.gaussian.cubic[:, 0]
    noise = noise - simulations.gaussian.noise_sums[:, 0] @ toy.layout.linear_term.T
    noise /= toy.layout.model_sigma[toy.layout.triples].prod(axis=1)
    expected = [sky @ estimator.fits[index % 5].weights[:, 0] for index, sky in enumerate(noise)]
    assert_allclose(estimator.summary.gaussian_raw.estimates, expected)
