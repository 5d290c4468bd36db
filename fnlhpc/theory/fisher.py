"""The full-sky Fisher information of separable bispectra.

Throughout, `beam` is b_l and `observed_cl` is C_l b_l² + N_l in µK², both (lmax + 1,).
"""

import numpy as np
from scipy.sparse import coo_array

from fnlhpc.errors import InputError
from fnlhpc.theory.bispectrum import PERMUTATIONS, Bispectrum, distinct_factors
from fnlhpc.theory.legendre import quadrature_blocks

# Power this far below the peak is lost in the rounding of a float32 map, even with no noise.
_POWER_FLOOR = 1e-14


def fisher_product(
    b1: Bispectrum, b2: Bispectrum, *, beam: np.ndarray, observed_cl: np.ndarray, lmin: int
) -> float:
    """Return the Fisher inner product of two bispectra, over multipoles from lmin.

    A sky with bispectrum b2 shifts the optimal estimate of b1's amplitude by F(b1, b2) / F(b1, b1).
    """
    gain = signal_gain(beam, observed_cl, lmin=lmin)
    spectra, triples, coefficients = _monomials(b1, b2, gain)
    total = 0.0
    for block in quadrature_blocks(beam.size - 1):
        first, second, third = block.correlations(spectra)[triples.T]
        total += coefficients @ (first * second * third) @ block.weights
    return float(total)


def fisher_sigma(b: Bispectrum, *, beam: np.ndarray, observed_cl: np.ndarray, lmin: int) -> float:
    """Return the smallest full-sky error on the amplitude of b."""
    return fisher_product(b, b, beam=beam, observed_cl=observed_cl, lmin=lmin) ** -0.5


def multipole_shares(
    b: Bispectrum, *, beam: np.ndarray, observed_cl: np.ndarray, lmin: int
) -> np.ndarray:
    """Return each multipole's (lmax + 1,) share of the Fisher information. The shares sum to one.

    A triangle gives a third of its information to each of its sides.
    """
    gain = signal_gain(beam, observed_cl, lmin=lmin)
    spectra, triples, coefficients = _monomials(b, b, gain)
    sides = (triples.T.ravel(), np.arange(triples.size))
    collect = coo_array((np.tile(coefficients, 3), sides)).tocsr()
    shares = np.zeros(beam.size)
    for block in quadrature_blocks(beam.size - 1):
        first, second, third = block.correlations(spectra)[triples.T]
        gradient = collect @ np.vstack([second * third, first * third, first * second])
        shares += np.einsum("nl,nl->l", spectra, block.adjoint(gradient * block.weights))
    return shares / shares.sum()


def inverse_dispersion(observed_cl: np.ndarray, *, lmin: int) -> np.ndarray:
    """Return the (lmax + 1,) 1/√observed_cl: zero below lmin, and where a map holds no power."""
    usable = observed_cl > _POWER_FLOOR * observed_cl.max()
    usable[:lmin] = False
    inverse = np.zeros(observed_cl.size)
    inverse[usable] = observed_cl[usable] ** -0.5
    return inverse


def signal_gain(beam: np.ndarray, observed_cl: np.ndarray, *, lmin: int) -> np.ndarray:
    """Return the (lmax + 1,) factor that takes the sky to the observed map's unit variates."""
    gain = beam * inverse_dispersion(observed_cl, lmin=lmin)
    if not gain.any():
        raise InputError(
            "The beam is zero at every multipole from lmin to lmax, so the map holds no signal. "
            "Check the channel's beam, and [sky] lmin and lmax."
        )
    return gain


def _monomials(
    b1: Bispectrum, b2: Bispectrum, gain: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Write F(b1, b2) as Σ_m coefficient_m ½ ∫ dμ ξ ξ ξ, with no ξ and no product repeated.

    Returns the (n, lmax + 1) spectra of the ξ, the (m, 3) triples of them and the coefficients.
    """
    factors, index = distinct_factors(np.concatenate([b1.factors, b2.factors]))
    whitened = factors * gain
    left = index[: len(b1.weights), None, None]
    right = index[len(b1.weights) :, PERMUTATIONS]
    codes = np.minimum(left, right) * len(factors) + np.maximum(left, right)
    pairs, triples = np.unique(codes.ravel(), return_inverse=True)
    spectra = whitened[pairs // len(factors)] * whitened[pairs % len(factors)]
    triples, merged = np.unique(np.sort(triples.reshape(-1, 3)), axis=0, return_inverse=True)
    # One sixth counts each triangle once, and another averages over the permutations.
    weights = (4 * np.pi / 6) ** 2 * np.outer(b1.weights, b2.weights)
    return spectra, triples, np.bincount(merged.ravel(), np.repeat(weights, len(PERMUTATIONS)))
