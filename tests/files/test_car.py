"""CAR maps, a_lm files, and masks that are combined or cut."""

import healpy as hp
import numpy as np
import pytest
from astropy.io import fits
from pixell import curvedsky, enmap

from fnlhpc.errors import InputError
from fnlhpc.files.arrays import Arrays
from fnlhpc.files.fingerprint import fingerprint
from fnlhpc.files.survey import SurveyFiles
from tests.files.fixtures import MASK, NPIX, NSIDE, load, load_inputs, make_config, write_map
from tests.healpy_skies import gaussian_alm

RNG = np.random.default_rng(3)
ALM = np.array([gaussian_alm(RNG, (np.arange(25) >= 2) * level) for level in (1, 0.1, 0.01)])
IQU = hp.alm2map(ALM, NSIDE)
FULL_SKY = enmap.fullsky_geometry(res=np.pi / 96)
POLARISED = {"analysis": {"fields": ["T", "E"]}}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_car(name, values, geometry=FULL_SKY, **cards):
    enmap.write_map(name, enmap.ndmap(np.asarray(values, float), geometry[1]), extra=cards)
    return name


def as_car(geometry=FULL_SKY):
    return curvedsky.alm2map(ALM, enmap.zeros((3, *geometry[0]), geometry[1]))


@pytest.mark.parametrize(("convention", "sign"), [("COSMO", 1), ("IAU", -1)])
@pytest.mark.parametrize("cards", [{}, {"CTYPE3": "STOKES"}])
def test_a_car_map_is_the_healpix_map(convention, sign, cards):
    values = as_car() * np.reshape([1, 1, sign], (3, 1, 1)) / 1000
    path = write_car("sky.fits", values, BUNIT="mK", POLCCONV=convention, **cards)
    found = load({"map": path}, **POLARISED)
    assert found.survey.frame == "equatorial"
    np.testing.assert_allclose(found.sky.values_uk, IQU, atol=2e-3)


def test_what_a_mask_covers_does_not_spread_and_the_footprint_is_masked():
    band = enmap.geometry(np.radians([[-50, 120], [30, -100]]), res=np.pi / 96)
    declination, right_ascension = enmap.posmap(*band)
    is_hole, values = np.hypot(declination, right_ascension) < 0.2, as_car(band)[0]
    mask = write_car("mask.fits", ~is_hole, band)
    clean, spoiled = (
        load({"map": write_car("sky.fits", each, band), "unit": "uK"}, sky={"mask": mask})
        for each in (values, np.where(is_hole, 1e9, values))
    )
    np.testing.assert_array_equal(clean.sky.values_uk, spoiled.sky.values_uk)
    kept, (longitude, latitude) = clean.survey.mask, hp.pix2ang(NSIDE, range(NPIX), lonlat=True)
    assert kept.mean() == pytest.approx(0.375, abs=0.015)
    assert not np.any(kept & ((latitude > 31) | (latitude < -51) | (np.abs(longitude - 190) < 68)))
    assert np.std((clean.sky.values_uk[0] - IQU[0])[kept]) < 0.05 * IQU[0].std()


@pytest.mark.parametrize(
    ("key", "cards"), [("inverse_variance", {}), ("variance", {"BUNIT": "uK^-2"})]
)
def test_inverse_variances_give_the_noise_and_their_zeros_are_masked(key, cards):
    north = enmap.posmap(*FULL_SKY)[0] > 0
    ivar = enmap.pixsizemap(*FULL_SKY) * np.degrees(60) ** 2 / 50.0**2 * north
    channel = {"map": write_car("sky.fits", as_car()[0]), "unit": "uK"}
    survey = load(channel | {key: write_car("ivar.fits", ivar, **cards)}).survey
    assert survey.f_sky == pytest.approx(0.49, abs=0.015)
    np.testing.assert_allclose(survey.noise_cl, np.radians(50 / 60) ** 2, rtol=1e-3)


def test_a_car_maps_pixel_window_is_its_own():
    survey = load({"map": write_car("sky.fits", as_car()[0]), "unit": "uK"}).survey
    angle, cosine = np.linspace(0, np.pi, 50)[:, None], np.sqrt(1 - np.linspace(-1, 1, 51) ** 2)
    window = np.sinc(32.5 / 192 * np.cos(angle) * cosine) * np.sinc(32.5 / 192 * np.sin(angle))
    assert survey.beam[0, 32] == pytest.approx(window.mean(), abs=2e-3)


def test_alm_are_the_healpix_map_and_set_the_resolution():
    hp.write_alm("alm.fits", list(ALM))
    channel, sky = {"alm": "alm.fits", "unit": "uK", "noise_uk_arcmin": 60}, {"lmax": 24}
    found = load(channel, sky=sky, **POLARISED)
    np.testing.assert_allclose(found.sky.values_uk, IQU, atol=1e-3)
    assert not found.survey.beam[:, 25:].any()
    assert not found.survey.declared_noise_cl[:, 25:].any()
    assert SurveyFiles(make_config(channel, sky={"nside": None})).nside == 8


