"""Arrays in a configuration, against the same values in files that healpy and NumPy write."""

import gc
import json
import tempfile

import healpy as hp
import numpy as np
import pytest

import fnlhpc
from fnlhpc.store.directory import RunDirectory
from tests import runs

NSIDE, NPIX = 16, 3072
Z = hp.pix2vec(NSIDE, np.arange(NPIX))[2]
MASK, HITS = np.abs(Z) > 0.2, np.round(100 + 80 * Z).astype(int)
BEAM = hp.gauss_beam(np.radians(4), 3 * NSIDE - 1)
BASE = runs.changed(
    runs.TINY,
    channel={"beam_fwhm_arcmin": 240, "noise_uk_arcmin": 3000, "scan": None},
    analysis={"wavelets": ["matched"]},
)


def nested(values):
    return hp.reorder(values, r2n=True)


def in_files(config, folder):
    """Return the configuration with each array written as its user would write it."""
    config = runs.changed(config)
    for table in [*config["channel"], *(t for t in config.values() if isinstance(t, dict))]:
        for key, values in table.items():
            if isinstance(values, np.ndarray):
                is_nested = "NESTED" in (table.get("ordering"), table.get(f"{key}_ordering"))
                table[key] = str(write(key, values, folder, is_nested))
    return config


def write(key, values, folder, is_nested):
    if key in ("beam", "noise_spectrum"):
        np.savetxt(folder / f"{key}.txt", np.column_stack([np.arange(values.size), values]))
        return folder / f"{key}.txt"
    for n, row in enumerate(np.ma.filled(np.ma.atleast_2d(1.0 * values), hp.UNSEEN)):
        if key.startswith("alm"):
            hp.write_alm(folder / f"{key}_{n}.fits", row)
        else:
            hp.write_map(folder / f"{key}_{n}.fits", row, nest=is_nested, dtype=row.dtype)
    return folder / f"{key}_{'*' if values.ndim == 2 else 0}.fits"


def noise(skies):
    return np.random.default_rng(0).normal(scale=13, size=(skies, NPIX))


SURVEYS = {
    "mask": {"sky": {"mask": MASK}},
    "nested mask": {"sky": {"mask": nested(1.0 * MASK), "mask_ordering": "NESTED"}},
    "masked mask": {"sky": {"mask": np.ma.array(np.ones(NPIX), mask=~MASK)}},
    "hits": {"channel": {"hits": HITS}},
    "nested hits": {"channel": {"hits": nested(HITS), "ordering": "NESTED"}},
    "variance": {"channel": {"variance": 0.02 / HITS, "unit": "mK", "noise_uk_arcmin": None}},
    "beam": {"channel": {"beam": BEAM**2, "beam_fwhm_arcmin": None}},
    "noise_spectrum": {"channel": {"noise_spectrum": 1 + BEAM, "noise_uk_arcmin": None}},
    "noise_maps": {"simulations": {"noise_maps": noise(12), "unit": "uK"}},
}


@pytest.mark.parametrize("tables", SURVEYS.values(), ids=SURVEYS)
def test_forecasts_and_mocks_are_those_of_the_files(tables, tmp_path):
    config = runs.changed(BASE, **tables)
    files = in_files(config, tmp_path)
    assert fnlhpc.forecast(config) == fnlhpc.forecast(files) != fnlhpc.forecast(BASE)
    found, expected = (fnlhpc.MockSkies(each).sky(fnl=50, seed=1) for each in (config, files))
    np.testing.assert_array_equal(found, expected)


def with_a_map_and_a_template():
    config = runs.changed(BASE, **SURVEYS["nested mask"], **SURVEYS["nested hits"])
    sky = np.ma.array(nested(fnlhpc.MockSkies(config).sky(fnl=0, seed=0)), mask=nested(1.0 * ~MASK))
    return runs.changed(
        config,
        channel={"map": sky, "unit": "uK"},
        contaminants={"template": 0.02 * np.exp(-20 * Z**2), "template_unit": "mK"},
    )


def with_own_maps():
    signal = fnlhpc.MockSkies(runs.changed(BASE, channel={"noise_uk_arcmin": None}))
    maps = nested([signal.sky(fnl=0, seed=seed) for seed in range(12)])
    own = {"maps": np.array(maps), "noise_maps": noise(12), "unit": "uK", "ordering": "NESTED"}
    return runs.changed(BASE, simulations=own | {"gaussian": 12, "pairs": 2})


def with_own_alm():
    sharp = {"beam_fwhm_arcmin": 0, "noise_uk_arcmin": None, "pixel_window": False}
    skies = fnlhpc.MockSkies(runs.changed(BASE, channel=sharp))
    pairs = [skies.pair(seed=seed) for seed in range(2)]
    alm = np.array([[hp.map2alm(part / 2.7255e6, lmax=32) for part in pair] for pair in pairs])
    own = {"alm_gaussian": alm[:, 0], "alm_nongaussian": alm[:, 1]}
    return runs.changed(BASE, simulations=own | {"gaussian": 2, "pairs": 2})


@pytest.mark.parametrize("make", [with_own_maps, with_own_alm])
def test_own_simulations_give_the_statistics_of_the_files(make, tmp_path):
    config, stored = make(), []
    for name, source in {"of [arrays]": config, "of files": in_files(config, tmp_path)}.items():
        fnlhpc.simulate(source, tmp_path / name)
        directory = RunDirectory(tmp_path / name)
        stored.append(directory.read(directory.statistics))
    for kind in ("gaussian", "pair"):
        np.testing.assert_equal(stored[0][kind], stored[1][kind])


