from itertools import permutations

import numpy as np
import pytest

from fnlhpc.files.cache import cached_theory
from fnlhpc.errors import InputError
from fnlhpc.theory.bispectrum import Bispectrum, lensing_isw, local, point_sources
from fnlhpc.theory.cosmology import PRESETS
from fnlhpc.theory.fisher import fisher_product, fisher_sigma, multipole_shares

REFERENCE_SIGMA = {32: 303.6, 64: 138.5, 128: 71.4, 192: 47.4, 256: 34.76, 512: 16.49, 1024: 8.12}


def lensing_shift(theory, **observation):
    b = local(theory)
    overlap = fisher_product(b, lensing_isw(theory), **observation, lmin=2)
    return overlap / fisher_product(b, b, **observation, lmin=2)


@pytest.mark.parametrize("lmax", REFERENCE_SIGMA)
def test_noiseless_bound_matches_independent_values(observe, lmax):
    theory = cached_theory(PRESETS["wmap7"], lmax=lmax, lmax_spectra=3 * lmax // 2 - 1)
    sigma = fisher_sigma(local(theory), **observe(theory.cl_unlensed, lmax), lmin=2)
    assert sigma == pytest.approx(REFERENCE_SIGMA[lmax], rel=0.01)


@pytest.mark.parametrize("cut", [32, 128, 512])
def test_nodes_serve_a_beam_that_ends_well_before_lmax(wmap7, cut):
    beam = (np.arange(1025) <= cut) * 1.0
    sigma = fisher_sigma(
        local(wmap7), beam=beam, observed_cl=wmap7.cl_unlensed[:1025] * beam, lmin=2
    )
    assert sigma == pytest.approx(REFERENCE_SIGMA[cut], rel=0.01)


def test_bound_of_the_wmap7_stand_in(wmap7, stand_in):
    assert fisher_sigma(local(wmap7), **stand_in, lmin=2) == pytest.approx(18.07, rel=0.003)


@pytest.mark.parametrize("lmin", [2, 7])
def test_products_match_sums_over_triangles(small, blurred, triangles, lmin):
    rng = np.random.default_rng(lmin)
    arbitrary = Bispectrum(rng.normal(size=2), rng.normal(size=(2, 3, 33)))
    shapes = [local(small), point_sources(32), arbitrary]
    for first in shapes:
        for second in shapes:
            values = triangles.values(first), triangles.values(second)
            expected = triangles.fisher_terms(*values, **blurred, lmin=lmin).sum()
            product = fisher_product(first, second, **blurred, lmin=lmin)
            assert product == pytest.approx(expected, rel=1e-9, abs=0)


def test_shares_match_sums_over_triangles(small, blurred, triangles):
    values = triangles.values(local(small))
    terms = triangles.fisher_terms(values, values, **blurred, lmin=3)
    expected = np.bincount(triangles.sides[0], terms) / terms.sum()
    np.testing.assert_allclose(
        multipole_shares(local(small), **blurred, lmin=3), expected, atol=1e-10
    )


def test_lensing_shift_matches_a_sum_over_triangles(small, blurred, triangles):
    lensing = sum(
        (a * (a + 1) + b * (b + 1) - c * (c + 1)) / 2 * small.cl_lensing_isw[a] * small.cl_lensed[b]
        for a, b, c in permutations(triangles.sides)
    )
    shape = triangles.values(local(small))
    overlap, norm = (triangles.fisher_terms(shape, b, **blurred, lmin=2) for b in (lensing, shape))
    assert lensing_shift(small, **blurred) == pytest.approx(overlap.sum() / norm.sum(), rel=1e-8)


def test_lensing_shift_at_wmap_resolution(wmap7, stand_in):
    assert 2 < lensing_shift(wmap7, **stand_in) < 3


def test_lensing_shift_at_planck_resolution(planck, observe):
    observation = observe(planck.cl_lensed, 2000, fwhm_arcmin=5, noise_uk_arcmin=33)
    assert 6 < lensing_shift(planck, **observation) < 10


def test_a_beam_with_no_signal_is_refused(small):
    with pytest.raises(InputError, match="beam is zero"):
        fisher_sigma(local(small), beam=np.zeros(33), observed_cl=np.ones(33), lmin=2)
