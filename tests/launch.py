"""Start Python on real MPI ranks, and make sure that nothing outlives a test."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from fnlhpc.cluster.doctor import OVERSUBSCRIBE

MPIEXEC = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
# Open MPI, unlike MPICH, asks for leave to start more ranks than cores, or any as root. Unbound
# ranks keep the tests that run side by side off each other's cores.
OPEN_MPI_SETTINGS = OVERSUBSCRIBE | {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
}
os.environ.update(OPEN_MPI_SETTINGS)  # for the launches of `doctor` and the manual too


def descendants(pid):
    """Return a process and all below it; mpiexec puts its ranks in sessions of their own."""
    family = [pid]
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in listing.read_text().split():
                family += descendants(int(child))
    return family


def kill_all(process):
    """Kill a job as a power cut would."""
    if process.poll() is None:
        for pid in descendants(process.pid):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


@contextmanager
def start(*arguments, ranks=1, env=None, **options):
    launcher = [MPIEXEC, "-n", str(ranks)] if ranks > 1 else []
    with subprocess.Popen(
        [*launcher, sys.executable, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env={**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", **(env or {})},
        **options,
    ) as process:
        try:
            yield process
        finally:
            kill_all(process)


def finish(process):
    """Wait for a started job. The time limit only turns a hang into a failure."""
    stdout, stderr = process.communicate(timeout=300)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def run(*arguments, **options):
    with start(*arguments, **options) as process:
        return finish(process)
