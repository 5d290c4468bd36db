import errno
import os
import shutil
import socket
from pathlib import Path

import h5py
import numpy as np
import pytest

from fnlhpc.errors import InputError
from fnlhpc.store.directory import RunDirectory
from tests import launch
from tests.cluster.toy_run import toy_setup

HOLD_OPEN = """
import sys, time, h5py
with h5py.File(sys.argv[1], sys.argv[2]):
    print(flush=True)
    time.sleep(1000)
"""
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
        directory.write_setup(toy_setup(**{"sky.mask": "abc", "seed": "1"}) | {"beam": np.ones(3)})
    return directory


def test_a_changed_fingerprint_names_only_what_changed(directory):
    stored = directory.read_fingerprint()
    directory.refuse_changes(stored, {"seed": "1", "sky.mask": "abc"})
    with pytest.raises(InputError, match=r"sky.lmin \(was unset.*sky.mask \(was abc") as error:
        directory.refuse_changes(stored, {"seed": "1", "sky.mask": "xyz", "sky.lmin": "4"})
    assert "seed" not in str(error.value).replace(str(directory.path), "")


def test_a_newer_format_is_refused(directory):
    assert directory.read(directory.setup)["beam"].tolist() == [1, 1, 1]
    with h5py.File(directory.setup, "r+") as file:
        file.attrs["format_version"] = 3
    with pytest.raises(InputError, match=r"format 3.*Upgrade"):
        directory.read(directory.setup)


def test_missing_and_truncated_files_are_explained(directory):
    with pytest.raises(InputError, match=r"models.h5 does not exist"):
        directory.read(directory.models)
    directory.setup.write_bytes(directory.setup.read_bytes()[:300])
    with pytest.raises(InputError, match=r"setup.h5 cannot be read.*restore it") as error:
        directory.read(directory.setup)
    assert "delete" not in str(error.value).lower()


@pytest.mark.parametrize(("out", "cause"), [(".", "not a run's"), ("config.toml", "Cannot write")])
def test_a_users_files_are_left_alone(tmp_path, out, cause):
    (tmp_path / "config.toml").write_text("mine")
    with pytest.raises(InputError, match=cause), RunDirectory(tmp_path / out).lock():
        pass
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    "files",
    [
        {".lock": "", "results.json": "mine"},
        {".lock": "4242", "table.tex": "mine"},
        {".lock": "4242"},
        {"setup.h5": "mine"},
        {".staging/draft.txt": "mine"},
        {".lock": "", "progress/0.json": "mine"},
    ],
)
def test_a_runs_file_names_do_not_make_a_folder_a_run(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="not a run's"), RunDirectory(tmp_path).lock():
        pass
    found = (path for path in tmp_path.rglob("*") if path.is_file())
    assert {str(path.relative_to(tmp_path)): path.read_text() for path in found} == files


def test_another_programs_setup_h5_does_not_make_a_run(tmp_path):
    with h5py.File(tmp_path / "setup.h5", "w") as file:
        file["grid"] = np.ones(3)
    with pytest.raises(InputError, match="not a run's"), RunDirectory(tmp_path).lock():
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["setup.h5"]


def test_a_run_that_died_before_its_set_up_resumes_beside_a_log(tmp_path):
    directory = RunDirectory(tmp_path)
    (tmp_path / ".lock").touch()
    with directory.lock():
        (tmp_path / "job.log").write_text("killed")
    with directory.lock():
        directory.write_setup(toy_setup())
    assert directory.has_setup()


def test_a_link_and_its_target_are_the_users(directory, tmp_path):
    table, paper = directory.path / "table.tex", tmp_path / "paper.tex"
    directory.write_report("page", {"table.tex": "old"})
    table.rename(paper)
    table.symlink_to(paper)
    directory.write_report("page", {"table.tex": "new"})
    assert table.is_symlink()
    assert paper.read_text() == "old"
    assert (directory.path / "table.fnlhpc.tex").read_text() == "new"
    table.unlink()
    directory.write_report("page", {"table.tex": "new"})
    assert list(directory.path.glob("table*")) == [table]


def test_a_write_that_dies_leaves_the_old_file_the_runs(directory, monkeypatch):
    directory.write_config("old")
    replace = Path.replace

    def fail_on_config(source, target):
        if target == directory.config:
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(InputError, match="free some space"):
        patch.setattr(Path, "replace", fail_on_config)
        directory.write_config("new")
    assert directory.write_config("newer") == directory.config


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_file_that_another_process_has_open_is_read(directory, mode):
    with launch.start("-c", HOLD_OPEN, directory.setup, mode) as holder:
        holder.stdout.readline()
        assert directory.read_fingerprint()["seed"] == "1"


def test_a_withheld_file_is_not_called_damaged_or_made_again(directory, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ESTALE, "Stale file handle")

    with monkeypatch.context() as patch, pytest.raises(InputError, match="try again") as error:
        patch.setattr(Path, "open", refuse)
        directory.gathered_counts()
    assert "damaged" not in str(error.value).replace(str(directory.path), "")


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_the_first_set_up_stays_until_it_is_deleted(directory, monkeypatch, has_hard_links):
    def refuse(*arguments):
        raise OSError(errno.EPERM, "Operation not permitted")

    if not has_hard_links:
        monkeypatch.setattr(os, "link", refuse)
    first = directory.setup_id()
    with directory.create(directory.models, {"weight": 2.0}):
        pass
    directory.write_setup(toy_setup())
    assert (directory.setup_id(), directory.read(directory.models)["weight"]) == (first, 2.0)

    old_models = shutil.copy(directory.models, directory.path.parent)
    directory.setup.unlink()
    directory.write_setup(toy_setup())
    assert directory.setup_id() != first
    assert not directory.models.exists()
    shutil.copy(old_models, directory.models)
    with pytest.raises(InputError, match=r"another setup\.h5"):
        directory.read(directory.models)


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
