import json

import healpy as hp
import numpy as np
import pytest

import fnlhpc
from tests import runs

# Enough modes that a mismatch of 10% in σ stands out from cosmic variance.
CONFIG = runs.changed(
    runs.SMALL,
    sky={"nside": 64, "lmax": 128},
    channel={"beam_fwhm_arcmin": 80, "noise_uk_arcmin": 3000},
    analysis={"wavelets": ["matched"], "lensing_isw": False},
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return runs.trained(CONFIG, tmp_path_factory.mktemp("checks"))


def mock(**channel):
    return fnlhpc.MockSkies(runs.changed(CONFIG, channel=channel)).sky(fnl=0, seed=0)


def test_valid_skies_pass_at_any_fnl(run):
    skies = fnlhpc.MockSkies(CONFIG)
    for seed, sigmas in enumerate(np.linspace(-10, 10, 21)):
        result = run.estimate(skies.sky(fnl=sigmas * run.setup.bound, seed=seed), unit="uK")
        assert result["checks"]["passed"]
        assert "free of foregrounds" in result["checks"]["note"]


def test_a_mismatch_too_small_to_mislead_passes(run):
    assert run.estimate(1.01 * mock(beam_fwhm_arcmin=81), unit="uK")["checks"]["passed"]


@pytest.mark.parametrize("factor", [1e3, 1e-3, 1e-6, 0, 1 / 2.725, 1.15])
def test_a_wrong_unit_is_named(run, factor):
    with pytest.raises(fnlhpc.InputError, match="unit is the likely cause"):
        run.estimate(factor * mock(), unit="uK")


@pytest.mark.parametrize(("fwhm", "word"), [(120, "wider"), (0, "narrower")])
def test_a_wrong_beam_is_named(run, fwhm, word):
    with pytest.raises(fnlhpc.InputError, match=f"beam is the likely cause.*{word}"):
        run.estimate(mock(beam_fwhm_arcmin=fwhm), unit="uK")


@pytest.mark.parametrize("level", [1500, 4500])
def test_a_wrong_noise_level_is_named_and_measured(run, level):
    with pytest.raises(fnlhpc.InputError, match="noise level is the likely cause") as caught:
        run.estimate(mock(noise_uk_arcmin=level), unit="uK")
    ratio = float(str(caught.value).split("noise looks ")[1].split()[0])
    assert ratio == pytest.approx(level / 3000, abs=0.1)


def test_a_wrong_noise_pattern_is_named(run):
    with pytest.raises(fnlhpc.InputError, match="noise pattern is the likely cause"):
        run.estimate(mock(scan=None), unit="uK")


def test_a_wrong_ordering_is_named(run):
    with pytest.raises(fnlhpc.InputError, match="ordering"):
        run.estimate(hp.reorder(mock(), r2n=True), unit="uK")
    with pytest.raises(fnlhpc.InputError, match="ordering"):
        run.estimate(mock(), unit="uK", ordering="NESTED")


def test_a_strong_source_outside_the_mask_is_refused(run):
    sky = mock()
    sky[np.flatnonzero(run.setup.survey.mask)[5000]] += 5000
    with pytest.raises(fnlhpc.InputError, match="does not match"):
        run.estimate(sky, unit="uK")


def test_a_refused_map_leaves_the_simulations_and_no_fnl(tmp_path):
    sky = fnlhpc.MockSkies(runs.TINY).sky(fnl=0, seed=0)
    sky[100] += 700
    hp.write_map(tmp_path / "m.fits", sky, column_units="uK")
    config = runs.write(runs.changed(runs.TINY, channel={"map": "m.fits"}), tmp_path / "run.toml")
    assert "does not match" in runs.refusal("run", config, "--out", tmp_path / "run")
    results = json.loads((tmp_path / "run" / "results.json").read_text())
    assert results["checks"]["passed"] is False
    assert all(entry["fnl"] is None and entry["sigma"] for entry in results["estimators"].values())


@pytest.mark.parametrize(
    ("factor", "channel", "cause"),
    [
        (1e3, {}, "unit"),
        (2.725, {}, r"unit is the likely cause: all scales are 2.[5-9]\d* times too strong"),
        (0.7, {}, r"unit is the likely cause: all scales are 1.4\d* times too weak"),
        (1, {"noise_uk_arcmin": 9000}, "noise level is the likely cause"),
    ],
)
def test_what_theory_shows_is_refused_before_any_simulation(tmp_path, factor, channel, cause):
    hp.write_map(tmp_path / "m.fits", factor * mock(**channel), column_units="uK")
    config = runs.changed(CONFIG, channel={"map": str(tmp_path / "m.fits")})
    with pytest.raises(fnlhpc.InputError, match=cause):
        fnlhpc.run(config, tmp_path / "run")
    assert not (tmp_path / "run" / "chunks").exists()
