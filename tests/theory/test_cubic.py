from itertools import permutations

import numpy as np
import pytest

from fnlhpc.theory.bispectrum import lensing_isw, local, point_sources
from fnlhpc.theory.cubic import (
    expected_sigma,
    statistic_covariance,
    statistic_mean,
    whitening_matrix,
)
from fnlhpc.theory.fisher import fisher_sigma
from fnlhpc.theory.cubic import all_triples
from fnlhpc.wavelets.banks.smhw import smhw_windows


def random_windows(n):
    return np.random.default_rng(n).normal(size=(n, 33)) * (np.arange(33) >= 2)


def symmetrised_filters(windows, triples, sides):
    """Return each statistic's (statistics, triangles) weight, averaged over the sides' orders."""
    i, j, k = triples.T
    products = (
        windows[i][:, a] * windows[j][:, b] * windows[k][:, c] for a, b, c in permutations(sides)
    )
    return sum(products) / 6


def test_mean_matches_a_sum_over_triangles(small, blurred, triangles):
    windows, beam = random_windows(4), blurred["beam"]
    filters = symmetrised_filters(windows * beam, all_triples(4), triangles.sides)
    for b in (local(small), lensing_isw(small), point_sources(32)):
        expected = filters @ (triangles.h2 * triangles.values(b)) / (4 * np.pi)
        np.testing.assert_allclose(statistic_mean(b, windows, beam=beam), expected, rtol=1e-8)


@pytest.mark.parametrize("n", [1, 4, 21])
def test_covariance_matches_a_sum_over_triangles(blurred, triangles, n):
    windows, cl, triples = random_windows(n), blurred["observed_cl"], all_triples(n)
    some = np.random.default_rng(0).permutation(len(triples))[:20]
    filters = symmetrised_filters(windows, triples[some], triangles.sides)
    weights = 6 * triangles.h2 * cl[triangles.sides].prod(axis=0) / (4 * np.pi) ** 2
    covariance = statistic_covariance(windows, observed_cl=cl)
    np.testing.assert_allclose(covariance[some][:, some], filters * weights @ filters.T, rtol=1e-7)


def test_whitening_gives_unit_covariance_whatever_the_statistics_scales():
    mixing = np.random.default_rng(0).normal(size=(6, 30)) * np.logspace(-9, 9, 6)[:, None]
    covariance = mixing @ mixing.T
    whitening = whitening_matrix(covariance)
    np.testing.assert_allclose(whitening @ covariance @ whitening.T, np.eye(6), atol=1e-10)


@pytest.mark.parametrize(("correlation", "modes"), [(1 - 4e-4, 2), (1 - 1e-4, 1)])
def test_whitening_drops_weak_modes_and_constant_statistics(correlation, modes):
    whitening = whitening_matrix(np.array([[1, 0, correlation], [0, 0, 0], [correlation, 0, 1]]))
    assert whitening.shape == (modes, 3)
    assert not whitening[:, 1].any()


@pytest.mark.parametrize(("name", "after_whitening"), [("stand_in", 1.02), ("noiseless", 1.045)])
def test_fifteen_mexican_hats_hold_all_the_information(request, wmap7, name, after_whitening):
    observation, b = request.getfixturevalue(name), local(wmap7)
    bound = fisher_sigma(b, **observation, lmin=2)
    windows = smhw_windows(np.geomspace(2.9, 767.3, 14), lmin=2, lmax=1024)
    covariance = statistic_covariance(windows, observed_cl=observation["observed_cl"])
    dispersion = np.sqrt(np.diag(covariance))
    mean = statistic_mean(b, windows, beam=observation["beam"]) / dispersion
    inverse = np.linalg.pinv(covariance / np.outer(dispersion, dispersion), 1e-10, hermitian=True)
    every_mode = (mean @ inverse @ mean) ** -0.5
    assert every_mode == pytest.approx(bound, rel=0.003)
    assert every_mode < expected_sigma(b, windows, **observation) < after_whitening * bound
