"""What the environment says of the launcher that started this process."""

import os
from dataclasses import dataclass
from importlib import metadata

# SLURM_NTASKS is no evidence: it is set in the batch script too, where no ranks were started.
_RANK_OF_SIZE = {
    "OMPI_COMM_WORLD_SIZE": "OMPI_COMM_WORLD_RANK",
    "SLURM_STEP_NUM_TASKS": "SLURM_PROCID",
    "PMI_SIZE": "PMI_RANK",
}


@dataclass(frozen=True)
class Launcher:
    """The variable that gave a launcher away, its process count (if it says) and our place."""

    variable: str
    size: int | None
    rank: int


def find_launcher() -> Launcher | None:
    """Return the launcher that started this process as one of several, if any did.

    A process also inherits the variables of launchers further out, which must not hide its own.
    """
    stated = {
        variable: Launcher(variable, int(size), int(os.environ.get(rank_variable) or 0))
        for variable, rank_variable in _RANK_OF_SIZE.items()
        if (size := os.environ.get(variable))
    }
    # mpiexec runs inside srun's steps, never the reverse. Both set PMI_SIZE, but only MPICH's
    # mpiexec sets MPI_LOCALNRANKS.
    of_mpiexec = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE" if "MPI_LOCALNRANKS" in os.environ else ""}
    if stated.keys() & of_mpiexec:
        stated = {variable: stated[variable] for variable in stated if variable in of_mpiexec}
    elif _started_from_interactive_shell():
        return None
    elif (rank := os.environ.get("PMIX_RANK")) and "SLURM_STEP_NUM_TASKS" not in stated:
        stated["PMIX_RANK"] = Launcher("PMIX_RANK", None, int(rank))
    return next((launcher for launcher in stated.values() if launcher.size != 1), None)


def _started_from_interactive_shell() -> bool:
    """Return whether this is a command typed in `srun --pty bash`, and so not one of its tasks."""
    if "SLURM_PTY_PORT" not in os.environ or int(os.environ.get("SLURM_PROCID") or 0):
        return False
    # Steps started from that shell inherit the port too. But only the task that has the terminal
    # leads a session, and only an interactive shell gives each command a process group of its own.
    try:
        task = int(os.environ["SLURM_TASK_PID"])
        return os.getsid(task) == task != os.getpgrp()
    except (KeyError, ProcessLookupError):
        return True


def has_mpich_wheel() -> bool:
    """Return whether PyPI's MPICH is installed, which shadows the site's library."""
    return any(metadata.distributions(name="mpich"))


def usual_plugin(library: str | None) -> str:
    """Return the value of srun's --mpi that an MPI library, as `doctor` names it, usually needs."""
    return "pmix" if library and library.startswith("Open MPI") else "pmi2"


def how_to_launch(launcher: Launcher, library: str | None) -> str:
    """Return advice for processes that MPI did not join. It never repeats what has just failed."""
    if launcher.variable != "SLURM_STEP_NUM_TASKS":
        return "Use the mpiexec of the library that `fnlhpc doctor` shows."
    failed = "pmix" if "PMIX_RANK" in os.environ else "pmi2" if "PMI_RANK" in os.environ else None
    plugin = usual_plugin(library)
    if plugin == failed:
        plugin = "pmi2" if failed == "pmix" else "pmix"
    return (
        f"Use `srun --mpi={plugin}` (`fnlhpc job` takes --mpi too), or the mpiexec of the library "
        f"that `fnlhpc doctor` shows. If you started only one process, unset {launcher.variable}."
    )
