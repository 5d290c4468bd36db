"""The full-sky mean and covariance of the third moments of any bank of isotropic filters.

A statistic is the mean over the sphere of w_i w_j w_k, for i <= j <= k in lexicographic order.
`windows`, (n, lmax + 1), act on the observed map and are zero below lmin. `beam` is b_l and
`observed_cl` is C_l b_l² + N_l in µK², both (lmax + 1,).
"""

import numpy as np

from fnlhpc.theory.bispectrum import PERMUTATIONS, Bispectrum, distinct_factors
from fnlhpc.theory.legendre import quadrature_blocks
from fnlhpc.theory.triples import all_triples

# Weaker modes of the correlation matrix would amplify whatever the full-sky model leaves out.
_EIGENVALUE_FLOOR = 1e-4


def statistic_mean(b: Bispectrum, windows: np.ndarray, *, beam: np.ndarray) -> np.ndarray:
    """Return the (statistics,) expectation of the third moments on a sky with bispectrum b."""
    n = len(windows)
    factors, index = distinct_factors(b.factors)
    spectra = (factors[:, None] * (windows * beam)).reshape(-1, beam.size)
    moments = np.zeros((n, n, n))
    for block in quadrature_blocks(beam.size - 1):
        filtered = block.correlations(spectra).reshape(len(factors), n, -1)
        for weight, (first, second, third) in zip(b.weights, filtered[index], strict=True):
            moments += (first[:, None] * second) @ (weight * block.weights * third).T
    symmetric = np.mean([moments.transpose(order) for order in PERMUTATIONS], axis=0)
    return 4 * np.pi * symmetric[*all_triples(n).T]


def statistic_covariance(windows: np.ndarray, *, observed_cl: np.ndarray) -> np.ndarray:
    """Return the (statistics, statistics) covariance of the third moments on a Gaussian sky."""
    n = len(windows)
    rows, columns = np.triu_indices(n)
    pair = np.empty((n, n), int)
    pair[rows, columns] = pair[columns, rows] = np.arange(rows.size)
    integrals = _triple_integrals(observed_cl * windows[rows] * windows[columns])
    triples = all_triples(n)
    covariance = np.empty((len(triples), len(triples)))
    # The six ways to contract one statistic's maps with another's: (3, 6, statistics).
    first, second, third = triples[:, PERMUTATIONS].T
    for row, (i, j, k) in zip(covariance, triples, strict=True):
        row[:] = integrals[pair[i][first], pair[j][second], pair[k][third]].sum(axis=0)
    return covariance


def whitening_matrix(covariance: np.ndarray) -> np.ndarray:
    """Return the (modes, statistics) matrix that takes statistics to uncorrelated unit variates.

    The modes are those of the correlation matrix, strongest first, down to 1e-4 of the largest
    eigenvalue. A statistic with no variance gets no weight.
    """
    variance = np.diag(covariance)
    scale = np.zeros(len(variance))
    scale[variance > 0] = variance[variance > 0] ** -0.5
    values, vectors = np.linalg.eigh(scale[:, None] * covariance * scale)
    kept = np.flatnonzero(values > _EIGENVALUE_FLOOR * values[-1])[::-1]
    return (vectors[:, kept] / np.sqrt(values[kept])).T * scale


def expected_sigma(
    b: Bispectrum, windows: np.ndarray, *, beam: np.ndarray, observed_cl: np.ndarray
) -> float:
    """Return the full-sky error on the amplitude of b from a bank's optimally weighted moments."""
    mean = statistic_mean(b, windows, beam=beam)
    return least_squares_sigma(mean, statistic_covariance(windows, observed_cl=observed_cl))


def least_squares_sigma(mean: np.ndarray, covariance: np.ndarray) -> float:
    """Return the error on the amplitude of `mean`, from the modes that whitening keeps."""
    return float(1 / np.linalg.norm(whitening_matrix(covariance) @ mean))


def _triple_integrals(spectra: np.ndarray) -> np.ndarray:
    """Return the (n, n, n) table of ½ ∫ dμ ξ_a ξ_b ξ_c for (n, lmax + 1) spectra."""
    blocks = quadrature_blocks(spectra.shape[1] - 1)
    parts = [(block.correlations(spectra), block.weights) for block in blocks]
    xi, weights = (np.hstack(part) for part in zip(*parts, strict=True))
    table = np.empty((len(xi),) * 3)
    # The table is symmetric, so each face needs only the indices from its own upwards.
    for a in range(len(xi)):
        face = (xi[a:] * (xi[a] * weights)) @ xi[a:].T
        table[a, a:, a:] = table[a:, a, a:] = table[a:, a:, a] = face
    return table
