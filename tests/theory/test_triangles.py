import numpy as np
import pytest

from fnlhpc.theory.fisher import multipole_information
from fnlhpc.theory.triangles import sample_triangles


@pytest.mark.parametrize("lmax", [2, 16, 700, 4096])
def test_sides_are_ordered_triangles_within_the_range(lmax):
    (shortest, middle, longest), weights = sample_triangles(lmax)
    assert (shortest >= 2).all() and (shortest <= middle).all() and (middle <= longest).all()
    assert (longest <= np.minimum(shortest + middle, lmax)).all()
    assert (weights > 0).all()


def test_weights_spread_the_information_over_multipoles_as_the_exact_sum_does(wmap7, noiseless):
    sides, weights = sample_triangles(1024)
    terms = (
        weights * wmap7.shapes["local"](*sides) ** 2 / wmap7.cl_unlensed[sides, 0, 0].prod(axis=0)
    )
    sampled = np.bincount(sides.ravel(), np.tile(terms, 3), 1025) / (3 * terms.sum())
    exact = multipole_information(noiseless.whitened(wmap7.shapes["local"]))
    exact /= exact.sum()
    # The largest standard error of a cumulative share, were the triangles drawn at random.
    error = 0.5 * np.linalg.norm(terms) / terms.sum()
    assert error < 0.04
    np.testing.assert_allclose(sampled.cumsum(), exact.cumsum(), atol=2.5 * error)
