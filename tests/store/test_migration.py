"""Runs stored in format 1 must open, whole, in every later release. Never regenerate their files.

Release 0.1.0 wrote both: `run` is finished, and `unfinished` has the chunks of one task in eight.
It also gave `estimate.json` for the first, and `once-finished.json` when it completed the second.
"""

import hashlib
import itertools
import json
import os
import shutil
import tomllib
from pathlib import Path

import h5py
import healpy as hp
import numpy as np
import pytest

import fnlhpc
from fnlhpc.config import load
from fnlhpc.files import atomic
from fnlhpc.store.directory import RunDirectory
from fnlhpc.store.hdf5 import by_path
from tests import runs

STORED = Path(__file__).parents[1] / "data" / "format-1"
EXPECTED = json.loads((STORED / "estimate.json").read_text())[0]
UNFINISHED = tomllib.loads((STORED / "unfinished.toml").read_text())


@pytest.fixture
def finished(tmp_path):
    return shutil.copytree(STORED / "run", tmp_path / "run")


@pytest.fixture
def unfinished(tmp_path):
    return shutil.copytree(STORED / "unfinished", tmp_path / "run")


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in files}


def formats(folder):
    found = set()
    for path in folder.glob("*.h5"):
        with h5py.File(path) as file:
            found.add(file.attrs["format_version"])
    return found


def assert_same_estimates(directory):
    found = fnlhpc.load(directory).estimate(STORED / "sky.fits")
    assert found["checks"]["passed"]
    assert found["estimators"].keys() == EXPECTED["estimators"].keys()
    for name, expected in EXPECTED["estimators"].items():
        for key in ("fnl", "fnl_raw", "sigma", "interval95"):
            tolerance = 0.01 * expected["sigma"]
            assert found["estimators"][name][key] == pytest.approx(expected[key], abs=tolerance)


def test_a_finished_run_gives_the_same_estimate_and_is_left_as_it_is(finished, instruction_set):
    assert_same_estimates(finished)
    assert contents(finished) == contents(STORED / "run")


def test_it_is_migrated_with_no_new_simulation_or_training(finished, capsys):
    fnlhpc.write_report(finished / "config.toml", finished)
    assert "Migrating" in capsys.readouterr().err
    assert formats(finished) == {2}
    assert len(list(finished.glob("chunks/*/*"))) == 1
    assert (finished / "report.html").is_file()
    assert_same_estimates(finished)


def test_it_trains_again_and_grows_from_its_chunks(finished):
    (finished / "models.h5").unlink()
    fnlhpc.train(finished / "config.toml", finished)
    assert_same_estimates(finished)

    # One chunk is kept. The rest are made again, and must agree with the stored statistics.
    directory, chunk = RunDirectory(finished), finished / "chunks" / "pair-000" / "000000.h5"
    stored, written = directory.read(directory.statistics), chunk.stat().st_mtime_ns
    directory.statistics.unlink()
    fnlhpc.simulate(finished / "config.toml", finished)
    assert chunk.stat().st_mtime_ns == written
    remade = directory.read(directory.statistics)
    for kind in ("gaussian", "pair"):
        for name, old in by_path(stored[kind]).items():
            change = np.abs(by_path(remade[kind])[name] - old)
            assert (change <= 0.01 * old.std(axis=0)).all(), (kind, name)
    assert_same_estimates(finished)


def test_an_unfinished_run_resumes_and_ends_as_it_would_have(unfinished):
    chunks = contents(unfinished / "chunks")
    found = runs.trained(UNFINISHED, unfinished).results.estimators
    assert contents(unfinished / "chunks").items() > chunks.items()
    assert formats(unfinished) == {2}
    for name, expected in json.loads((STORED / "once-finished.json").read_text()).items():
        figures = {key: (found[name] | found[name].gaussian)[key] for key in expected}
        assert figures == pytest.approx(expected, abs=0.02 * expected["sigma"]), name


