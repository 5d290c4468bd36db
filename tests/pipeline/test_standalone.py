import numpy as np
import pytest

import fnlhpc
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


@pytest.mark.parametrize(("wavelet", "count"), [("smhw", 680), ("hw", 127)])
def test_the_named_wavelets_have_their_counts(wavelet, count):
    assert len(fnlhpc.WaveletStatistics(512, wavelet, lmax=64).triples) == count


def test_the_classifier_reaches_the_bayes_estimate():
    rng = np.random.default_rng(0)
    fnl, skies = rng.uniform(-100, 100, 6000), np.arange(6000) // 3
    shared = rng.normal(size=2000)[skies]
    inputs = np.column_stack([fnl / 20 + shared + rng.normal(size=6000), 5 + shared]) * [1e-6, 1e3]
    classifier = fnlhpc.Classifier(inputs, fnl, skies=skies)
    probes = np.array([[1e-6, 5e3], [1e-6, 6e3], [-1e-6, 6e3]])
    np.testing.assert_allclose(classifier.raw_fnl(probes), [20, 0, -40], atol=4)
    np.testing.assert_allclose(classifier.probabilities(probes).sum(axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize(
    "call",
    [
        lambda: fnlhpc.WaveletStatistics(17),
        lambda: fnlhpc.WaveletStatistics(16, "needlet"),
        lambda: fnlhpc.WaveletStatistics(16, mask=np.full(3072, 0.5)),
        lambda: fnlhpc.WaveletStatistics(16)(np.full(3072, np.nan)),
        lambda: fnlhpc.Classifier(np.ones((30, 2)), np.ones(29), skies=np.arange(30)),
        lambda: fnlhpc.Classifier(np.ones((30, 2)), np.ones(30), skies=np.zeros(30)),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(fnlhpc.InputError):
        call()
