"""Surveys that are unlike WMAP, on skies that healpy or pixell make."""

import tomllib

import healpy as hp
import numpy as np
import pytest
from pixell import curvedsky, enmap

import fnlhpc
from fnlhpc.config.load import preset_text
from tests import runs, settings
from tests.healpy_skies import Sky, gaussian_alm

SKIES = 150


@pytest.mark.parametrize(
    "setting",
    [
        pytest.param(settings.shallow_half, marks=pytest.mark.slow),
        settings.channels_deep_in_different_places,
        pytest.param(settings.apodised_mask, marks=pytest.mark.slow),
        settings.knee_and_hits,
        pytest.param(settings.transfer_function, marks=pytest.mark.slow),
        pytest.param(settings.smoothed_noise, marks=pytest.mark.slow),
        pytest.param(settings.half_difference, marks=pytest.mark.slow),
        pytest.param(settings.car_map, marks=pytest.mark.slow),
        pytest.param(settings.alm_file, marks=pytest.mark.slow),
        pytest.param(settings.deep, marks=pytest.mark.slow),
    ],
    ids=lambda setting: setting.__name__,
)
def test_the_error_bar_is_the_scatter_and_is_forecast(setting, tmp_path):
    config, make = setting(32, tmp_path)
    run = runs.trained(config, tmp_path / "run")
    found, quoted = settings.measured(run, make, range(SKIES)), run.results
    assert found.size >= SKIES - 2
    scatter, error = settings.rms(found)
    allowed = 2.5 * np.hypot(error, quoted.sigma_error)
    assert abs(scatter - quoted.sigma) < allowed < 0.3 * quoted.sigma
    expected = fnlhpc.forecast(config).expected
    assert abs(quoted.sigma - expected) < 0.05 * expected + 2.5 * quoted.sigma_error


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_more_data_never_hurts(seed, tmp_path):
    whole, parts = settings.random_survey(seed, 32)
    best = min(parts, key=lambda part: fnlhpc.forecast(part).expected)
    both, part = (runs.trained(c, tmp_path / str(n)).results for n, c in enumerate([whole, best]))
    assert both.bound <= 1.001 * part.bound
    assert both.sigma < part.sigma + 2.5 * np.hypot(both.sigma_error, part.sigma_error)


def test_equal_weights_and_added_pixels_lose_what_the_defaults_keep(tmp_path):
    for setting, keys in (
        (settings.shallow_half, {"weights": "equal"}),
        (settings.blurred_channel, {"coadd": "pixel"}),
    ):
        config = setting(32, tmp_path)[0]
        plain = fnlhpc.forecast(runs.changed(config, analysis=keys))
        assert fnlhpc.forecast(config).expected < 0.75 * plain.expected


def test_the_bound_is_the_mean_information_of_the_patches(tmp_path):
    uneven = fnlhpc.forecast(settings.shallow_half(64, tmp_path)[0]).sigma
    halves = [settings.scaled(64, noise, sky={"mask": None}) for noise in (1500, 15000)]
    information = np.mean([fnlhpc.forecast(half).sigma ** -2 for half in halves])
    assert uneven == pytest.approx(information**-0.5, rel=0.01)


@pytest.mark.slow
def test_a_step_in_red_noise_costs_no_more_than_masking_its_shallow_side(tmp_path):
    variance = np.where(settings.cosine_from(32, 40, 50) > 0, 0.01, 1.0)
    keys = {"noise_knee": 50, "noise_alpha": -3.0}
    whole = settings.uneven(32, variance, **keys)[0]
    half = settings.scaled(32, 150, sky={"mask": variance < 1}, channel=keys)
    both, part = (runs.trained(c, tmp_path / str(n)).results for n, c in enumerate([whole, half]))
    assert both.sigma < part.sigma + 2.5 * np.hypot(both.sigma_error, part.sigma_error)


def test_one_sky_gives_one_estimate_as_healpix_car_and_alm(tmp_path):
    mask = {"f_sky": 0.75, "holes": 30, "hole_radius_deg": 4}
    config = settings.scaled(32, sky={"mask": None}, channel={"pixel_window": False})
    config["sky"]["mask"] = fnlhpc.MockSkies(runs.changed(config, sky={"mask": mask})).mask
    run, noise = runs.trained(config, tmp_path / "run"), np.full(96, np.radians(100) ** 2)
    for seed in range(3):
        alm = Sky(config, seed).alm(window=False) + gaussian_alm(np.random.default_rng(seed), noise)
        hp.write_alm(tmp_path / "alm.fits", alm, overwrite=True)
        blank = enmap.zeros(*enmap.fullsky_geometry(res=np.pi / 160))
        enmap.write_map(str(tmp_path / "car.fits"), curvedsky.alm2map(alm, blank))
        skies = [hp.alm2map(alm, 32), tmp_path / "alm.fits", tmp_path / "car.fits"]
        found = [result.fnl for result in run.estimate(skies, unit="uK")]
        assert np.ptp(found) < 0.1 * run.results.sigma


def test_mock_and_estimate_take_one_map_a_channel(tmp_path):
    config = runs.changed(settings.blurred_channel(16, tmp_path)[0], simulations={"gaussian": 100})
    path, out = runs.write(config, tmp_path / "two.toml"), tmp_path / "run"
    first, second, combined = (tmp_path / f"{name}.fits" for name in ("a", "b", "both"))
    run = runs.trained(config, out)
    runs.command("mock", path, "--fnl", 2000, "--out", first, "--out", second)
    runs.command("mock", path, "--fnl", 2000, "--out", combined)
    (found,) = runs.json_of("estimate", out, "--channels", first, second)
    assert found["estimators"]["matched/nn"]["fnl"] == pytest.approx(
        run.estimate(combined).fnl, abs=0.01 * run.results.sigma
    )
    assert abs(run.estimate(combined).fnl - 2000) < 3.5 * run.estimate(combined).sigma_at_fnl
    assert "has 2 channels, and the set has 1" in runs.refusal("estimate", out, "--channels", first)
    assert "does not match" in runs.refusal("estimate", out, "--channels", second, first)
    assert "a different file for each" in runs.refusal("mock", path, "--out", first, "--out", first)


@pytest.mark.slow
@pytest.mark.parametrize("mask", [None, {"f_sky": 0.75}])
def test_a_quiet_blurred_channel_does_not_drown_a_sharp_one(mask, tmp_path):
    channels = [(30, 1000.0), (300, 1.0)]
    both, sharp = (
        runs.trained(
            settings.several_channels(32, some, mask)[0], tmp_path / str(len(some))
        ).results
        for some in (channels, channels[:1])
    )
    assert both.sigma < sharp.sigma + 2.5 * np.hypot(both.sigma_error, sharp.sigma_error)


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "f_sky"), [("so-like", 0.4), ("litebird-like", 0.7)])
def test_a_preset_measures_its_own_mock_at_low_resolution(preset, f_sky, tmp_path):
    config = runs.changed(
        tomllib.loads(preset_text(preset)),
        sky={"nside": 32, "lmax": 64, "lmin": 10},
        simulations={"gaussian": 100, "pairs": 20},
        analysis={"shapes": ["local"]},
    )
    maps = fnlhpc.MockSkies(config).channels(fnl=0, seed=0)
    result = runs.trained(config, tmp_path).estimate(maps, channels=True, unit="uK")
    assert result.f_sky == pytest.approx(f_sky, abs=0.01)
    assert abs(result.fnl) < 3.5 * result.sigma < 5 * result.bound
