import healpy as hp
import numpy as np

from fnlhpc.harmonics.alm import cross_spectrum, multipoles, orders, resize
from fnlhpc.sky.gaussian import draw_alm


def test_alm_helpers_follow_healpy():
    rng = np.random.default_rng(0)
    alm, other = fields = np.array([draw_alm(rng, np.ones(21)) for _ in range(2)], complex)
    np.testing.assert_array_equal([multipoles(20), orders(20)], hp.Alm.getlm(20))
    np.testing.assert_allclose(cross_spectrum(alm, other), hp.alm2cl(alm, other), atol=1e-6)
    for lmax in (7, 31):
        expected = [hp.resize_alm(field, 20, 20, lmax, lmax) for field in fields]
        np.testing.assert_array_equal(resize(alm, lmax), expected[0])
        np.testing.assert_array_equal(resize(fields, lmax), expected)
