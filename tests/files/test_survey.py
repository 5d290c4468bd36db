import subprocess
import sys

import healpy as hp
import numpy as np
import pytest

from fnlhpc.config.load import load_config
from fnlhpc.errors import InputError
from fnlhpc.files.maps import write_mock
from fnlhpc.files.survey import SurveyFiles
from fnlhpc.theory.cosmology import PRESETS
from tests.files.fixtures import MASK, NPIX, SKY_UK, load, load_inputs, make_config, write_map


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_real_wmap_sky(shared_data):
    config, real = load_config(shared_data / "wmap9_w.toml"), shared_data / "real"
    inputs = load_inputs(config)
    survey = inputs.survey
    mask = hp.read_map(real / "planck_common_mask_n128.fits") > 0
    sky_uk = 1000 * hp.read_map(real / "wmap9_W_cleaned_n128.fits")
    assert (survey.nside, survey.lmax, survey.lmin, survey.frame) == (128, 256, 2, None)
    assert config.cosmology.parameters == PRESETS["wmap7"]
    np.testing.assert_array_equal(survey.mask, mask)
    np.testing.assert_allclose(inputs.sky.values_uk[0], sky_uk * mask, rtol=1e-6)
    noise = survey.channels[0].noise_spectrum_uk2[0]
    np.testing.assert_array_equal(noise, np.loadtxt(real / "wmap9_W_noise_cl.txt")[:, 1])


def test_the_demo_needs_no_files():
    inputs = load_inputs(load_config("demo"))
    assert (inputs.sky, inputs.template_uk, inputs.survey.frame) == (None, None, "galactic")
    assert inputs.survey.f_sky == pytest.approx(0.75, rel=1e-3)


def test_parameters_override_the_preset():
    cosmology = make_config(cosmology={"preset": "wmap7", "H0": 65}).cosmology.parameters
    assert (cosmology.H0, cosmology.ns) == (65, PRESETS["wmap7"].ns)


def test_nside_is_the_coarsest_maps_or_else_the_masks():
    sky = {"nside": None, "mask": write_map("mask.fits", np.ones(NPIX // 4))}
    maps = [{"map": write_map(f"{n}.fits", np.ones(n * NPIX))} for n in (4, 1)]
    for channels, resolution in ((maps, (16, 32)), (None, (8, 16))):
        files = SurveyFiles(make_config(channels, sky=sky))
        assert (files.nside, files.lmax) == resolution
    with pytest.raises(InputError, match=r"at most 44.*nside is that of .*1\.fits"):
        load(maps, sky=sky | {"lmax": 64})
    with pytest.raises(InputError, match="coarser than the analysis's 32"):
        load(maps, sky={"nside": 32})
    with pytest.raises(InputError, match="analyses run from 8 to 2048"):
        load({"map": write_map("tiny.fits", np.ones(48))}, sky={"nside": None})


def test_channels_are_coadded_by_inverse_variance():
    write_mock("a.fits", SKY_UK, {})
    quiet = {"map": "a.fits", "noise_uk_arcmin": 10}
    noisy = {"map": write_map("b.fits", -SKY_UK / 1000, unit="mK"), "noise_uk_arcmin": 20}
    sky = load([quiet, noisy]).sky
    np.testing.assert_allclose(sky.values_uk[0], (0.8 - 0.2) * SKY_UK, rtol=1e-5)
    assert not sky.is_mock
    assert load(quiet).sky.is_mock


def test_a_finer_channel_may_join_one_with_no_pixel_window():
    fine = {"map": write_map("fine.fits", hp.ud_grade(SKY_UK, 32))}
    plain = {"map": write_map("plain.fits", 3 * SKY_UK), "pixel_window": False}
    np.testing.assert_allclose(load([fine, plain]).sky.values_uk[0], 2 * SKY_UK, rtol=1e-5)


@pytest.mark.parametrize(
    ("keys", "tables"),
    [
        ({}, {"sky": {"mask": "galactic.fits"}}),
        ({}, {"sky": {"mask": {"f_sky": 0.7}}}),
        ({}, {"contaminants": {"template": "galactic.fits"}}),
        ({"noise_uk_arcmin": 1, "hits": "galactic.fits"}, {}),
        ({"noise_uk_arcmin": 1, "scan": "ecliptic"}, {}),
        ({"frame": "G"}, {}),
    ],
)
def test_frames_may_be_unstated_but_not_differ(keys, tables):
    write_map("galactic.fits", np.ones(NPIX), COORDSYS="GALACTIC")
    assert load({"map": write_map("sky.fits", SKY_UK), **keys}, **tables).survey.frame == "galactic"
    with pytest.raises(InputError, match=r"frames differ: .*sky\.fits is ecliptic"):
        load({"map": write_map("sky.fits", SKY_UK, COORDSYS="E"), **keys}, **tables)


def test_a_template_is_read_like_a_map():
    template = {"template": write_map("dust.fits", SKY_UK / 1000, unit=None)}
    sky = {"mask": write_map("mask.fits", MASK)}
    with pytest.raises(InputError, match=r"set contaminants\.template_unit"):
        load(contaminants=template)
    inputs = load(sky=sky, contaminants=template | {"template_unit": "mK"})
    np.testing.assert_allclose(inputs.template_uk[0], SKY_UK * MASK, rtol=1e-6)


def test_reading_inputs_imports_no_slow_library():
    code = "import sys, fnlhpc.files.survey; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"healpy", "matplotlib", "camb", "pooch"} & set(modules)