def test_a_run_is_that_of_the_files_and_resumes_with_or_without_the_arrays(tmp_path):
    config, out = with_a_map_and_a_template(), tmp_path / "of arrays"
    expected = runs.trained(in_files(config, tmp_path), tmp_path / "of files").results
    fnlhpc.simulate(config, out, task=0, tasks=2)
    kept = {path: path.stat().st_mtime_ns for path in (out / "inputs").rglob("*.*")}
    fnlhpc.simulate(config, out)
    found = fnlhpc.train(out / "config.toml", out)
    assert found | {"map": None} == expected | {"map": None}
    assert found == json.loads((out / "results.json").read_text())
    assert kept == {path: path.stat().st_mtime_ns for path in (out / "inputs").rglob("*.*")} != {}


def test_a_run_refuses_another_array(tmp_path):
    empty = runs.changed(BASE, simulations={"gaussian": 0, "pairs": 0})
    fnlhpc.simulate(runs.changed(empty, sky={"mask": MASK}), tmp_path)
    with pytest.raises(fnlhpc.InputError, match=r"other settings: sky\.mask"):
        fnlhpc.simulate(runs.changed(empty, sky={"mask": np.abs(Z) > 0.3}), tmp_path)
    assert len(list(tmp_path.glob("inputs/*"))) == 1
    with pytest.raises(fnlhpc.InputError, match="not a finished run"):
        fnlhpc.train(runs.changed(empty, sky={"mask": MASK}), tmp_path / "typo")
    assert not (tmp_path / "typo").exists()


def test_a_run_of_arrays_can_be_moved(tmp_path):
    config = with_a_map_and_a_template()
    expected = runs.trained(config, tmp_path / "here").results
    moved = (tmp_path / "here").rename(tmp_path / "there")
    assert fnlhpc.load(moved).observed.source.startswith(str(moved))
    for source in (moved / "config.toml", config):
        assert fnlhpc.train(source, moved).estimators == expected.estimators


def test_a_forecast_checks_the_map_and_needs_no_simulations(tmp_path):
    with pytest.raises(fnlhpc.InputError, match=r"channel\[1\]\.unit"):
        fnlhpc.forecast(runs.changed(BASE, channel={"map": noise(1)[0]}))
    absent = runs.changed(BASE, simulations={"maps": str(tmp_path / "*.fits")})
    assert fnlhpc.forecast(absent) == fnlhpc.forecast(BASE)


def test_forecasts_and_mocks_leave_no_file_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    config = runs.changed(BASE, sky={"mask": MASK})
    fnlhpc.forecast(config)
    skies = fnlhpc.MockSkies(config)
    assert any(tmp_path.iterdir())
    del skies
    gc.collect()
    assert not any(tmp_path.iterdir())


SKY = noise(1)[0]
NO_BEAM, NO_NOISE = {"beam_fwhm_arcmin": None}, {"noise_uk_arcmin": None}
MISTAKES = {
    r"sky\.mask should be .* \(12 nside²,\)": {"sky": {"mask": MASK[1:]}},
    r"channel\[1\]\.beam should be": {"channel": {"beam": [BEAM, BEAM], **NO_BEAM}},
    r"simulations\.maps should be .*skies": {"simulations": {"maps": ["a.fits", "b.fits"]}},
    r"array sky\.mask: values run from": {"sky": {"mask": 5 * MASK}},
    r"array sky\.mask: .*NESTED.*sky\.mask_ordering": {"sky": {"mask": nested(1.0 * MASK)}},
    r"array channel\[1\]\.map: .*channel\[1\]\.unit": {"channel": {"map": SKY}},
    r"array channel\[1\]\.map: its nside is 8": {"channel": {"map": SKY[:768], "unit": "uK"}},
    r"array channel\[1\]\.map does not match": {"channel": {"map": SKY, "unit": "K"}},
    r"array channel\[1\]\.hits: .*zero": {"channel": {"hits": HITS * MASK}},
    r"array channel\[1\]\.beam: .*ends at l = 9": {"channel": {"beam": BEAM[:10], **NO_BEAM}},
    r"array channel\[1\]\.noise_spectrum: .*noise_spectrum_unit": {
        "channel": {"noise_spectrum": 1e-12 * BEAM, **NO_NOISE}
    },
    r"array contaminants\.template: .*template_unit": {"contaminants": {"template": SKY}},
    r"array simulations\.noise_maps\[0\]: .*simulations\.unit": {
        "simulations": {"noise_maps": noise(2), "gaussian": None}
    },
    r"array simulations\.alm_gaussian\[\d\]: .*divide": {
        "simulations": {
            "alm_gaussian": np.ones((2, 561)),
            "alm_nongaussian": np.ones((2, 561)),
            "pairs": None,
        }
    },
}


@pytest.mark.parametrize(("message", "tables"), MISTAKES.items(), ids=range(len(MISTAKES)))
def test_a_refusal_names_the_key_and_no_file(message, tables, tmp_path):
    with pytest.raises(fnlhpc.InputError, match=message) as refusal:
        fnlhpc.simulate(runs.changed(BASE, **tables), tmp_path)
    assert not any(word in str(refusal.value) for word in (str(tmp_path), "header", "TUNIT"))


@pytest.mark.parametrize("call", [fnlhpc.forecast, fnlhpc.MockSkies])
def test_forecasts_and_mocks_name_the_key_too(call):
    with pytest.raises(fnlhpc.InputError, match=r"^the array sky\.mask: values run from"):
        call(runs.changed(BASE, sky={"mask": 5 * MASK}))
