"""Reduced bispectra as sums of separable terms: local, point sources and lensing-ISW."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
from numpy.typing import ArrayLike

from fnlhpc.theory.model import Theory

PERMUTATIONS = tuple(permutations(range(3)))


@dataclass(frozen=True)
class Bispectrum:
    """b = Σ_t weight_t × the mean, over the six orders of l1, l2, l3, of f0(l1) f1(l2) f2(l3).

    Attributes
    ----------
    weights : (terms,)
    factors : (terms, 3, lmax + 1)
        With the weights, they give b in µK³ on the sky, before any beam.
    """

    weights: np.ndarray
    factors: np.ndarray


def local(theory: Theory) -> Bispectrum:
    """Return the local bispectrum at f_NL = 1."""
    factors = np.stack([theory.alpha, theory.beta, theory.beta], axis=1)
    return Bispectrum(6 * theory.node_weights, factors)


def point_sources(lmax: int) -> Bispectrum:
    """Return the constant bispectrum of unclustered point sources, b = 1 µK³."""
    return Bispectrum(np.ones(1), np.ones((1, 3, lmax + 1)))


def lensing_isw(theory: Theory) -> Bispectrum:
    """Return the bispectrum from the correlation of lensing with the integrated Sachs-Wolfe effect.

    With L = l(l + 1), b = ½ (L1 + L2 − L3) C^Tφ_l1 C_l2 + 5 permutations, where C_l is lensed.
    """
    cross = theory.cl_lensing_isw
    l = np.arange(cross.size)
    cl, one, laplacian = theory.cl_lensed[l], np.ones(l.size), l * (l + 1.0)
    factors = [[laplacian * cross, cl, one], [cross, laplacian * cl, one], [cross, cl, laplacian]]
    return Bispectrum(np.array([3.0, 3.0, -3.0]), np.array(factors))


def evaluate(b: Bispectrum, l1: ArrayLike, l2: ArrayLike, l3: ArrayLike) -> np.ndarray:
    """Return b in µK³ at integer multipoles, which broadcast against each other."""
    legs = np.broadcast_arrays(l1, l2, l3)
    first, second, third = b.factors.swapaxes(0, 1)
    terms = sum(
        first[:, legs[i]] * second[:, legs[j]] * third[:, legs[k]] for i, j, k in PERMUTATIONS
    )
    return np.tensordot(b.weights, terms, 1) / 6


def distinct_factors(factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n, lmax + 1) distinct factors, and the (terms, 3) index of each among them.

    Every distinct factor costs Legendre transforms, and the local shape repeats β.
    """
    rows = factors.reshape(-1, factors.shape[-1])
    position: dict[bytes, int] = {}
    index = np.array([position.setdefault(row.tobytes(), len(position)) for row in rows])
    return rows[np.unique(index, return_index=True)[1]], index.reshape(-1, 3)
