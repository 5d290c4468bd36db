"""Check that MPI, its launcher, the threads and the compiled kernels suit each other here."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from fnlhpc import kernels
from fnlhpc.cluster import mpi
from fnlhpc.cluster.launcher import find_launcher
from fnlhpc.cluster.machine import memory_bytes
from fnlhpc.cluster.threads import thread_count
from fnlhpc.errors import InputError

_TIMEOUT_S = 30
# Open MPI 4 and 5 would otherwise refuse two ranks in a shell that was given one task.
OVERSUBSCRIBE = {
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


@dataclass(frozen=True)
class Finding:
    """One line of the diagnosis, and what is wrong with it, if anything."""

    topic: str
    found: str
    problem: str | None = None


def diagnose() -> list[Finding]:
    """Examine this installation. Under a launcher, every process must call this."""
    library = mpi.mpi_library()
    launcher, comm = _this_launch() if find_launcher() else (_mpiexec(library), mpi.ALONE)
    return [
        Finding("MPI library", library or "none; serial runs and job arrays need none"),
        launcher,
        _srun(),
        _threads(comm),
        Finding("memory", f"{memory_bytes() / 1e9:.1f} GB"),
        _instruction_set(),
    ]


def format_findings(findings: list[Finding]) -> str:
    """Return the findings as a table, followed by the problems."""
    table = [f"{finding.topic:<17}{finding.found}" for finding in findings]
    problems = [f"Problem: {finding.problem}" for finding in findings if finding.problem]
    return "\n".join([*table, "", *(problems or ["No problem found."])])


def _this_launch() -> tuple[Finding, mpi.World]:
    try:
        comm = mpi.world()
    except InputError as error:
        return Finding("launcher", "its processes did not join", str(error)), mpi.ALONE
    return Finding("launcher", f"joined {comm.size} ranks"), comm


def _mpiexec(library: str | None) -> Finding:
    """Start two ranks: only that shows whether a launcher and a library belong together."""
    search = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
    launcher = shutil.which("mpiexec", path=search)
    if launcher is None:
        return Finding("launcher", "no mpiexec on the PATH")
    if library is None:
        fix = "Load the MPI module that it belongs to, or build mpi4py against that MPI."
        return Finding("launcher", launcher, f"mpi4py finds no library for {launcher}. {fix}")
    script = "from fnlhpc.cluster.mpi import world; assert world().size == 2"
    trial = _try([launcher, "-n", "2", sys.executable, "-c", script])
    if trial.returncode == 0:
        return Finding("launcher", f"{launcher}, which joined 2 ranks")
    # Open MPI gives the cause first, under a rule of dashes, and Python gives it last.
    lines = trial.stderr.strip().splitlines()
    cause = "".join(lines[1:2] if trial.stderr.startswith("---") else lines[-1:])
    return Finding(
        "launcher",
        launcher,
        f"{launcher} did not join 2 ranks of {library}. Put that library's own mpiexec first on "
        f"the PATH, or, beside a site's MPI, `pip uninstall mpich`. The trial said: {cause}",
    )


def _srun() -> Finding:
    srun = shutil.which("srun")
    if srun is None:
        return Finding("SLURM", "no srun on the PATH")
    listing = _try([srun, "--mpi=list"])
    if listing.returncode:
        return Finding("SLURM", f"{srun}, with no cluster configured")
    lines = (listing.stdout + listing.stderr).replace("srun:", "").splitlines()
    kinds = [line.strip() for line in lines if len(line.split()) == 1]
    return Finding("SLURM", f"{srun}, whose --mpi can be: {', '.join(kinds)}")


def _threads(comm: mpi.World) -> Finding:
    cpus, ranks = len(set().union(*comm.node_cpus)), len(comm.node_cpus)
    found = f"{thread_count(comm, None)} a rank, with {ranks} on {cpus} processors"
    for variable in ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK"):
        found += f"; {variable}={os.environ[variable]}" if variable in os.environ else ""
    problem = f"{ranks} ranks share {cpus} processors. Start fewer ranks on each node."
    return Finding("threads", found, problem if ranks > cpus else None)


def _instruction_set() -> Finding:
    try:
        chosen, available = kernels.instruction_set(), kernels.available_instruction_sets()
    except ImportError:
        return Finding("instruction set", "none", "The kernels are not built. Reinstall fnlhpc.")
    except InputError as error:
        return Finding("instruction set", "none", str(error))
    problem = f"FNLHPC_ISA holds the kernels to {chosen}. Unset it to use {available[0]}."
    found = f"{chosen} (this processor runs {', '.join(available)})"
    return Finding("instruction set", found, problem if chosen != available[0] else None)


def _try(command: list[str]) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command,
            env=OVERSUBSCRIBE | os.environ,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 1, "", f"nothing in {_TIMEOUT_S} s")
