import os
import shlex
import subprocess
import sys

import pytest

from fnlhpc.cluster.launcher import Launcher, find_launcher, how_to_launch
from fnlhpc.store.directory import RunDirectory
from tests import launch
from tests.cluster.toy_run import toy_setup

STEP_OF_4 = "SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0"
SHELL_OF_4 = f"{STEP_OF_4} SLURM_PTY_PORT=1"


def variables(text):
    return dict(word.split("=") for word in text.split())


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ("SLURM_NTASKS=4", None),
        (STEP_OF_4, Launcher("SLURM_STEP_NUM_TASKS", 4, 0)),
        (f"{STEP_OF_4} PMI_SIZE=1", Launcher("SLURM_STEP_NUM_TASKS", 4, 0)),
        ("SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0", None),
        ("PMI_SIZE=1 PMIX_RANK=1", Launcher("PMIX_RANK", None, 1)),
        (
            "PMI_SIZE=1 OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_RANK=1",
            Launcher("OMPI_COMM_WORLD_SIZE", 2, 1),
        ),
        (f"{STEP_OF_4} PMI_SIZE=4 OMPI_COMM_WORLD_SIZE=1 PMIX_RANK=0", None),
        (f"{STEP_OF_4} PMI_SIZE=1 MPI_LOCALNRANKS=1", None),
        (f"{SHELL_OF_4} PMI_SIZE=4 PMI_RANK=0", None),
        (f"{SHELL_OF_4} PMIX_RANK=0", None),
        (f"{SHELL_OF_4} PMI_SIZE=2 MPI_LOCALNRANKS=2", Launcher("PMI_SIZE", 2, 0)),
        (f"{SHELL_OF_4} SLURM_PROCID=3", Launcher("SLURM_STEP_NUM_TASKS", 4, 3)),
    ],
)
def test_the_innermost_launcher_counts(monkeypatch, environment, expected):
    monkeypatch.setattr(os, "environ", variables(environment))
    assert find_launcher() == expected


@pytest.mark.parametrize(
    ("has_terminal", "job_control", "is_task"),
    [(True, "-m", False), (True, "+m", True), (False, "-m", True)],
    ids=["typed in the shell", "a script under srun --pty", "a step started from the shell"],
)
def test_a_typed_command_is_told_from_a_task(has_terminal, job_control, is_task):
    script = "from fnlhpc.cluster.launcher import find_launcher; print(bool(find_launcher()))"
    command = shlex.join([sys.executable, "-c", script])
    shell = subprocess.run(
        ["bash", "-c", f"set {job_control}; SLURM_TASK_PID=$$ {command} & wait"],
        env=os.environ | variables(SHELL_OF_4),
        start_new_session=has_terminal,
        capture_output=True,
        text=True,
    )
    assert shell.stdout == f"{is_task}\n", shell.stderr


@pytest.mark.parametrize("command", ["init", "status", "job"])
def test_housekeeping_needs_no_mpi_in_any_shell(tmp_path, command):
    RunDirectory(tmp_path).write_setup(toy_setup())
    env = variables(f"{STEP_OF_4} MPI4PY_LIBMPI=/nonexistent")
    job = launch.run("-m", "fnlhpc", command, tmp_path if command == "status" else "demo", env=env)
    assert job.returncode == 0, job.stderr
    assert job.stdout


@pytest.mark.parametrize(
    ("library", "environment", "advised"),
    [
        ("MPICH", "", "pmi2"),
        ("Open MPI", "", "pmix"),
        ("Open MPI", "PMI_RANK=0", "pmix"),
        ("Open MPI", "PMIX_RANK=0", "pmi2"),
        ("MPICH", "PMI_RANK=0", "pmix"),
        ("MPICH", "PMIX_RANK=0", "pmi2"),
    ],
)
def test_advice_never_repeats_the_plugin_that_failed(monkeypatch, library, environment, advised):
    monkeypatch.setattr(os, "environ", variables(f"{STEP_OF_4} {environment}"))
    assert f"srun --mpi={advised}" in how_to_launch(find_launcher(), library)
