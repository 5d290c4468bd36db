import socket

import h5py
import numpy as np
import pytest

from fnlhpc.errors import InputError
from fnlhpc.store.directory import RunDirectory
from tests import launch

HOLD_LOCK = """
import sys, time
from fnlhpc.store.directory import RunDirectory
with RunDirectory(sys.argv[1]).lock():
    print(flush=True)
    time.sleep(1000)
"""


@pytest.fixture
def directory(tmp_path):
    directory = RunDirectory(tmp_path / "run")
    with directory.lock():
        directory.write_setup({"beam": np.ones(3)}, {"sky.mask": "abc", "seed": 1})
    return directory


def test_a_changed_fingerprint_names_only_what_changed(directory):
    directory.check_fingerprint({"seed": 1, "sky.mask": "abc"})
    with pytest.raises(InputError, match=r"sky.lmin \(was unset.*sky.mask \(was abc") as error:
        directory.check_fingerprint({"seed": 1, "sky.mask": "xyz", "sky.lmin": 4})
    assert "seed" not in str(error.value).replace(str(directory.path), "")


def test_a_newer_format_is_refused(directory):
    assert directory.read_setup(dict[str, np.ndarray])["beam"].tolist() == [1, 1, 1]
    with h5py.File(directory.setup, "r+") as file:
        file.attrs["format_version"] = 2
    with pytest.raises(InputError, match=r"format 2.*Upgrade"):
        directory.read_setup(dict)


def test_missing_and_truncated_files_are_explained(directory):
    with pytest.raises(InputError, match=r"models.h5 does not exist"):
        directory.read_models(dict)
    directory.setup.write_bytes(directory.setup.read_bytes()[:300])
    with pytest.raises(InputError, match=r"setup.h5 cannot be read"):
        directory.read_setup(dict)


@pytest.mark.parametrize(("out", "cause"), [(".", "not a run's"), ("config.toml", "Cannot write")])
def test_a_users_files_are_left_alone(tmp_path, out, cause):
    (tmp_path / "config.toml").write_text("mine")
    with pytest.raises(InputError, match=cause), RunDirectory(tmp_path / out).lock():
        pass
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_lock_excludes_others_and_dies_with_its_process(directory, monkeypatch):
    monkeypatch.setattr("fnlhpc.store.lock._PATIENCE_S", 0)
    with launch.start("-c", HOLD_LOCK, directory.path) as holder:
        holder.stdout.readline()
        assert str(holder.pid) in directory.lock_holder()
        with pytest.raises(InputError, match=f"in use.*{holder.pid}"), directory.lock():
            pass
    assert directory.lock_holder() is None

    staging = directory.path / ".staging"
    dead, elsewhere = f"{socket.gethostname()}+{holder.pid}+a", f"other-node+{holder.pid}+b"
    for name in (dead, elsewhere):
        (staging / name).touch()
    with directory.lock():
        assert [path.name for path in staging.iterdir()] == [elsewhere]
        with pytest.raises(InputError, match="in use"), RunDirectory(directory.path).lock():
            pass
