"""The Python API, called as a notebook calls it."""

import numpy as np
import pytest
from astropy.io import fits

import fnlhpc
from fnlhpc import Classifier, WaveletStatistics
from tests import launch, runs

SKY = np.random.default_rng(0).normal(size=3072) ** 2
WINDOWS = np.tri(3, 25, 12)
FNL = np.linspace(-100, 100, 40)
ROWS = FNL[:, None] / 50 + np.random.default_rng(1).normal(size=(40, 2))


class Located:
    """Any object that has a path."""

    def __init__(self, path):
        self.path = path

    def __fspath__(self):
        return str(self.path)


def classifier(statistics=ROWS, fnl=FNL, skies=range(40), **options):
    return Classifier(statistics, fnl, skies=skies, **options)


@pytest.mark.parametrize("number", [np.int64, np.uint8, np.float32, float, str])
def test_any_spelling_of_a_whole_number_gives_the_same_result(number):
    def results(whole):
        skies = fnlhpc.MockSkies(runs.changed(runs.TINY, seed=whole(2)), threads=whole(1))
        sky = skies.sky(fnl=whole(100), seed=whole(3))
        scales = np.array([whole(120), whole(240)])
        wavelets = WaveletStatistics(whole(16), lmax=whole(24), scales_arcmin=scales)
        network = classifier(classes=whole(3), hidden_nodes=whole(0), seed=whole(1))
        return sky, wavelets(sky), network.raw_fnl(ROWS)

    np.testing.assert_equal(results(number), results(int))


def test_a_configuration_may_hold_numpy_values():
    def forecast(nside, lensed, wavelets, scales):
        analysis = {"wavelets": wavelets, "smhw_scales_arcmin": scales}
        tables = {"sky": {"nside": nside}, "cosmology": {"lensed": lensed}, "analysis": analysis}
        return fnlhpc.forecast(runs.changed(runs.TINY, **tables))

    found = forecast(np.int32(16), np.False_, np.array(["smhw"]), np.arange(100, 400, 100))
    assert found == forecast(16, False, ["smhw"], [100, 200, 300])


def test_lists_and_labels_serve_as_arrays():
    mask = np.arange(3072) > 100
    expected = WaveletStatistics(16, WINDOWS, mask=mask)(SKY)
    statistics = WaveletStatistics(16, WINDOWS.tolist(), lmax=24, mask=(1.0 * mask).tolist())
    np.testing.assert_array_equal(statistics(np.where(mask, SKY, np.nan).tolist()), expected)
    named = classifier(ROWS.tolist(), FNL.tolist(), [f"sky {i:02}" for i in range(40)])
    np.testing.assert_array_equal(named.raw_fnl(ROWS[0].tolist()), classifier().raw_fnl(ROWS[0]))


