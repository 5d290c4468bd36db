import numpy as np

import fnlhpc


def test_the_classifier_reaches_the_bayes_estimate():
    rng = np.random.default_rng(0)
    fnl, skies = rng.uniform(-100, 100, 6000), np.arange(6000) // 3
    shared = rng.normal(size=2000)[skies]
    inputs = np.column_stack([fnl / 20 + shared + rng.normal(size=6000), 5 + shared]) * [1e-6, 1e3]
    classifier = fnlhpc.Classifier(inputs, fnl, skies=skies)
    probes = np.array([[1e-6, 5e3], [1e-6, 6e3], [-1e-6, 6e3]])
    np.testing.assert_allclose(classifier.raw_fnl(probes), [20, 0, -40], atol=4)
    np.testing.assert_allclose(classifier.probabilities(probes).sum(axis=1), 1, rtol=1e-5)
