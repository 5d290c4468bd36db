import numpy as np
import pytest

import fnlhpc
from fnlhpc.theory.lensing import lensing_variance
from fnlhpc.theory.whitening import whitening
from tests import runs, settings
from tests.oracles import triangles as oracle


def test_the_added_variance_is_the_sum_over_triangles(small):
    cl, shape = small.cl_lensed[:33], small.shapes["local"]
    gain, ((l1, l2, l3), modes) = whitening(cl, lmin=2), oracle.triangles()
    inverse, power, laplacian = gain[:, 0, 0] ** 2, cl[:, 0, 0], np.arange(33) * np.arange(1, 34)
    bispectrum = oracle.bispectrum(shape)[0, 0, 0]
    weights = modes * bispectrum * inverse[l1] * inverse[l2] * inverse[l3]
    coupling = sum(
        (laplacian[l1] + laplacian[a] - laplacian[b]) / 2 * power[a]
        for a, b in ((l2, l3), (l3, l2))
    )
    overlap = np.bincount(l1, weights * coupling / 2)
    added = np.sum(overlap**2 * power * small.cl_potential[:33] / (2 * np.arange(33) + 1))
    expected = added / (weights @ bispectrum / 6)
    assert lensing_variance([shape], gain, cl, small.cl_potential) == pytest.approx(
        expected, rel=0.02
    )


@pytest.mark.slow
def test_skies_are_lensed_by_default_only_where_it_matters():
    deep = settings.lensed(1024, 2800, "T", 1.0)[0]
    forecast = fnlhpc.forecast(deep)
    assert forecast.lensed_skies
    assert forecast.expected > 1.2 * forecast.sigma
    assert not fnlhpc.forecast(runs.changed(deep, simulations={"lensing": False})).lensed_skies
    assert not fnlhpc.forecast("wmap7-like").lensed_skies
