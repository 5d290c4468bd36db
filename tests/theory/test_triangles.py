import numpy as np
import pytest

from fnlhpc.theory.triangles import SampledShapes, sample_triangles
from tests.oracles import triangles as oracle


@pytest.mark.parametrize("lmax", [2, 16, 700, 4096])
def test_sides_are_ordered_triangles_within_the_range(lmax):
    (shortest, middle, longest), weights = sample_triangles(lmax)
    assert (shortest >= 2).all() and (shortest <= middle).all() and (middle <= longest).all()
    assert (longest <= np.minimum(shortest + middle, lmax)).all()
    assert (weights > 0).all()


def test_the_sample_spreads_the_information_over_multipoles_as_the_whole_sum_does(small, blurred):
    values = oracle.bispectrum(shape := small.shapes["local"])
    terms = oracle.fisher_terms(values, values, **vars(blurred), lmin=3)
    (found,) = SampledShapes([blurred.whitened(shape, lmin=3)]).information()
    exact = np.bincount(oracle.triangles()[0][0], terms)
    np.testing.assert_allclose(found.cumsum(), exact.cumsum(), atol=0.1 * exact.sum())
    np.testing.assert_allclose(
        found.cumsum() / found.sum(), exact.cumsum() / exact.sum(), atol=0.03
    )
