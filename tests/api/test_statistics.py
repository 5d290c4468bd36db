import healpy as hp
import numpy as np
import pytest

import fnlhpc
from tests.oracles import healpix_wavelet
from tests.oracles import isotropic_wavelet as oracle


def test_wavelet_statistics_match_the_oracle_in_any_unit():
    sky, windows = np.random.default_rng(0).normal(size=3072) ** 2, np.tri(3, 25, 12)
    windows[:, :2] = 0
    statistics = fnlhpc.WaveletStatistics(16, windows)
    cubic, variance, _ = oracle.moments(sky - sky.mean(), windows, np.ones(3072, bool), sky)
    truth = cubic / np.sqrt(variance[statistics.triples].prod(axis=1))
    for unit in (1e-14, 1, 1e12):
        np.testing.assert_allclose(statistics(sky * unit), truth, atol=1e-3)
    np.testing.assert_allclose(statistics.moments(3 * sky)[1], 9 * variance, rtol=1e-3)
    gains = np.array([1e-20, 3, 1e20])
    scaled = fnlhpc.WaveletStatistics(16, gains[:, None] * windows)
    np.testing.assert_allclose(scaled(sky), truth, atol=1e-3)
    np.testing.assert_allclose(scaled.moments(sky)[1], gains**2 * variance, rtol=1e-3)


@pytest.mark.parametrize("lmax", [None, 8])
def test_the_healpix_wavelet_sees_the_map_up_to_lmax(lmax):
    sky = hp.remove_dipole(np.random.default_rng(0).normal(size=3072) ** 2)
    seen = sky if lmax is None else hp.alm2map(hp.map2alm(sky, lmax, iter=0), 16)
    maps = healpix_wavelet.wavelet_maps(seen, np.ones(3072, bool), levels=2)
    statistics = fnlhpc.WaveletStatistics(16, "hw", lmax=lmax)
    cubic, variance = statistics.moments(sky)
    truth = maps[statistics.triples].prod(axis=1).mean(axis=1)
    np.testing.assert_allclose(variance, maps.var(axis=1), rtol=1e-3)
    np.testing.assert_allclose(cubic, truth, atol=1e-3 * np.abs(truth).max())


@pytest.mark.parametrize(("wavelet", "count"), [("smhw", 680), ("hw", 127)])
def test_the_named_wavelets_have_their_counts(wavelet, count):
    assert len(fnlhpc.WaveletStatistics(512, wavelet, lmax=64).triples) == count
