"""A run stored in format 1 must open, whole, in every later release. Never regenerate its files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import fnlhpc
from fnlhpc.store.directory import RunDirectory

STORED = Path(__file__).parents[1] / "data" / "format-1"
EXPECTED = json.loads((STORED / "estimate.json").read_text())[0]


def assert_same_estimates(directory):
    found = fnlhpc.load(directory).estimate(STORED / "sky.fits")
    assert found["checks"]["passed"]
    assert found["estimators"].keys() == EXPECTED["estimators"].keys()
    for name, expected in EXPECTED["estimators"].items():
        for key in ("fnl", "fnl_raw", "sigma", "interval95"):
            tolerance = 0.01 * expected["sigma"]
            assert found["estimators"][name][key] == pytest.approx(expected[key], abs=tolerance)


def test_it_gives_the_same_estimate(instruction_set):
    assert_same_estimates(STORED / "run")


def test_it_trains_again_and_grows_from_its_chunks(tmp_path):
    out = shutil.copytree(STORED / "run", tmp_path / "run")
    (out / "models.h5").unlink()
    fnlhpc.train(out / "config.toml", out)
    assert_same_estimates(out)

    # One chunk is kept. The rest are made again, and must agree with the stored statistics.
    stored, chunk = RunDirectory(out).read_statistics(), out / "chunks" / "pair-000" / "000000.h5"
    written = chunk.stat().st_mtime_ns
    (out / "statistics.h5").unlink()
    fnlhpc.simulate(out / "config.toml", out)
    assert chunk.stat().st_mtime_ns == written
    remade = RunDirectory(out).read_statistics()
    for kind, arrays in stored.items():
        for name, old in arrays.items():
            assert (np.abs(remade[kind][name] - old) <= 0.01 * old.std(axis=0)).all(), (kind, name)
    assert_same_estimates(out)
