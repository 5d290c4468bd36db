"""Reduced bispectra as sums of separable terms: primordial shapes and contaminants alike."""

from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
from numpy.typing import ArrayLike

PERMUTATIONS = tuple(permutations(range(3)))


@dataclass(frozen=True)
class Shape:
    """A bispectrum of unit amplitude, as a sum of separable terms.

    b = Σ_t weight_t × the mean, over the six orders of the three sides, of f0(l1) f1(l2) f2(l3).

    Parameters
    ----------
    name : str
        Its key in a run's results and files, such as "local".
    weights : (terms,) ndarray
    factors : (terms, 3, fields, lmax + 1) ndarray
        With the weights, they give b in µK³ on the sky, before any beam.
    """

    name: str
    weights: np.ndarray
    factors: np.ndarray

    def __call__(
        self, l1: ArrayLike, l2: ArrayLike, l3: ArrayLike, fields: tuple[int, int, int] = (0, 0, 0)
    ) -> np.ndarray:
        """Evaluate the bispectrum.

        Parameters
        ----------
        l1, l2, l3 : array_like of int
            The triangles' sides, which broadcast against each other.
        fields : (int, int, int)
            The field on each side, by its place on the field axis.

        Returns
        -------
        ndarray
            b in µK³, in the shape of the sides.
        """
        sides = zip(fields, np.broadcast_arrays(l1, l2, l3), strict=True)
        first, second, third = (self.factors[:, :, field, l] for field, l in sides)
        terms = sum(first[:, i] * second[:, j] * third[:, k] for i, j, k in PERMUTATIONS)
        return np.tensordot(self.weights, terms, 1) / 6

    def seen_through(self, gain: np.ndarray) -> "Shape":
        """Return the bispectrum of a filtered sky.

        Parameters
        ----------
        gain : (lmax + 1, fields, fields) ndarray
            The matrix that multiplies the fields at each l, such as a survey's `gain`.
        """
        return replace(self, factors=np.einsum("lab,tsbl->tsal", gain, self.factors))


def local(node_weights: np.ndarray, alpha: np.ndarray, beta: np.ndarray) -> Shape:
    """Return b = 2 Σ_q w_q (α β β + 2 permutations), for (nodes, fields, lmax + 1) α and β."""
    return Shape("local", 6 * node_weights, np.stack([alpha, beta, beta], axis=1))


def point_sources(lmax: int) -> Shape:
    """Return the constant bispectrum of unclustered point sources, b = 1 µK³."""
    return Shape("point_sources", np.ones(1), np.ones((1, 3, 1, lmax + 1)))


def lensing_isw(cross: np.ndarray, cl: np.ndarray) -> Shape:
    """Return the bispectrum from the correlation of lensing with the integrated Sachs-Wolfe effect.

    With L = l(l + 1), b = ½ (L1 + L2 − L3) C^Tφ_l1 C_l2 + 5 permutations. `cross` is C^Tφ in µK
    and `cl` the lensed C_l in µK², both (lmax + 1,).
    """
    l = np.arange(cross.size)
    one, laplacian = np.ones(l.size), l * (l + 1.0)
    factors = [[laplacian * cross, cl, one], [cross, laplacian * cl, one], [cross, cl, laplacian]]
    return Shape("lensing_isw", np.array([3.0, 3.0, -3.0]), np.array(factors)[:, :, None])


def distinct_factors(factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n, fields, lmax + 1) distinct factors, and each side's (terms, 3) place in them.

    Every distinct factor costs Legendre transforms, and the local shape repeats β.
    """
    rows = factors.reshape(-1, *factors.shape[2:])
    position: dict[bytes, int] = {}
    index = np.array([position.setdefault(row.tobytes(), len(position)) for row in rows])
    return rows[np.unique(index, return_index=True)[1]], index.reshape(-1, 3)
