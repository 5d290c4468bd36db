"""Users' own simulations that would give a wrong error bar, response or zero point."""

import healpy as hp
import numpy as np
import pytest

import fnlhpc
from fnlhpc.harmonics.alm import resize
from fnlhpc.sky.realisation import PAIR
from fnlhpc.sky.simulator import Simulator
from tests import runs
from tests.healpy_skies import Sky, survey

CONFIG = survey(32, 120, 2000, simulations={"gaussian": None, "pairs": 20})
FILES = 150


def write(folder, maps):
    for index, values in enumerate(maps):
        hp.write_map(folder / f"sim_{index}.fits", values, dtype="f", column_units="uK")
    return str(folder / "sim_*.fits")


@pytest.fixture(scope="module")
def skies():
    made = [Sky(CONFIG, seed) for seed in range(FILES)]
    return np.array([sky.signal() for sky in made]), np.array([sky.noise() for sky in made])


@pytest.mark.parametrize(
    ("key", "make"),
    [
        ("maps", lambda signal, noise: signal[0] + noise),
        ("maps", lambda signal, noise: signal[np.arange(FILES) % 10] + noise),
        ("maps", lambda signal, noise: np.vstack([signal[:-1], -signal[7]]) + noise),
        ("noise_maps", lambda _, noise: 3 * noise[np.arange(FILES) % 10]),
    ],
    ids=["one sky", "ten skies", "one sky negated", "ten noises"],
)
def test_repeated_realisations_are_refused(skies, tmp_path, key, make):
    config = runs.changed(CONFIG, simulations={key: write(tmp_path, make(*skies))})
    with pytest.raises(fnlhpc.InputError, match=rf"{key} repeat a realisation.*sim_\d+.fits and"):
        runs.trained(config, tmp_path / "run")


def test_maps_with_another_gain_are_not_taken_for_noisier_ones(skies, tmp_path):
    config = runs.changed(CONFIG, simulations={"maps": write(tmp_path, 1.1 * skies[0] + skies[1])})
    with pytest.raises(fnlhpc.InputError, match=r"response to f_NL would be wrong.*gain"):
        runs.trained(config, tmp_path / "run")


def test_whole_skies_given_as_noise_are_named_in_the_maps_refusal(skies, tmp_path):
    config = runs.changed(CONFIG, simulations={"noise_maps": write(tmp_path, np.add(*skies))})
    run = runs.trained(config, tmp_path / "run")
    with pytest.raises(fnlhpc.InputError, match="noise_maps hold the noise alone"):
        run.estimate(Sky(CONFIG, 1000).observed(), unit="uK")


def test_a_residual_that_simulations_and_data_share_is_removed_and_shown(skies, tmp_path):
    spikes = np.random.default_rng(0).random(12 * 32**2) < 0.01
    residual = hp.smoothing(spikes - spikes.mean(), fwhm=np.radians(2), iter=0)
    residual *= 25 / residual.std()
    config = runs.changed(CONFIG, simulations={"noise_maps": write(tmp_path, skies[1] + residual)})
    run = runs.trained(config, tmp_path / "run")
    # A sky's own estimate cancels against its negation's, which leaves the residual's.
    fresh = [Sky(CONFIG, seed).observed() for seed in range(1000, 1030)]
    results = [run.estimate(s * sky + residual, unit="uK") for sky in fresh for s in (1, -1)]
    entries = [result["estimators"]["matched/wls"] for result in results]
    means = np.reshape([entry["fnl"] for entry in entries], (-1, 2)).mean(axis=1)
    shift = entries[0]["shifts"]["simulation_mean"]
    error = np.hypot(shift["error"], means.std() / np.sqrt(len(means)))
    assert shift["subtracted"]
    assert abs(means.mean()) < 2.5 * error < 0.6 * abs(shift["shift"])
    hp.write_map(tmp_path / "sky.fits", fresh[0] + residual, column_units="uK")
    assert (
        "your maps' mean"
        in runs.command("estimate", run.directory.path, tmp_path / "sky.fits").stdout
    )


