import shutil
from pathlib import Path

import numpy as np
import pytest

from fnlhpc.files.fingerprint import fingerprint
from fnlhpc.files.survey import SurveyFiles
from tests.files.fixtures import MASK, NPIX, SKY_UK, make_config, write_map

CHANNEL = {"map": "sky.fits", "beam": "beam.txt", "sigma0": 3}
TABLES = {"sky": {"mask": "mask.fits"}, "simulations": {"noise_maps": "noise_*.fits"}}


def fingerprint_of(channel, **tables):
    return fingerprint(SurveyFiles(make_config(channel, **tables)))


def write_sky(sky=SKY_UK, counts=7.0, unit="mK"):
    write_map("sky.fits", {"T": sky, "N_OBS": np.full(NPIX, counts)}, unit=unit)


@pytest.fixture
def changed(tmp_path, monkeypatch):
    """Return a function that lists the keys that differ from those of a first configuration."""
    (tmp_path / "first").mkdir()
    monkeypatch.chdir(tmp_path / "first")
    write_sky()
    write_map("mask.fits", MASK)
    write_map("noise_1.fits", SKY_UK)
    np.savetxt("beam.txt", np.ones(48))
    before = fingerprint_of(CHANNEL, **TABLES)

    def keys(channel=None, **tables):
        merged = {k: TABLES[k] | tables.pop(k, {}) for k in TABLES} | tables
        after = fingerprint_of(CHANNEL | (channel or {}), **merged)
        return {key for key, _ in before.items() ^ after.items()}

    return keys


def test_what_does_not_shape_the_simulations_stays_out(changed, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path.cwd(), tmp_path / "moved"))
    write_sky(-SKY_UK)
    write_map("mask.fits.gz", 1.0 * MASK, ordering="NESTED")
    use = {"linear_term": False, "theory_weights": False, "normalisation": "own"}
    assert not changed(
        sky={"nside": None, "lmax": 32, "mask": "mask.fits.gz"},
        simulations={"gaussian": 5, "pairs": 6},
        analysis=use | {"lensing_isw": True, "wavelets": ["hw", "smhw", "matched"]},
        network={"classes": 5},
        contaminants={"point_sources": "fit"},
    )
    # These do not combine with noise_maps, so that key's going is the only change.
    more_skies = {"noise_maps": None, "test_pairs": 7, "rotations": True}
    assert changed(simulations=more_skies) == {
        "simulations.noise_maps",
        "simulations.noise_maps[1]",
    }


@pytest.mark.parametrize(
    ("tables", "key"),
    [
        ({"seed": 2}, "seed"),
        ({"cosmology": {"ns": 1}}, "cosmology.ns"),
        ({"cosmology": {"lensed": False}}, "cosmology.lensed"),
        ({"sky": {"lmax": 30}}, "sky.lmax"),
        ({"sky": {"lmin": 3}}, "sky.lmin"),
        ({"sky": {"mask": {"f_sky": 0.7}}}, "sky.mask"),
        ({"channel": {"name": "V"}}, "channel[1].name"),
        ({"channel": {"sigma0": 4}}, "channel[1].sigma0"),
        ({"channel": {"pixel_window": False}}, "channel[1].pixel_window"),
        ({"analysis": {"hw_levels": 1}}, "analysis.hw_levels"),
        ({"analysis": {"matched_filters": 4}}, "analysis.matched_filters"),
        ({"analysis": {"smhw_scales_arcmin": [90]}}, "analysis.smhw_scales_arcmin"),
        ({"simulations": {"unit": "uK"}}, "simulations.unit"),
    ],
)
def test_a_changed_key_is_named(tables, key, changed):
    assert changed(**tables) == {key}


@pytest.mark.parametrize(
    ("edit", "key"),
    [
        (lambda: write_sky(counts=8.0), "channel[1].hits"),
        (lambda: write_sky(unit="K"), "channel[1].unit"),
        (lambda: write_map("mask.fits", ~MASK), "sky.mask"),
        (lambda: np.savetxt("beam.txt", np.full(48, 0.99)), "channel[1].beam"),
        (lambda: write_map("noise_1.fits", -SKY_UK), "simulations.noise_maps[1]"),
        (lambda: write_map("noise_2.fits", -SKY_UK), "simulations.noise_maps[2]"),
    ],
)
def test_changed_contents_are_named(edit, key, changed):
    edit()
    assert changed() == {key}


def test_curves_hash_as_they_do_in_stored_runs(tmp_path):
    """The hashes are those that version 0.1.0 wrote for these files."""
    beam, noise = tmp_path / "beam.txt", tmp_path / "noise.txt"
    beam.write_text("".join(f"{l} {0.99 - l / 100:.2f}\n" for l in range(2, 60)))
    noise.write_text("# mK^2\n" + "".join(f"{l} {l}e-7\n" for l in range(2, 60)))
    keys = {"beam": beam, "noise_spectrum": noise, "noise_spectrum_form": "D_l"}
    entries = fingerprint_of(keys)
    assert entries["channel[1].beam"] == "sha256:093ba75d91f3c333"
    assert entries["channel[1].noise_spectrum"] == "sha256:c34874efe638346b"
