"""Users' own simulations, with noise that is correlated and uneven."""

import healpy as hp
import numpy as np
import pytest

import fnlhpc
from fnlhpc.wavelets.statistics import join
from tests import runs

NOISELESS = runs.changed(
    runs.SMALL,
    channel={"noise_uk_arcmin": None, "scan": None},
    simulations={"gaussian": None, "pairs": 50},
    analysis={"wavelets": ["matched", "hw"]},
)
X, _, Z = hp.pix2vec(32, np.arange(12 * 32**2))


def noise_map(index):
    white = np.random.default_rng([7, index]).normal(size=Z.size)
    return 90 * (0.4 + Z**2 + 0.2 * X) * hp.smoothing(white, fwhm=np.radians(2.5), iter=0)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, signal = tmp_path_factory.mktemp("own"), fnlhpc.MockSkies(NOISELESS)
    for index in range(300):
        sky, noise = signal.sky(fnl=0, seed=index), noise_map(index)
        for name, values in (("cmb", sky), ("noise", noise), ("total", sky + noise)):
            hp.write_map(folder / f"{name}_{index}.fits", values / 1e6, dtype="f", column_units="K")
    return folder


@pytest.mark.parametrize(
    "patterns",
    [{"noise_maps": "noise"}, {"maps": "cmb", "noise_maps": "noise"}, {"maps": "total"}],
    ids=["noise", "signal and noise", "whole skies"],
)
def test_the_error_bar_is_that_of_fresh_skies_like_the_files(files, tmp_path, patterns):
    table = {key: str(files / f"{name}_*.fits") for key, name in patterns.items()}
    run = runs.trained(runs.changed(NOISELESS, simulations=table), tmp_path)
    signal = fnlhpc.MockSkies(NOISELESS)
    fresh = [signal.sky(fnl=0, seed=index) + noise_map(index) for index in range(1000, 1300)]
    statistics = join([run.statistics(sky[None].astype("f4")) for sky in fresh])
    noiseless_bound = fnlhpc.forecast(NOISELESS)["sigma"]
    for bank in ("matched", "hw"):
        estimator = run.estimators[bank]
        scatter = estimator.estimate(statistics.of(bank), "wls")["fnl"].std()
        sigma = estimator.methods["wls"].calibration.sigma
        error = np.hypot(scatter / np.sqrt(2 * 300), sigma.error)
        assert abs(scatter - sigma.value) < 2.5 * error
        assert sigma.value > noiseless_bound + 5 * error
    assert run.estimate(fresh[0], unit="uK", lensing_isw=False)["checks"]["passed"]


def test_a_run_grows_when_files_are_added_and_refuses_a_changed_one(files, tmp_path):
    def link(name, index):
        (tmp_path / f"n_{index}.fits").unlink(missing_ok=True)
        (tmp_path / f"n_{index}.fits").symlink_to(files / f"{name}_{index}.fits")

    config = runs.changed(NOISELESS, simulations={"noise_maps": str(tmp_path / "n_*"), "pairs": 2})
    for count in (5, 8):
        for index in range(count):
            link("noise", index)
        fnlhpc.simulate(config, tmp_path / "run")
        assert runs.json_of("status", tmp_path / "run")["done"]["gaussian"] == count
    link("total", 7)
    with pytest.raises(fnlhpc.InputError, match=r"noise_maps\[8\]"):
        fnlhpc.simulate(config, tmp_path / "run")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"gaussian": 400}, "matches 300 files"),
        ({"pairs": 250}, "350 are needed"),
        ({"rotations": True}, "do not combine"),
    ],
)
def test_counts_that_the_files_cannot_supply_are_refused(files, tmp_path, table, message):
    config = runs.changed(NOISELESS, simulations={"maps": str(files / "total_*"), **table})
    with pytest.raises(fnlhpc.InputError, match=message):
        fnlhpc.run(config, tmp_path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"channel": {"beam_fwhm_arcmin": 0}}, "beam"), ({"cosmology": {"As": 3e-10}}, "unit")],
)
def test_maps_unlike_the_declared_signal_are_refused(files, tmp_path, change, cause):
    table = {"maps": str(files / "cmb_*"), "gaussian": 120, "pairs": 20}
    config = runs.changed(
        NOISELESS, simulations=table, analysis={"wavelets": ["matched"]}, **change
    )
    with pytest.raises(fnlhpc.InputError, match=f"response to f_NL would be wrong.*{cause}"):
        runs.trained(config, tmp_path)
