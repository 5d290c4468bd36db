"""Red, smoothed and measured noise, and transfer functions."""

from dataclasses import replace

import healpy as hp
import numpy as np
import pytest

from fnlhpc.errors import InputError
from fnlhpc.sky.simulator import Simulator
from tests.files.fixtures import NPIX, NSIDE, load, write_map
from tests.healpy_skies import cosine_from, gaussian_alm

L = np.arange(3 * NSIDE)
WHITE = np.radians(30 / 60) ** 2
KNEE = {"noise_uk_arcmin": 30, "noise_knee": 20, "noise_alpha": -3}
POLARISED = {"analysis": {"fields": ["T", "E"]}}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("transfer.txt", np.column_stack([L, L / 50])[2:40])
    write_map("blank.fits", np.zeros(NPIX))


@pytest.mark.parametrize(
    ("keys", "polarised"),
    [
        ({}, 1 + (L[2:] / 20) ** -3.0),
        ({"noise_knee_pol": 5, "noise_alpha_pol": -1}, 1 + 5 / L[2:]),
        ({"noise_knee_pol": 0, "scan": "ecliptic"}, 1.0),
    ],
)
def test_a_knee(keys, polarised):
    temperature, stokes = load(KNEE | keys, **POLARISED).survey.declared_noise_cl[:, 2:] / WHITE
    np.testing.assert_allclose(temperature, 1 + (L[2:] / 20) ** -3.0, rtol=1e-5)
    np.testing.assert_allclose(stokes, 2 * polarised, rtol=1e-5)


def test_smoothing_acts_on_the_noise_and_a_transfer_function_on_the_signal():
    keys = {"noise_uk_arcmin": 30, "noise_fwhm_arcmin": 300, "pixel_window": False}
    for form, power in (("amplitude", 1), ("power", 0.5)):
        survey = load(keys | {"transfer": "transfer.txt", "transfer_form": form}).survey
        np.testing.assert_allclose(survey.beam[0], (L.clip(2, 39) / 50) ** power)
    expected = WHITE * hp.gauss_beam(np.radians(5), L[-1]) ** 2
    np.testing.assert_allclose(survey.declared_noise_cl[0], expected, rtol=1e-5)


@pytest.mark.parametrize("has_hits", [False, True])
@pytest.mark.parametrize("fwhm_deg", [0, 2])
def test_a_half_difference_gives_the_spectrum_and_the_pattern(has_hits, fwhm_deg):
    rng, l, variance = np.random.default_rng(5), np.arange(192), 3 ** cosine_from(64, 40, 50)
    red = WHITE * (l >= 2) * (l.clip(2) / 30) ** -2.0
    noise = rng.normal(size=variance.size) * 30 / hp.nside2resol(64, arcmin=True)
    noise = (noise + hp.alm2map(gaussian_alm(rng, red), 64)) * np.sqrt(variance / variance.mean())
    noise = hp.smoothing(noise, np.radians(fwhm_deg)) if fwhm_deg else noise
    keys = {"half_difference": write_map("hd.fits", noise / 1000, unit="mK")}
    keys |= {"hits": write_map("hits.fits", 1 / variance, unit=None)} if has_hits else {}
    survey = load(keys, sky={"nside": 64}).survey
    truth = (WHITE + red) * hp.gauss_beam(np.radians(fwhm_deg), 191) ** 2
    np.testing.assert_allclose(survey.noise_cl[0, 30:], truth[30:129], rtol=0.2)
    error = survey.channels[0].pattern[0] / (variance / variance.mean()) - 1
    assert np.sqrt(np.mean(error**2)) < (1e-4 if has_hits else 0.1)


@pytest.mark.parametrize(
    ("keys", "tables", "cause"),
    [
        ({"noise_uk_arcmin": 30, "noise_knee": 20}, {}, "noise_knee needs noise_alpha"),
        (KNEE | {"noise_alpha": 3}, {}, "noise_alpha should be below 0"),
        ({"noise_knee": 20, "noise_alpha": -3}, {}, "noise_knee needs noise_uk_arcmin"),
        ({"transfer": "transfer.txt"}, {}, "transfer needs transfer_form"),
        ({"transfer": "transfer.txt", "transfer_form": "power"}, {"sky": {"lmax": 42}}, "ends at"),
        ({"half_difference": "blank.fits"}, {}, "it is blank"),
        ({"half_difference": "blank.fits", "noise_uk_arcmin": 3}, {}, "contradict each other"),
        ({}, {"analysis": {"weights": "equal", "wiener_steps": 4}}, "wiener_steps needs"),
        ({}, {"cosmology": {"lensed": False}, "simulations": {"lensing": True}}, "contradict"),
    ],
)
def test_refusals(keys, tables, cause):
    with pytest.raises(InputError, match=cause):
        load(keys, **tables)


def test_red_noise_does_not_depend_on_the_polarisations_mask():
    north = cosine_from(NSIDE, 0, 90)
    keys = KNEE | {"hits": write_map("hits.fits", 10**north, unit=None)}
    masks = ({}, {"mask_pol": write_map("north.fits", north > 0, unit=None)})
    whole, halved = (load(keys, sky=sky, **POLARISED).survey for sky in masks)
    noise = (Simulator(replace(s, signal_cl=np.ones((48, 2, 2))), {}, 1) for s in (whole, halved))
    np.testing.assert_allclose(*(next(each.noise_maps())[0] for each in noise), rtol=1e-4)
    temperature = halved.only("T").declared_noise_cl[0, 2:]
    np.testing.assert_allclose(temperature / WHITE, 1 + (L[2:] / 20) ** -3.0, rtol=1e-5)


def test_a_half_difference_needs_no_polarisation_that_is_declared():
    noise = np.random.default_rng(0).normal(size=NPIX)
    keys = {"half_difference": write_map("hd.fits", noise), "noise_pol_uk_arcmin": 30}
    np.testing.assert_allclose(
        load(keys, **POLARISED).survey.declared_noise_cl[1], WHITE, rtol=1e-5
    )
