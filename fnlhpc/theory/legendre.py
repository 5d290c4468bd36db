"""Sums over three multipoles as integrals over μ of products of correlation functions.

With ξ(μ) = Σ_l (2l + 1)/(4π) x_l P_l(μ), the integral ½ ∫ dμ ξ_a ξ_b ξ_c equals the sum over
l1, l2, l3 of a_l1 b_l2 c_l3 (l1 l2 l3; 0 0 0)² Π (2l + 1)/(4π). The integrand is a polynomial, so
Gauss-Legendre quadrature is exact. It cancels strongly, so everything here is float64.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from ducc0.misc import GL_thetas, GL_weights

# Pairs of nodes in a block. It bounds the memory of the correlation functions at any lmax.
_BLOCK_PAIRS = 256


@dataclass(frozen=True)
class QuadratureBlock:
    """Some Gauss-Legendre nodes μ > 0, followed by their mirror images.

    Attributes
    ----------
    weights : (nodes,)
        Weights of ½ ∫ dμ.
    table : (lmax + 1, nodes / 2)
        (2l + 1)/(4π) P_l(μ) at the positive nodes. Parity gives the rest at half the cost.
    """

    weights: np.ndarray
    table: np.ndarray

    def correlations(self, spectra: np.ndarray) -> np.ndarray:
        """Return ξ(μ), (n, nodes), of (n, lmax + 1) spectra."""
        even, odd = (np.ascontiguousarray(spectra[:, p::2]) @ self.table[p::2] for p in (0, 1))
        xi = np.empty((len(spectra), self.weights.size))
        north, south = np.hsplit(xi, 2)
        np.add(even, odd, out=north)
        np.subtract(even, odd, out=south)
        return xi

    def adjoint(self, values: np.ndarray) -> np.ndarray:
        """Apply the transpose of `correlations` to (n, nodes) values. Returns (n, lmax + 1)."""
        north, south = np.hsplit(values, 2)
        spectra = np.empty((len(values), len(self.table)))
        spectra[:, 0::2] = (north + south) @ self.table[0::2].T
        spectra[:, 1::2] = (north - south) @ self.table[1::2].T
        return spectra


@lru_cache(maxsize=1)
def quadrature_blocks(lmax: int) -> tuple[QuadratureBlock, ...]:
    """Return the blocks of a rule that is exact for products of three functions of degree lmax."""
    pairs = 3 * lmax // 4 + 1
    mu = np.cos(GL_thetas(2 * pairs)[:pairs])
    weights = GL_weights(2 * pairs, 1)[:pairs] / (4 * np.pi)
    table = np.polynomial.legendre.legvander(mu, lmax).T
    table *= (2 * np.arange(lmax + 1)[:, None] + 1) / (4 * np.pi)
    count = -(-pairs // _BLOCK_PAIRS)
    parts = zip(np.array_split(weights, count), np.array_split(table, count, axis=1), strict=True)
    return tuple(QuadratureBlock(np.tile(part, 2), columns) for part, columns in parts)