def test_lensing_comes_off_once_whatever_the_maps_hold(skies, tmp_path, monkeypatch):
    monkeypatch.setattr("fnlhpc.config.lensing.NEGLIGIBLE_SHIFT", 0.0)  # as at Planck's size
    hp.write_map(tmp_path / "sky.fits", Sky(CONFIG, 1000).observed(), column_units="uK")
    config = runs.changed(
        CONFIG,
        channel={"map": str(tmp_path / "sky.fits")},
        simulations={"maps": write(tmp_path, np.add(*skies))},
        analysis={"lensing_isw": True},
    )
    with pytest.raises(fnlhpc.InputError, match=r"twice.*\[simulations\], set lensing_isw"):
        fnlhpc.run(config, tmp_path / "run")
    assert not (tmp_path / "run" / "chunks").exists()

    def entry(**tables):
        fnlhpc.simulate(runs.changed(config, **tables), tmp_path / "run")
        results = fnlhpc.train(runs.changed(config, **tables), tmp_path / "run")
        return results["estimators"]["matched/wls"]

    mean_alone = entry(analysis={"lensing_isw": False})
    holding, lacking = (entry(simulations={"lensing_isw": holds}) for holds in (True, False))
    shift = lacking["shifts"]["lensing_isw"]["shift"]
    assert holding["fnl"] == pytest.approx(mean_alone["fnl"], abs=1e-3 * abs(shift))
    assert lacking["fnl"] == pytest.approx(mean_alone["fnl"] - shift, abs=0.03 * abs(shift))


@pytest.fixture(scope="module")
def pairs(small_run):
    setup = fnlhpc.load(small_run).setup
    simulator = Simulator(setup.survey, setup.factors, seed=99)
    skies = (simulator.alm(PAIR, index) for index in range(20))
    return [[resize(alm, setup.survey.lmax)[0] for alm in sky.terms] for sky in skies]


def alm_config(folder, pairs):
    for index, pair in enumerate(pairs):
        for name, alm in zip(("l", "nl"), pair, strict=True):
            hp.write_alm(folder / f"{name}_{index}.fits", alm.astype(complex) / 2.725e6)
    patterns = {"alm_gaussian": str(folder / "l_*"), "alm_nongaussian": str(folder / "nl_*")}
    return runs.changed(
        runs.SMALL, simulations={**patterns, "pairs": None}, analysis={"wavelets": ["matched"]}
    )


@pytest.mark.parametrize(
    ("factor", "offset", "message"),
    [
        (5 / 3, 0, r"is 1\.67 ± .*5/3 between ζ and Φ"),
        (-1, 0, "sign"),
        (1.25, 0, r"is 1\.25 ± "),
        (1, 1, "other skies"),
    ],
)
def test_non_gaussian_parts_with_another_response_are_refused_at_once(
    pairs, tmp_path, factor, offset, message
):
    wrong = [(pairs[i][0], factor * pairs[i - offset][1]) for i in range(len(pairs))]
    with pytest.raises(fnlhpc.InputError, match=message):
        fnlhpc.run(alm_config(tmp_path, wrong), tmp_path / "run")
    assert not (tmp_path / "run" / "chunks").exists()


def test_a_repeated_pair_is_refused(pairs, tmp_path):
    with pytest.raises(fnlhpc.InputError, match=r"alm_gaussian repeat.*l_3.fits and .*l_20.fits"):
        runs.trained(alm_config(tmp_path, [*pairs, pairs[3]]), tmp_path / "run")


def test_another_codes_pairs_are_held_to_the_same_response(shared_data, tmp_path):
    def read(part):
        paths = sorted((shared_data / "injected").glob(f"alm_{part}_*"))
        return [2.725e6 * hp.read_alm(path) for path in paths]

    for factor, folder in ((1, tmp_path / "right"), (5 / 3, tmp_path / "wrong")):
        folder.mkdir()
        config = alm_config(folder, zip(read("l"), factor * np.array(read("nl")), strict=True))
        config = runs.changed(config, simulations={"gaussian": 0})
        if factor == 1:
            fnlhpc.simulate(config, folder / "run")
    with pytest.raises(fnlhpc.InputError, match="5/3 between"):
        fnlhpc.simulate(config, folder / "run")
