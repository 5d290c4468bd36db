from dataclasses import replace

import numpy as np
import pytest

from fnlhpc.errors import InputError
from fnlhpc.theory.bispectrum import local
from fnlhpc.theory.cubic import expected_sigma
from fnlhpc.theory.fisher import fisher_sigma
from fnlhpc.theory.matched import matched_windows

# σ over the bound that an independent design reached with 3, 4 and 6 filters.
TO_MATCH = {"stand_in": {3: 1.102, 4: 1.036, 6: 1.000}, "noiseless": {3: 1.131, 4: 1.025, 6: 1.000}}


def map_covariance(windows, observed_cl):
    return windows * (2 * np.arange(observed_cl.size) + 1) * observed_cl @ windows.T / (4 * np.pi)


@pytest.mark.parametrize("name", TO_MATCH)
def test_few_filters_come_as_near_the_bound_as_an_independent_design(request, wmap7, name):
    observation, b = request.getfixturevalue(name), local(wmap7)
    bound = fisher_sigma(b, **observation, lmin=2)
    for n, ratio in TO_MATCH[name].items():
        windows = matched_windows(wmap7, **observation, lmin=2, n_filters=n)
        assert 1 - 1e-6 < expected_sigma(b, windows, **observation) / bound < ratio + 0.003


def test_default_is_the_fewest_filters_that_reach_the_bound(wmap7, noiseless):
    b, windows = local(wmap7), matched_windows(wmap7, **noiseless, lmin=2)
    enough, fewer = (expected_sigma(b, w, **noiseless) for w in (windows, windows[:-1]))
    assert enough <= fisher_sigma(b, **noiseless, lmin=2) / 0.995 < fewer


def test_maps_are_uncorrelated_with_unit_variance_and_start_at_lmin(small, blurred):
    windows = matched_windows(small, **blurred, lmin=5, n_filters=4)
    np.testing.assert_allclose(
        map_covariance(windows, blurred["observed_cl"]), np.eye(4), atol=1e-9
    )
    assert not windows[:, :5].any()


def test_windows_do_not_depend_on_the_order_or_signs_of_the_nodes(small, blurred):
    mirrored = replace(
        small,
        node_weights=small.node_weights[::-1],
        alpha=-small.alpha[::-1],
        beta=-small.beta[::-1],
    )
    first, second = (matched_windows(t, **blurred, lmin=2, n_filters=4) for t in (small, mirrored))
    np.testing.assert_allclose(first, second, atol=1e-8 * np.abs(first).max())


def test_a_noiseless_beam_that_underflows_gives_float32_windows(wmap7, observe):
    observation = observe(wmap7.cl_lensed, 1024, fwhm_arcmin=400)
    assert observation["beam"][-1] == 0
    with np.errstate(divide="raise", invalid="raise", over="raise"):
        windows = matched_windows(wmap7, **observation, lmin=2).astype(np.float32)
    variances = np.diag(map_covariance(windows, observation["observed_cl"]))
    np.testing.assert_allclose(variances, 1, rtol=1e-5)
    assert not windows[:, observation["beam"] < 1e-6].any()


def test_a_beam_with_no_signal_is_refused(small):
    with pytest.raises(InputError, match="beam is zero"):
        matched_windows(small, beam=np.zeros(33), observed_cl=np.zeros(33), lmin=2, n_filters=3)


def test_more_filters_than_multipoles_are_refused(small, blurred):
    with pytest.raises(InputError, match=r"matched_filters is 5.* only 3 "):
        matched_windows(small, **blurred, lmin=30, n_filters=5)