def test_paths_may_be_any_path_like_object_and_may_start_at_home(small_run, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    config = Located(runs.write(runs.TINY, tmp_path / "tiny.toml"))
    fnlhpc.mock(config, "~/sky.fits", fnl=np.float32(50), seed=np.int64(4))
    header = fits.getheader(tmp_path / "sky.fits", 1)
    assert (header["FNL"], header["SEED"]) == (50, 4)
    assert fnlhpc.forecast("~/tiny.toml") == fnlhpc.forecast(runs.TINY)
    run = Located(small_run)
    assert fnlhpc.compare(run, run) == fnlhpc.compare(small_run, small_run)
    assert fnlhpc.load(run).headline == "matched/nn"


REFUSALS = [
    ("config", lambda: fnlhpc.forecast(None)),
    ("config", lambda: fnlhpc.run([runs.TINY], "out")),
    ("configuration: seed", lambda: fnlhpc.forecast(runs.changed(runs.TINY, seed=np.True_))),
    ("out", lambda: fnlhpc.run(runs.TINY, None)),
    ("out", lambda: fnlhpc.simulate(runs.TINY, "")),
    ("out", lambda: fnlhpc.mock(runs.TINY, b"sky.fits", fnl=0, seed=0)),
    ("threads", lambda: fnlhpc.run(runs.TINY, "out", threads=0)),
    ("threads", lambda: fnlhpc.train(runs.TINY, "out", threads=1.5)),
    ("threads", lambda: fnlhpc.write_report(runs.TINY, "out", threads=True)),
    ("threads", lambda: fnlhpc.load("out", threads="many")),
    ("threads", lambda: fnlhpc.MockSkies(runs.TINY, threads=0)),
    ("threads", lambda: WaveletStatistics(16, threads=-1)),
    ("task", lambda: fnlhpc.simulate(runs.TINY, "out", task=0.5, tasks=2)),
    ("tasks", lambda: fnlhpc.simulate(runs.TINY, "out", task=0, tasks=np.True_)),
    ("hidden_nodes", lambda: fnlhpc.scan(runs.TINY, "out", hidden_nodes=[])),
    ("classes", lambda: fnlhpc.scan(runs.TINY, "out", classes="59")),
    (r"classes\[1\]", lambda: fnlhpc.scan(runs.TINY, "out", classes=np.array([5, 9.5]))),
    ("directory", lambda: fnlhpc.load(None)),
    ("run", lambda: fnlhpc.figures.overview(None)),
    ("second", lambda: fnlhpc.compare("out", {"headline": "hw/nn"})),
    ("fnl", lambda: fnlhpc.mock(runs.TINY, "sky.fits", fnl=np.nan, seed=0)),
    ("fnl", lambda: fnlhpc.mock(runs.TINY, "sky.fits", fnl=1e7, seed=0)),
    ("fnl", lambda: fnlhpc.MockSkies(runs.TINY).sky(fnl=np.array([0, 100]), seed=0)),
    ("seed", lambda: fnlhpc.MockSkies(runs.TINY).sky(fnl=0, seed=0.5)),
    ("seed", lambda: fnlhpc.MockSkies(runs.TINY).pair(seed=-1)),
    ("nside", lambda: WaveletStatistics(17)),
    ("nside", lambda: WaveletStatistics(None)),
    ("lmax", lambda: WaveletStatistics(16, "hw", lmax=100)),
    ("lmax", lambda: WaveletStatistics(16, WINDOWS, lmax=16)),
    ("wavelet", lambda: WaveletStatistics(16, "needlet")),
    ("wavelet", lambda: WaveletStatistics(16, ["smhw", "hw"])),
    ("wavelet", lambda: WaveletStatistics(16, [])),
    ("wavelet", lambda: WaveletStatistics(16, WINDOWS.T)),
    ("wavelet", lambda: WaveletStatistics(16, WINDOWS * np.nan)),
    ("wavelet", lambda: WaveletStatistics(16, WINDOWS * 1j)),
    ("wavelet", lambda: WaveletStatistics(16, np.tri(3, 25))),
    ("wavelet", lambda: WaveletStatistics(16, [np.ones(25), np.ones(20)])),
    ("scales_arcmin", lambda: WaveletStatistics(16, "hw", scales_arcmin=[100])),
    ("scales_arcmin", lambda: WaveletStatistics(16, WINDOWS, scales_arcmin=[100])),
    ("scales_arcmin", lambda: WaveletStatistics(16, scales_arcmin=[])),
    ("scales_arcmin", lambda: WaveletStatistics(16, scales_arcmin=[100, -1])),
    ("mask", lambda: WaveletStatistics(16, mask=np.full(3072, 0.5))),
    ("mask", lambda: WaveletStatistics(16, mask=np.zeros(3072))),
    ("mask", lambda: WaveletStatistics(16, mask=np.ones(768))),
    ("mask", lambda: WaveletStatistics(16, mask="mask.fits")),
    ("sky", lambda: WaveletStatistics(16)(np.full(3072, np.nan))),
    ("sky", lambda: WaveletStatistics(16)(np.zeros(3072))),
    ("sky", lambda: WaveletStatistics(16)(SKY[:768])),
    ("sky", lambda: WaveletStatistics(16)([SKY, SKY])),
    ("sky", lambda: WaveletStatistics(16)("sky.fits")),
    ("statistics", lambda: classifier(np.ones((40, 2)))),
    ("statistics", lambda: classifier(np.ma.masked_less(ROWS, 0))),
    ("statistics, fnl and skies", lambda: classifier(fnl=FNL[1:])),
    ("statistics", lambda: classifier().raw_fnl(ROWS[:, :1])),
    ("statistics", lambda: classifier().probabilities([np.nan, 0])),
    ("fnl", lambda: classifier(fnl=np.ones(40))),
    ("skies", lambda: classifier(skies=np.zeros(40))),
    ("skies", lambda: classifier(skies=[*range(39), np.nan])),
    ("skies", lambda: classifier(skies=[*range(39), None])),
    ("classes", lambda: classifier(classes=1)),
    ("hidden_nodes", lambda: classifier(hidden_nodes=True)),
    ("seed", lambda: classifier(seed=None)),
]


@pytest.mark.parametrize(("name", "call"), REFUSALS, ids=[name for name, _ in REFUSALS])
def test_a_mistake_is_refused_by_name_and_writes_nothing(name, call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(fnlhpc.InputError, match=rf"^{name}\W"):
        call()
    assert not any(tmp_path.iterdir())


def test_a_mistake_on_one_rank_ends_the_job(tmp_path):
    call = "fnlhpc.simulate('demo', 'out', threads=MPI.COMM_WORLD.rank)"
    job = launch.run("-c", f"import fnlhpc; from mpi4py import MPI; {call}", ranks=2, cwd=tmp_path)
    assert job.returncode == 2
    assert job.stderr.count("Error: threads") == 1


def test_a_loaded_run_serves_as_its_directory(small_run):
    run = fnlhpc.load(small_run)
    assert fnlhpc.compare(run, run) == fnlhpc.compare(small_run, small_run)


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ({"lensing_isw": "perhaps"}, "lensing_isw"),
        ({"unit": 3}, "unit"),
        ({"ordering": "Z"}, "ordering"),
    ],
)
def test_estimate_names_a_bad_argument(small_run, arguments, name):
    with pytest.raises(fnlhpc.InputError, match=name):
        fnlhpc.load(small_run).estimate(np.zeros(12 * 32**2), **{"unit": "uK", **arguments})
