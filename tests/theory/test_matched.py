from dataclasses import replace

import numpy as np
import pytest

from fnlhpc.errors import InputError
from fnlhpc.theory.cubic import all_triples
from fnlhpc.theory.matched import matched_filters
from fnlhpc.theory.shapes import local
from fnlhpc.theory.whitening import whitening
from tests.oracles import triangles as oracle

# σ over the bound that an independent design reached with 3, 4 and 6 filters.
TO_MATCH = {"stand_in": {3: 1.102, 4: 1.036, 6: 1.000}, "noiseless": {3: 1.131, 4: 1.025, 6: 1.000}}


def matched_windows(shape, observation, count=None, lmin=2):
    """Return the filters as they apply to the observed map."""
    filters = matched_filters([observation.whitened(shape, lmin)], count)
    return np.einsum("nfl,lfg->ngl", filters, whitening(observation.spectra, lmin=lmin))


def map_covariance(windows, spectra):
    modes = (2 * np.arange(len(spectra)) + 1) / (4 * np.pi)
    return np.einsum("mfl,lfg,ngl->mn", windows * modes, spectra, windows)


@pytest.mark.parametrize("name", TO_MATCH)
def test_few_filters_come_as_near_the_bound_as_an_independent_design(request, wmap7, name):
    observation, b = request.getfixturevalue(name), wmap7.shapes["local"]
    bound = observation.bound(b)
    for n, ratio in TO_MATCH[name].items():
        windows = matched_windows(b, observation, n)
        assert 1 - 1e-6 < observation.sigma(b, windows) / bound < ratio + 0.003


def test_default_is_the_fewest_filters_that_reach_the_bound(wmap7, noiseless):
    b = wmap7.shapes["local"]
    windows = matched_windows(b, noiseless)
    enough, fewer = (
        noiseless.sigma(b, w) for w in (windows, matched_windows(b, noiseless, len(windows) - 1))
    )
    assert enough <= noiseless.bound(b) / 0.995 < fewer


def test_maps_are_uncorrelated_with_unit_variance_and_start_at_lmin(small, blurred):
    windows = matched_windows(small.shapes["local"], blurred, 4, lmin=5)
    np.testing.assert_allclose(map_covariance(windows, blurred.spectra), np.eye(4), atol=1e-9)
    assert not windows[..., :5].any()


def test_windows_do_not_depend_on_the_order_or_signs_of_the_nodes(small, blurred):
    shape = small.shapes["local"]
    mirrored = replace(shape, weights=shape.weights[::-1], factors=-shape.factors[::-1])
    first, second = (matched_windows(b, blurred, 4) for b in (shape, mirrored))
    np.testing.assert_allclose(first, second, atol=1e-8 * np.abs(first).max())


def test_a_noiseless_beam_that_underflows_gives_float32_windows(wmap7, observe):
    observation = observe(wmap7.cl_lensed, 1024, fwhm_arcmin=400)
    assert observation.beam[0, -1] == 0
    with np.errstate(divide="raise", invalid="raise", over="raise"):
        windows = matched_windows(wmap7.shapes["local"], observation).astype(np.float32)
    variances = np.diag(map_covariance(windows, observation.spectra))
    np.testing.assert_allclose(variances, 1, rtol=1e-5)
    assert not windows[:, observation.beam < 1e-6].any()


def test_filters_of_two_correlated_fields_reach_the_bound_of_both(two_fields):
    rng = np.random.default_rng(0)
    shape = local(np.array([1.0, 0.7]), *rng.normal(size=(2, 2, 2, 33)))
    windows, triples = matched_windows(shape, two_fields, 4), all_triples(4)
    np.testing.assert_allclose(map_covariance(windows, two_fields.spectra), np.eye(4), atol=1e-9)
    mean = oracle.moment_mean(shape, windows * two_fields.beam, triples)
    covariance = oracle.moment_covariance(windows, triples, two_fields.spectra)
    values = oracle.bispectrum(shape)
    information = oracle.fisher_terms(values, values, **vars(two_fields), lmin=2).sum()
    assert mean @ np.linalg.solve(covariance, mean) == pytest.approx(information, rel=1e-8)
    assert len(matched_windows(shape, two_fields)) == 4  # each of the four factors is needed


def test_more_filters_than_multipoles_are_refused(small, blurred):
    with pytest.raises(InputError, match=r"matched_filters is 5.* only 3 "):
        matched_windows(small.shapes["local"], blurred, 5, lmin=30)
