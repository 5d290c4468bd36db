"""How many threads a rank should use."""

import functools
import math
import os
import sys
from collections import Counter

from fnlhpc.cluster.machine import allowed_cpus, cpu_quota
from fnlhpc.cluster.mpi import World
from fnlhpc.errors import InputError
from fnlhpc.progress import announce

_INHERITED_OMP_THREADS = os.environ.get("OMP_NUM_THREADS", "")  # limit_threads overwrites it


def thread_count(comm: World, requested: int | None) -> int:
    """Return the threads that this rank should use: as requested, or else its share of the node.

    SLURM_CPUS_PER_TASK, OMP_NUM_THREADS and a container's quota can each lower the share. Root
    warns of a request for more threads than it has processors.
    """
    users = Counter(cpu for cpus in comm.node_cpus for cpu in cpus)
    share = math.fsum(1 / max(users[cpu], 1) for cpu in allowed_cpus())
    share = min(share, cpu_quota() / len(comm.node_cpus))
    if requested is None:
        settings = [os.environ.get("SLURM_CPUS_PER_TASK", ""), _INHERITED_OMP_THREADS.split(",")[0]]
        caps = [int(setting) for setting in settings if setting.isdigit()]
        return max(1, int(min([share, *caps]) + 1e-9))
    if requested < 1:
        raise InputError(f"--threads is {requested}. Give 1 or more, or leave it out.")
    if requested > math.ceil(share) and comm.rank == 0:
        _warn_of_crowding(requested, math.ceil(share))
    return requested


@functools.cache  # the command line and the stage that it calls both count threads
def _warn_of_crowding(requested: int, processors: int) -> None:
    fix = "Lower --threads, or ask for more (under SLURM, with --cpus-per-task)."
    if "OMPI_COMM_WORLD_SIZE" in os.environ and len(allowed_cpus()) < (os.cpu_count() or 1):
        fix = "Open MPI binds ranks to cores: give mpirun `--bind-to none`, or lower --threads."
    announce(
        f"Warning: --threads is {requested}, but this process has {processors} "
        f"processor{'s' * (processors > 1)} to run on, so its threads will take turns. {fix}"
    )


def limit_threads(nthreads: int) -> None:
    """Size the pools of OpenMP, BLAS and ducc0, whether they are loaded yet or not."""
    from threadpoolctl import threadpool_limits

    for library in ("OMP", "OPENBLAS", "MKL", "DUCC0"):
        os.environ[f"{library}_NUM_THREADS"] = str(nthreads)
    threadpool_limits(nthreads)
    if "ducc0" in sys.modules:
        sys.modules["ducc0"].misc.resize_thread_pool(nthreads)
