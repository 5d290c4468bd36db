from dataclasses import replace

import camb
import healpy as hp
import numpy as np
import pytest

from fnlhpc.files.cache import cached_theory
from fnlhpc.theory.cosmology import PRESETS


@pytest.mark.parametrize(
    ("name", "lmax", "lmax_spectra"),
    [("small", 32, 47), ("wmap7", 1024, 1535), ("planck", 2000, 6143)],
)
def test_arrays_cover_the_multipoles_asked_for(request, name, lmax, lmax_spectra):
    theory = request.getfixturevalue(name)
    for shape in theory.shapes.values():
        assert shape.factors.shape == (shape.weights.size, 3, 1, lmax + 1)
    assert (theory.shapes["local"].weights > 0).all()
    assert not theory.shapes["local"].factors[..., :2].any()
    for cl in (theory.cl_unlensed, theory.cl_lensed):
        assert cl.shape == (lmax_spectra + 1, 1, 1)
        assert (cl[2:] > 0).all()


def test_lensed_spectrum_is_near_the_wmap7_best_fit(wmap7, shared_data):
    published = np.atleast_2d(hp.read_cl(shared_data / "real/wmap_lcdm_sz_lens_wmap7_cl_v4.fits"))
    np.testing.assert_allclose(wmap7.cl_lensed[2:1025, 0, 0], published[0, 2:1025], rtol=0.04)


def test_planck_spectra_match_camb_with_nonlinear_lensing(planck):
    parameters = camb.set_params(
        H0=67.36, ombh2=0.02237, omch2=0.12, tau=0.0544, mnu=0.06, As=2.1e-9, ns=0.9649,
        lmax=2200, lens_potential_accuracy=1,
    )  # fmt: skip
    results = camb.get_results(parameters)
    cl = results.get_lensed_scalar_cls(2000, CMB_unit="muK", raw_cl=True)
    np.testing.assert_allclose(planck.cl_lensed[2:2001, 0, 0], cl[2:, 0], rtol=0.005)
    crossed = results.get_cmb_unlensed_scalar_array_dict(lmax=100, CMB_unit="muK", raw_cl=True)
    cross = planck.shapes["lensing_isw"].factors[1, 0, 0]
    np.testing.assert_allclose(cross[2:101], crossed["TxP"][2:], rtol=0.03)


def test_bispectrum_scales_as_the_square_of_the_primordial_amplitude(small):
    doubled = replace(PRESETS["wmap7"], As=2 * PRESETS["wmap7"].As)
    louder = cached_theory(doubled, lmax=32, lmax_spectra=47)
    np.testing.assert_allclose(louder.cl_unlensed, 2 * small.cl_unlensed, rtol=1e-3)
    sides = [2, 10, 5], [30, 10, 20], [30, 10, 23]
    expected = 4 * small.shapes["local"](*sides)
    np.testing.assert_allclose(louder.shapes["local"](*sides), expected, rtol=0.02)
