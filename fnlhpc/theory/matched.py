"""The matched wavelets: the few filters whose third moments hold a shape's information."""

import numpy as np

from fnlhpc.errors import InputError
from fnlhpc.theory.cubic import all_triples, least_squares, statistic_covariance, statistic_mean
from fnlhpc.theory.fisher import fisher_product
from fnlhpc.theory.shapes import Shape, distinct_factors

_SHARE_OF_BOUND = 0.995
_MOST_FILTERS = 12
# Singular vectors weaker than this, against the first, are rounding error.
_RANK_FLOOR = 1e-10


def matched_filters(shape: Shape, count: int | None = None) -> np.ndarray:
    """Return (count, fields, lmax + 1) filters for a whitened shape, most important first.

    They apply to the whitened sky, and their maps are uncorrelated, with unit variance. Without
    `count`, they are the fewest that reach 99.5% of the Fisher bound.
    """
    filters = _singular_filters(shape)
    count = count or _fewest_filters(shape, filters[:_MOST_FILTERS])
    if count > len(filters):
        raise InputError(
            f"[analysis] matched_filters is {count}, but these multipoles hold only "
            f"{len(filters)} independent filters. Lower it, or leave it out."
        )
    return filters[:count]


def _singular_filters(shape: Shape) -> np.ndarray:
    """Return the singular vectors of the shape's factors, in the metric of the maps' variance."""
    root_modes = np.sqrt((2 * np.arange(shape.factors.shape[-1]) + 1) / (4 * np.pi))
    factors, index = distinct_factors(shape.factors * root_modes)
    factors = factors.reshape(len(factors), -1)
    norms = np.linalg.norm(factors, axis=1)
    # A factor is weighted by the root of its term's size, so that splitting a term in two changes
    # nothing, and by how many sides of that term it is on.
    size = np.abs(shape.weights) * norms[index].prod(axis=1)
    sides = np.sum(index[:, :, None] == np.arange(len(factors)), axis=1)
    rows = (np.sqrt(size @ sides**2) / norms)[:, None] * factors
    _, values, vectors = np.linalg.svd(rows, full_matrices=False)
    vectors = vectors[values > _RANK_FLOOR * values[0]]
    peaks = np.take_along_axis(vectors, np.abs(vectors).argmax(axis=1, keepdims=True), axis=1)
    return (np.sign(peaks) * vectors).reshape(-1, *shape.factors.shape[2:]) / root_modes


def _fewest_filters(shape: Shape, filters: np.ndarray) -> int:
    _, fields, multipoles = filters.shape
    mean, bound = statistic_mean(shape, filters), fisher_product(shape, shape) ** -0.5
    covariance = statistic_covariance(filters, np.tile(np.eye(fields), (multipoles, 1, 1)))
    last_filter = all_triples(len(filters))[:, 2]
    for count in range(1, len(filters)):
        kept = last_filter < count
        if bound >= _SHARE_OF_BOUND * least_squares(mean[kept], covariance[kept][:, kept])[1]:
            return count
    return len(filters)
