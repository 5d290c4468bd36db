import healpy as hp
import lenspyx
import numpy as np

from fnlhpc.config.load import load_config
from fnlhpc.files.survey import SurveyFiles
from fnlhpc.harmonics.alm import cross_spectrum, resize
from fnlhpc.sky.lensing import Lens
from fnlhpc.sky.realisation import GAUSSIAN
from tests.healpy_skies import gaussian_alm, planck_spectra


def test_a_lensed_sky_is_that_of_lenspyx(instruction_set):
    rng, l, lmax = np.random.default_rng(1), np.arange(61), 160
    alm = [gaussian_alm(rng, 1.0 * (l >= 2)) for _ in "TE"]
    potential = gaussian_alm(rng, 3e-5 / (l + 1.0) ** 4)
    deflection = hp.almxfl(potential, np.sqrt(l * (l + 1.0)))
    theirs = lenspyx.alm2lenmap(alm, deflection, ("healpix", {"nside": 64}), 1e-8, nthreads=1)
    ours = Lens(lmax)(np.array(alm, np.complex64), potential=potential, lmax=lmax)
    unlensed = hp.alm2map([*alm, 0 * alm[0]], 64)
    assert np.all(np.std(theirs - unlensed, axis=1) > 0.05 * unlensed.std(axis=1))
    np.testing.assert_allclose(
        hp.alm2map(ours.astype(complex), 64), theirs, atol=3e-3 * unlensed.std()
    )


def test_lensed_skies_have_the_lensed_spectra_and_the_same_large_scales():
    tables = {
        "sky": {"nside": 256},
        "channel": {"beam_fwhm_arcmin": 0},
        "analysis": {"fields": ["T", "E"]},
    }
    plain, lensed = (
        SurveyFiles(load_config(tables | {"simulations": {"lensing": on}})).simulator()[0]
        for on in (None, True)
    )
    assert plain.survey.lensing is None
    alm, bands = lensed.alm(GAUSSIAN, 0).gaussian, np.arange(100, 500).reshape(4, -1)
    ratios = (
        np.array([cross_spectrum(row, row)[bands] for row in alm])
        / planck_spectra(767).T[:3, bands]
    )
    np.testing.assert_allclose(ratios[:2].mean(axis=-1), 1, atol=0.025)
    # This grid lacks the E modes above l = 767, which make much of the B mode.
    assert np.all((ratios[2].mean(axis=-1) > 0.35) & (ratios[2].mean(axis=-1) < 1))
    first, second = (resize(each[0], 20) for each in (alm, plain.alm(GAUSSIAN, 0).gaussian))
    assert np.abs(first - second).max() < 0.02 * np.abs(first).max()