def test_a_kill_at_any_write_of_the_migration_loses_nothing(tmp_path, monkeypatch):
    class Killed(BaseException):
        pass

    def replace_until(last):
        writes = itertools.count()

        def replace(source, target):
            if next(writes) == last:
                raise Killed
            Path(source).rename(target)

        return replace

    seen = []
    for last in itertools.count():
        out = shutil.copytree(STORED / "run", tmp_path / str(last))
        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(atomic.os, "replace", replace_until(last))
            fnlhpc.simulate(out / "config.toml", out)
        seen.append(formats(out))
        assert_same_estimates(out)
        fnlhpc.simulate(out / "config.toml", out)
        assert formats(out) == {2}
        assert_same_estimates(out)
        for kept in (out, out / "format-1"):
            assert (kept / "results.json").read_text() == (STORED / "run/results.json").read_text()
        if seen[-1] == {2}:
            break
    assert {1} in seen
    assert {1, 2} in seen


def test_a_refused_configuration_migrates_nothing(unfinished):
    with pytest.raises(fnlhpc.InputError, match="other settings: seed"):
        fnlhpc.simulate(runs.changed(UNFINISHED, seed=6), unfinished)
    assert contents(unfinished) == contents(STORED / "unfinished")


def test_edits_to_its_outputs_are_kept(finished):
    edits = {"table.tex": "% my table", "figures/maps.pdf": "my figure", "notes.txt": "mine"}
    (finished / "figures").mkdir()
    edits["config.toml"] = f"# why I chose these\n{(finished / 'config.toml').read_text()}"
    for name, text in edits.items():
        (finished / name).write_text(text)
    fnlhpc.run(finished / "config.toml", finished)
    for name in ("table.tex", "figures/maps.pdf"):
        assert (finished / "format-1" / name).read_text() == edits.pop(name)
    assert "tabular" in (finished / "table.tex").read_text()
    assert {name: (finished / name).read_text() for name in edits} == edits


def test_a_key_that_was_never_set_keeps_the_runs_default(unfinished, monkeypatch, tmp_path):
    later = {"network.classes": 7, "sky.mask_threshold": 0.5, "cosmology.lensed": False}
    for key, value in later.items():
        table, _, name = key.partition(".")
        monkeypatch.setattr(load.TABLES[table].model_fields[name], "default", value)
    try:
        for table in reversed(load.TABLES.values()):
            table.model_rebuild(force=True)
        assert load.load_config(UNFINISHED).network.classes == 7
        for _ in ("as format 1", "as format 2"):
            fnlhpc.simulate(UNFINISHED, unfinished, task=0, tasks=8)
            fnlhpc.simulate(UNFINISHED, unfinished)
            config = tomllib.loads((unfinished / "config.toml").read_text())
            assert (config["network"]["classes"], config["cosmology"]["lensed"]) == (9, True)
    finally:
        monkeypatch.undo()
        for table in reversed(load.TABLES.values()):
            table.model_rebuild(force=True)


@pytest.mark.parametrize(("position", "is_seen"), [(300_000, False), (400_000, True)])
def test_files_known_by_a_sample_gain_their_whole_digest(unfinished, tmp_path, position, is_seen):
    def flip_a_bit():
        content = bytearray((tmp_path / "2.fits").read_bytes())
        content[position] ^= 1
        (tmp_path / "2.fits").write_bytes(content)

    samples = {"simulations.noise_maps": "files"}
    for number in (1, 2):
        noise = 20 * np.random.default_rng(number).normal(size=12 * 16**2)
        hp.write_map(path := tmp_path / f"{number}.fits", noise, column_units="uK")
        os.truncate(path, 5_760_000)  # padded, so that the samples leave gaps
        pieces = (path.read_bytes()[start:][: 2**18] for start in range(0, 5_760_000, 360_000))
        digest = hashlib.sha256(b"5760000" + b"".join(pieces)).hexdigest()[:16]
        samples[f"simulations.noise_maps[{number}]"] = f"sha256:{digest}"
    with h5py.File(unfinished / "setup.h5", "r+") as file:
        file["fingerprint"][()] = json.dumps(json.loads(file["fingerprint"][()]) | samples)
    table = {"noise_maps": str(tmp_path / "*.fits"), "gaussian": 2, "pairs": 0, "rotations": False}
    config = runs.changed(UNFINISHED, simulations=table)

    if not is_seen:
        fnlhpc.simulate(config, unfinished)
    flip_a_bit()
    with pytest.raises(fnlhpc.InputError, match=r"settings: simulations.noise_maps\[2\] "):
        fnlhpc.simulate(config, unfinished)
