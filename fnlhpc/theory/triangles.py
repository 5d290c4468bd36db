"""A fixed sample of multipole triangles, on which the local shape is approximated."""

import numpy as np

_COUNT = 3000
# Steps of an additive recurrence that fills the unit cube evenly: powers of the root of x⁴ = x + 1.
_STRIDES = 1.2207440846057596 ** -np.arange(1, 4)


def sample_triangles(lmax: int) -> tuple[np.ndarray, np.ndarray]:
    """Return (3, n) sides 2 <= l1 <= l2 <= l3 <= lmax, and each triangle's (n,) weight.

    Σ weight × b²/(C_l1 C_l2 C_l3) estimates the Fisher information, up to a constant. The sample
    is uniform in √l3 and ln l1, so squeezed and equilateral shapes are both dense at every scale.
    """
    u, v, w = (0.5 + np.outer(_STRIDES, np.arange(_COUNT))) % 1
    longest = np.floor((np.sqrt(2) + u * (np.sqrt(lmax + 1) - np.sqrt(2))) ** 2)
    span = np.log((longest + 1) / 2)
    shortest = np.floor(2 * np.exp(v * span))
    choices = np.minimum(shortest, longest - shortest) + 1
    middle = longest - np.floor(w * choices)
    sides = np.array([shortest, middle, longest])
    probability = (
        (np.sqrt(longest + 1) - np.sqrt(longest)) * np.log1p(1 / shortest) / span / choices
    )
    orderings = np.array([6, 3, 1])[(np.diff(sides, axis=0) == 0).sum(axis=0)]
    return sides.astype(int), orderings * _mode_count(sides) / probability


def local_terms(alpha: np.ndarray, beta: np.ndarray) -> np.ndarray:
    """Return α β β + 2 permutations, from both kernels on the three sides, (3, ...) each."""
    return alpha[0] * beta[1] * beta[2] + beta[0] * (alpha[1] * beta[2] + beta[1] * alpha[2])


def _mode_count(sides: np.ndarray) -> np.ndarray:
    """Return Π (2l + 1) times the squared 3j symbol, from Stirling's formula, up to a constant."""
    perimeter = sides.sum(axis=0)
    heron = (perimeter + 1.5) * np.prod(perimeter - 2 * sides + 0.6, axis=0)
    return np.prod(2 * sides + 1, axis=0) / np.sqrt(heron)
