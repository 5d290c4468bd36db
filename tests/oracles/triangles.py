"""Bispectra, Fisher products and third moments as sums over every triangle up to l = 32."""

from functools import cache
from itertools import permutations

import numpy as np
from ducc0.misc import wigner3j_int


@cache
def triangles():
    """Return the (3, n) ordered sides, and h² = Π (2l + 1)/(4π) × (l1 l2 l3; 0 0 0)²."""
    squares = np.zeros((65, 33, 33))
    for l2, l3 in np.ndindex(33, 33):
        lowest, symbols = wigner3j_int(l2, l3, 0, 0)
        squares[lowest : lowest + symbols.size, l2, l3] = symbols**2
    sides = np.array(np.nonzero(squares[:33]))
    return sides, squares[*sides] * (2 * sides + 1).prod(axis=0) / (4 * np.pi)


def symmetrised(factors):
    """Return the (terms, fields, fields, fields, n) mean product of (terms, 3, fields, 33)."""
    l1, l2, l3 = triangles()[0]
    products = (
        np.einsum("tan,tbn,tcn->tabcn", first[..., l1], second[..., l2], third[..., l3])
        for first, second, third in permutations(factors.swapaxes(0, 1))
    )
    return sum(products) / 6


def bispectrum(shape):
    """Return b, (fields, fields, fields, n)."""
    return np.tensordot(shape.weights, symmetrised(shape.factors), 1)


def on_each_side(matrices, values):
    """Multiply each field axis of (..., fields, fields, fields, n) by its side's matrix."""
    for subscripts, l in zip(
        ("nxa,...abcn->...xbcn", "nxb,...abcn->...axcn", "nxc,...abcn->...abxn"),
        triangles()[0],
        strict=True,
    ):
        values = np.einsum(subscripts, matrices[l], values)
    return values


def fisher_terms(first, second, beam, spectra, lmin):
    """Return each triangle's part of the Fisher product of two `bispectrum` arrays."""
    weight = beam.T[:, :, None] * np.linalg.inv(spectra) * beam.T[:, None]
    weight[:lmin] = 0
    return triangles()[1] * np.sum(first * on_each_side(weight, second), axis=(0, 1, 2)) / 6


def moment_mean(shape, windows, triples):
    """Return the expected third moments of the sky under (maps, fields, 33) windows."""
    weighted = triangles()[1] * bispectrum(shape) / (4 * np.pi)
    return np.tensordot(symmetrised(windows[triples]), weighted, 4)


def moment_covariance(windows, triples, spectra):
    """Return the covariance of the third moments of a Gaussian map with these spectra."""
    filters = symmetrised(windows[triples])
    weighted = 6 * triangles()[1] * on_each_side(spectra, filters) / (4 * np.pi) ** 2
    return filters.reshape(len(triples), -1) @ weighted.reshape(len(triples), -1).T
