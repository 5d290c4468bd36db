"""A sky's wavelet moments as polynomials in f_NL, and the normalised statistics made from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

Normalisation = Literal["model", "own"]

# A pair (G, NG) is measured as the four maps u G + v NG, which fix a cubic. v is large enough that
# v NG is comparable to G, so that float32 rounding of G does not swamp the f_NL terms.
PAIR_FNL = 4096.0
PAIR_MIXTURES = np.array([[1.0, 0.0], [1.0, PAIR_FNL], [1.0, -PAIR_FNL], [0.0, PAIR_FNL]])


@dataclass(frozen=True)
class Moments:
    """Unnormalised moments over the kept pixels, float64.

    Axis 0 counts skies and axis 1 is the power of f_NL. A plain map has power 0 alone.

    Attributes
    ----------
    cubic : (skies, 1 or 4, statistics)
        Centred third moments, in the order of `Layout.triples`.
    variance : (skies, 1 or 3, maps)
        Variance of each wavelet map.
    noise_sums : (skies, 1 or 2, sums)
        Sums of the wavelet maps against the noise pattern, which give the linear term.
    """

    cubic: np.ndarray
    variance: np.ndarray
    noise_sums: np.ndarray

    def __len__(self) -> int:
        return len(self.cubic)

    def __getitem__(self, skies: slice | np.ndarray) -> "Moments":
        return Moments(self.cubic[skies], self.variance[skies], self.noise_sums[skies])


@dataclass(frozen=True)
class Layout:
    """What a bank's moments mean.

    Attributes
    ----------
    triples : (statistics, 3) int
        The wavelet maps in each statistic.
    linear_term : (statistics, sums)
        Takes `Moments.noise_sums` to the term that uneven noise adds to each third moment.
    model_sigma : (maps,)
        The dispersion that the model expects of each wavelet map.
    """

    triples: np.ndarray
    linear_term: np.ndarray
    model_sigma: np.ndarray


def concatenate(parts: Sequence[Moments]) -> Moments:
    """Join skies that hold the same powers of f_NL."""
    return Moments(
        np.concatenate([part.cubic for part in parts]),
        np.concatenate([part.variance for part in parts]),
        np.concatenate([part.noise_sums for part in parts]),
    )


def pair_coefficients(values: np.ndarray, degree: int) -> np.ndarray:
    """Return the (degree + 1, ...) coefficients in f_NL of a homogeneous form of the map.

    `values` is (4, ...): the form on each of `PAIR_MIXTURES`.
    """
    gaussian, plus, minus, nongaussian = values
    odd, even = (plus - minus) / 2, (plus + minus) / 2
    middle = {1: [], 2: [odd], 3: [odd - nongaussian, even - gaussian]}[degree]
    scaled = [gaussian, *middle, nongaussian]
    return np.array([term / PAIR_FNL**power for power, term in enumerate(scaled)])


def pair_polynomial(mixtures: Moments) -> Moments:
    """Return one pair's polynomials from the moments of its four `PAIR_MIXTURES`."""
    return Moments(
        pair_coefficients(mixtures.cubic[:, 0], 3)[None],
        pair_coefficients(mixtures.variance[:, 0], 2)[None],
        pair_coefficients(mixtures.noise_sums[:, 0], 1)[None],
    )


def evaluate(coefficients: np.ndarray, fnl: float | np.ndarray) -> np.ndarray:
    """Evaluate (skies, powers, n) polynomials at one f_NL, or at one a sky. Returns (skies, n)."""
    fnl = np.reshape(fnl, (-1, 1))
    value = coefficients[:, -1]
    for power in range(coefficients.shape[1] - 2, -1, -1):
        value = value * fnl + coefficients[:, power]
    return value


def third_moments(
    moments: Moments, layout: Layout, fnl: float | np.ndarray = 0.0, *, linear_term: bool = True
) -> np.ndarray:
    """Return the (skies, statistics) unnormalised third moments, less the linear term."""
    cubic = evaluate(moments.cubic, fnl)
    return (
        cubic - evaluate(moments.noise_sums, fnl) @ layout.linear_term.T if linear_term else cubic
    )


def statistics(
    moments: Moments,
    layout: Layout,
    fnl: float | np.ndarray = 0.0,
    *,
    normalisation: Normalisation = "model",
    linear_term: bool = True,
) -> np.ndarray:
    """Return the (skies, statistics) normalised third moments, Casaponsa et al. (2011) eq. 1.

    "own" divides by each sky's own dispersions, as that equation does; "model" by the fixed ones.
    Negating a sky's Gaussian part turns statistics(f_NL) into -statistics(-f_NL).
    """
    cubic = third_moments(moments, layout, fnl, linear_term=linear_term)
    own = normalisation == "own"
    sigma = np.sqrt(evaluate(moments.variance, fnl)) if own else layout.model_sigma[None]
    first, second, third = layout.triples.T
    return cubic / (sigma[:, first] * sigma[:, second] * sigma[:, third])
