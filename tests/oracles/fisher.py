"""The exact Fisher product of two whitened shapes, term by term, as an integral over μ."""

from itertools import permutations

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.special import roots_legendre


def fisher_product(first, second):
    lmax = first.factors.shape[-1] - 1
    mu, weights = roots_legendre(3 * lmax // 2 + 1)
    table = (legvander(mu, lmax) * (2 * np.arange(lmax + 1) + 1) / (4 * np.pi)).T
    total = 0.0
    for weight, term in zip(first.weights, first.factors, strict=True):
        spectra = np.einsum("afl,tbfl->abtl", term, second.factors)
        xi = (spectra.reshape(-1, lmax + 1) @ table).reshape(3, 3, -1, mu.size)
        products = sum(xi[0, i] * xi[1, j] * xi[2, k] for i, j, k in permutations(range(3)))
        total += weight * second.weights @ products @ weights
    return (4 * np.pi) ** 2 / 72 * total
