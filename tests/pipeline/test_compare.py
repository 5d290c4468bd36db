import json
import shutil
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

import fnlhpc
from fnlhpc.config.load import load_config
from fnlhpc.files.digests import file_digests
from fnlhpc.files.survey import SurveyFiles
from fnlhpc.store.directory import RunDirectory
from fnlhpc.store.shared_noise import describe_shared_noise
from tests import runs


@pytest.fixture(scope="module")
def maps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("maps")
    for seed, name in enumerate("ab"):
        fnlhpc.mock(runs.SMALL, folder / f"{name}.fits", fnl=0, seed=seed)
    shutil.copy(folder / "a.fits", folder / "copy.fits")
    return folder


@pytest.fixture(scope="module")
def measured(small_run, maps):
    """The directory of a run with a map."""
    config = runs.changed(runs.SMALL, channel={"map": str(maps / "a.fits")})
    fnlhpc.train(config, shutil.copytree(small_run, maps / "run"))
    return maps / "run"


def fnl_of(directory, name):
    return json.loads((directory / "results.json").read_text())["estimators"][name]["fnl"]


def test_it_uses_the_skies_that_two_runs_share(maps, tmp_path):
    base = runs.changed(
        runs.TINY,
        channel={"map": str(maps / "a.fits")},
        simulations={"gaussian": 800, "pairs": 150},
        analysis={"wavelets": ["matched"]},
    )
    config, first, second = runs.changed(base, sky={"lmax": 20}), tmp_path / "1", tmp_path / "2"
    runs.trained(base, first)
    runs.trained(config, second)
    result = runs.json_of("compare", first, second)
    assert list(result["estimators"]) == ["matched/nn", "matched/wls"]
    entry = result["estimators"]["matched/wls"]
    difference = fnl_of(second, "matched/wls") - fnl_of(first, "matched/wls")
    assert entry["difference"] == pytest.approx(difference)
    assert entry["significance"] == pytest.approx(difference / entry["scatter"])
    # For nested optimal estimators, the variances subtract. Independent skies would add them.
    bounds = [fnlhpc.forecast(each)["sigma"] for each in (config, base)]
    expected = np.sqrt(bounds[0] ** 2 - bounds[1] ** 2)
    error = np.hypot(entry["scatter_error"], 0.03 * expected)
    assert abs(entry["scatter"] - expected) < 2.5 * error < 0.1 * expected
    printed = runs.command("compare", first, second).stdout
    assert "matched/wls" in printed
    assert "rightly share" in printed
    assert "different names" not in printed


def test_runs_with_other_seeds_are_refused(small_run, tmp_path):
    runs.trained(runs.changed(runs.TINY, seed=2, analysis={"wavelets": ["matched"]}), tmp_path)
    assert "seed" in runs.refusal("compare", small_run, tmp_path)


def test_a_run_does_not_differ_from_itself(measured):
    for entry in fnlhpc.compare(measured, str(measured))["estimators"].values():
        assert (entry["difference"], entry["scatter"], entry["significance"]) == (0, 0, None)
    assert "hw/wls" in runs.command("compare", measured, measured).stdout


def test_a_map_that_was_replaced_between_two_runs_is_another_map(measured, maps, tmp_path):
    config = runs.changed(runs.SMALL, channel={"map": str(tmp_path / "sky.fits")})
    for name in "ab":
        shutil.copy(maps / f"{name}.fits", tmp_path / "sky.fits")
        fnlhpc.train(config, shutil.copytree(measured, tmp_path / name))
    (tmp_path / "sky.fits").unlink()
    assert "rightly share" in fnlhpc.compare(measured, tmp_path / "a")["noise"]
    assert "different names" in fnlhpc.compare(tmp_path / "a", tmp_path / "b")["noise"]


def test_an_estimator_that_failed_costs_only_its_own_line(measured, tmp_path):
    directory = RunDirectory(shutil.copytree(measured, tmp_path / "run"))
    with h5py.File(directory.models, "r+") as models:
        del models["estimators/local/hw/nn"]
    results = directory.read_results()
    entries = results["shapes"]["local"]["estimators"]
    del entries["hw/nn"], entries["smhw/nn"]
    entries["hw/wls"]["fnl"] = None
    directory.results.write_text(json.dumps(results))
    for pair in [(measured, directory.path), (directory.path, measured)]:
        found = fnlhpc.compare(*pair)["estimators"]
        differences = {name: entry["difference"] for name, entry in found.items()}
        assert differences == {"matched/nn": 0, "matched/wls": 0, "smhw/wls": 0, "hw/wls": None}
        assert not runs.command("compare", *pair).exit_code


V = runs.SMALL["channel"][0]
W = V | {"beam_fwhm_arcmin": 100}
A, B, COPY = ({"map": f"{name}.fits"} for name in ("a", "b", "copy"))
NAMED = {"name": "V"}
VERDICTS = ("rightly share", "upper limit", "too small", "same name", "different names")


def of(*channels, **tables):
    return runs.changed(runs.SMALL, channel=list(channels), **tables)


def own(pattern):
    return of(V, simulations={"noise_maps": pattern})


def untrained(source):
    """Return as much of a run as the advice reads."""
    config = load_config(source)
    paths = [channel.map for channel in config.channel if channel.map]
    digests = dict(zip(map(str, paths), file_digests(paths, listed_as="maps"), strict=True))
    setup = SimpleNamespace(survey=SurveyFiles(config).instrument)
    return SimpleNamespace(config=config, setup=setup, models=SimpleNamespace(digests=digests))


SITUATIONS = {
    "one map": (of(V | A), of(V | A), ["rightly share"]),
    "a copy": (of(V | A), of(V | COPY), ["rightly share"]),
    "one of two maps": (of(V | A), of(W | B, V | A), ["rightly share"]),
    "two beams for one map": (of(V | A), of(W | A), ["upper limit", "same name"]),
    "that advice followed": (of(V | A | NAMED), of(W | A | NAMED), ["rightly share"]),
    "two nsides": (of(V | A), of(V | A, sky=runs.TINY["sky"]), ["upper limit", "same map"]),
    "half-missions": (of(V | A), of(V | B), ["too small", "different names"]),
    "named apart": (of(V | A | NAMED), of(V | B), ["independent", "same name"]),
    "one half against both": (of(V | A), of(V | A, V | B), ["rightly share"]),
    "the other half against both": (of(V | B), of(V | A, V | B), list(VERDICTS[1:])),
    "no maps": (of(V), of(V), ["as two analyses of one map"]),
    "one run with no map": (of(V), of(V | A), ["as two analyses of one map"]),
    "no noise": (of(V | A), of({"beam_fwhm_arcmin": 120} | A), ["none to share"]),
    "the same noise files": (own("a*"), own("a*"), ["same simulations"]),
    "other noise files": (own("a*"), own("b*"), ["sorted order"]),
    "noise files in one run": (own("a*"), of(V), ["upper limit"]),
}


@pytest.mark.parametrize(("first", "second", "phrases"), SITUATIONS.values(), ids=SITUATIONS)
def test_the_advice_on_noise_fits_the_situation(maps, monkeypatch, first, second, phrases):
    monkeypatch.chdir(maps)
    one, other = untrained(first), untrained(second)
    advice = describe_shared_noise(one, other)
    assert {phrase for phrase in (*VERDICTS, *phrases) if phrase in advice} == set(phrases)
    if "copy.fits" not in str(second):  # runs that recorded no digests go by their paths
        one.models.digests = other.models.digests = {}
        assert describe_shared_noise(one, other) == advice
