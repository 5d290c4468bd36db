"""The full-sky Fisher information of separable bispectra.

Shapes here are *whitened*: `Shape.seen_through` the gain that takes the sky to the observed map's
independent unit variates. That gain is `whitening` times the beam.
"""

import numpy as np
from scipy.sparse import coo_array

from fnlhpc.theory.legendre import quadrature_blocks
from fnlhpc.theory.shapes import PERMUTATIONS, Shape, distinct_factors

# Power this far below the peak is lost in the rounding of a float32 map, even with no noise.
_POWER_FLOOR = 1e-14


def whitening(covariance: np.ndarray, *, lmin: int) -> np.ndarray:
    """Return the inverse root of a (lmax + 1, fields, fields) covariance in µK².

    It is zero below lmin, and where a map holds no power.
    """
    powers, axes = np.linalg.eigh(covariance)
    usable = powers > _POWER_FLOOR * powers.max()
    usable[:lmin] = False
    return axes * (usable / np.sqrt(np.where(usable, powers, 1)))[:, None] @ axes.mT


def fisher_product(first: Shape, second: Shape) -> float:
    """Return the Fisher inner product F of two whitened shapes.

    The least error on the first's amplitude is F(first, first)^−½. A sky with the second shifts
    that estimate by F(first, second) / F(first, first).
    """
    spectra, triples, coefficients = _monomials(first, second)
    total = 0.0
    for block in quadrature_blocks(spectra.shape[1] - 1):
        one, two, three = block.correlations(spectra)[triples.T]
        total += coefficients @ (one * two * three) @ block.weights
    return float(total)


def multipole_information(shape: Shape) -> np.ndarray:
    """Return each multipole's (lmax + 1,) part of a whitened shape's Fisher information.

    A triangle gives a third of its information to each of its sides.
    """
    spectra, triples, coefficients = _monomials(shape, shape)
    sides = (triples.T.ravel(), np.arange(triples.size))
    collect = coo_array((np.tile(coefficients / 3, 3), sides)).tocsr()
    parts = np.zeros(spectra.shape[1])
    for block in quadrature_blocks(parts.size - 1):
        one, two, three = block.correlations(spectra)[triples.T]
        gradient = collect @ np.vstack([two * three, one * three, one * two])
        parts += np.einsum("nl,nl->l", spectra, block.adjoint(gradient * block.weights))
    return parts


def _monomials(first: Shape, second: Shape) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Write F as Σ_m coefficient_m ½ ∫ dμ ξ ξ ξ, with no ξ and no product repeated.

    Returns the (n, lmax + 1) spectra of the ξ, the (m, 3) triples of them and the coefficients.
    """
    factors, index = distinct_factors(np.concatenate([first.factors, second.factors]))
    left = index[: len(first.weights), None, None]
    right = index[len(first.weights) :, PERMUTATIONS]
    codes = np.minimum(left, right) * len(factors) + np.maximum(left, right)
    pairs, triples = np.unique(codes.ravel(), return_inverse=True)
    spectra = np.sum(factors[pairs // len(factors)] * factors[pairs % len(factors)], axis=1)
    triples, merged = np.unique(np.sort(triples.reshape(-1, 3)), axis=0, return_inverse=True)
    # One sixth counts each triangle once, and another averages over the permutations.
    weights = (4 * np.pi / 6) ** 2 * np.outer(first.weights, second.weights)
    return spectra, triples, np.bincount(merged.ravel(), np.repeat(weights, len(PERMUTATIONS)))