@pytest.mark.parametrize(
    ("channel", "tables", "cause"),
    [
        ({"alm": "alm.fits", "unit": "uK"}, {}, "up to l = 24, and lmax is 32"),
        ({"alm": "alm.fits"}, {"sky": {"lmax": 20}}, "no unit"),
        ({"alm": "alm.fits", "unit": "uK"}, {"sky": {"lmax": 20}} | POLARISED, "lacks Q and U"),
        ({"alm": "sky.fits"}, {}, "it holds a map, not a_lm"),
        ({"alm": "alm.fits", "map": "sky.fits"}, {}, "contradict each other"),
        ({}, {"sky": {"mask": "alm.fits"}}, "pixels are needed here"),
        ({"map": "sky.fits", "variance": "ivar.fits"}, {}, r"use channel\[1\].inverse_variance"),
        ({"map": "sky.fits", "inverse_variance": "sky.fits"}, {}, "no column"),
        ({"map": "sky.fits"}, {"sky": {"mask": {"f_sky": 0.7}}}, "frames differ"),
        ({"map": "bad.fits"}, {}, "outside the mask are bad"),
        ({"map": "tangent.fits"}, {}, "not in the CAR projection"),
        ({"map": "cube.fits"}, {}, "one plane, or three"),
    ],
)
def test_refusals(channel, tables, cause):
    values = as_car()[0]
    hp.write_alm("alm.fits", ALM[0])
    write_car("ivar.fits", values**2)
    write_car("cube.fits", [values] * 4)
    write_car("bad.fits", np.where(values > 15, np.nan, values), BUNIT="uK")
    for name in ("sky.fits", "tangent.fits"):
        write_car(name, values, BUNIT="uK")
    fits.setval("tangent.fits", "CTYPE1", value="RA---TAN")
    with pytest.raises(InputError, match=cause):
        load(channel, **tables)


def test_masks_multiply_and_an_apodised_one_gives_weights():
    ramp = np.linspace(0, 1, NPIX)
    masks = [write_map("a.fits", MASK, unit=None), write_map("b.fits", ramp, unit=None)]
    survey = load(sky={"mask": masks}).survey
    np.testing.assert_array_equal(survey.mask, MASK & (ramp >= 0.5))
    np.testing.assert_allclose(survey.sum_weights, survey.mask * ramp, rtol=1e-6)
    binary = load(sky={"mask": masks, "mask_threshold": 0.9}).survey
    np.testing.assert_array_equal(binary.sum_weights, MASK & (ramp >= 0.9))
    with pytest.raises(InputError, match="check that they overlap"):
        load(sky={"mask": [masks[0], write_map("c.fits", ~MASK, unit=None)]})


@pytest.mark.parametrize("frame", "GEC")
def test_cuts_in_latitude_and_declination_follow_the_frame(frame):
    sky = {"latitude_cut_deg": 20, "declination_deg": [-60, 10]}
    kept, pixels = load({"frame": frame}, sky=sky).survey.mask, hp.pix2vec(NSIDE, range(NPIX))
    latitude, declination = (
        np.degrees(np.arcsin(hp.Rotator(coord=[frame, to])(*pixels)[2])) for to in "GC"
    )
    expected = (np.abs(latitude) >= 20) & (declination >= -60) & (declination <= 10)
    assert np.count_nonzero(kept != expected) <= 1


def test_a_narrow_channel_does_not_cut_the_survey_unasked():
    declination = enmap.posmap(*FULL_SKY)[0]
    wide, narrow = (
        {"inverse_variance": write_car(f"{n}.fits", np.abs(declination) < n), "unit": "uK"}
        for n in (1.4, 0.3)
    )
    with pytest.raises(InputError, match="cover different parts of the sky"):
        load([wide, narrow])
    assert load([wide, narrow], sky={"declination_deg": [-14, 14]}).survey.f_sky > 0.2


def test_the_frame_of_a_cut_is_in_the_fingerprint_and_a_tiny_one_is_refused():
    configs = (make_config({"frame": f}, sky={"latitude_cut_deg": 20}) for f in "GC")
    galactic, equatorial = (fingerprint(SurveyFiles(config)) for config in configs)
    assert galactic != equatorial
    with pytest.raises(InputError, match="1% is the least"):
        load(sky={"mask": {"f_sky": 0.5, "holes": 0}, "declination_deg": [-90, -89.9]})


def test_alm_may_be_an_array(tmp_path):
    channel = {"alm": ALM[0], "unit": "uK", "beam_fwhm_arcmin": 0}
    config = Arrays({"sky": {"nside": NSIDE, "lmax": 24}, "channel": channel}, tmp_path).config()
    np.testing.assert_allclose(load_inputs(config).sky.values_uk[0], IQU[0], atol=1e-3)
