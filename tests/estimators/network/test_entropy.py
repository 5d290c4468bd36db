import numpy as np
from numpy.testing import assert_allclose

from fnlhpc.estimators.network.entropy import entropy, entropy_gradient, psi

WEIGHTS = np.array([-3.0, -0.2, 0.0, 0.01, 1.5])
MODEL = np.full(5, 0.1)


def test_it_is_the_best_entropy_of_a_positive_less_a_negative_part():
    negative = np.geomspace(1e-4, 10, 200_001)[:, None]
    positive = negative + np.abs(WEIGHTS)
    both = sum(part - MODEL - part * np.log(part / MODEL) for part in (positive, negative))
    assert_allclose(entropy(WEIGHTS, MODEL), both.max(axis=0), atol=1e-8)


def test_derivatives_match_differences():
    step = 1e-5
    below, at, above = (entropy(WEIGHTS + k * step, MODEL) for k in (-1, 0, 1))
    assert_allclose(entropy_gradient(WEIGHTS, MODEL), (above - below) / (2 * step), atol=1e-8)
    assert_allclose(-1 / psi(WEIGHTS, MODEL), (above - 2 * at + below) / step**2, rtol=1e-3)


def test_tiny_weights_have_a_gaussian_prior():
    assert_allclose(entropy(1e-9 * WEIGHTS, MODEL), -((1e-9 * WEIGHTS) ** 2) / (4 * MODEL))
