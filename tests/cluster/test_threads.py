import os

import numpy as np
import pytest

from fnlhpc.cluster import threads
from fnlhpc.cluster.mpi import World
from fnlhpc.errors import InputError
from tests.cluster.test_mpi import run_ranks


@pytest.mark.parametrize(
    ("node_cpus", "slurm", "omp", "quota", "expected"),
    [
        ([range(12)], "", "", np.inf, 12),
        ([range(12)] * 3, "", "", np.inf, 4),
        ([range(6), range(6, 12)], "", "", np.inf, 6),
        ([range(2)] * 4, "", "", np.inf, 1),
        ([range(12)], "4", "", np.inf, 4),
        ([range(12)], "4", "2,1", np.inf, 2),
        ([range(12)] * 2, "", "64", 6.0, 3),
    ],
)
def test_threads_never_exceed_the_share(monkeypatch, node_cpus, slurm, omp, quota, expected):
    monkeypatch.setattr(threads, "allowed_cpus", lambda: set(node_cpus[0]))
    monkeypatch.setattr(threads, "cpu_quota", lambda: quota)
    monkeypatch.setattr(threads, "_INHERITED_OMP_THREADS", omp)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", slurm)
    comm = World()
    comm.node_cpus = [set(cpus) for cpus in node_cpus]
    assert threads.thread_count(comm, None) == expected
    assert threads.thread_count(comm, 7) == 7
    with pytest.raises(InputError, match="--threads"):
        threads.thread_count(comm, 0)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs a core to be kept from")
@pytest.mark.parametrize(
    ("count", "env", "advice"),
    [(8, {"OMPI_COMM_WORLD_SIZE": "1"}, "--bind-to none"), (8, {}, "--cpus-per-task"), (1, {}, "")],
)
def test_threads_that_share_a_core_are_told_of_once(count, env, advice):
    body = (
        "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
        f"threads.thread_count(comm, threads.thread_count(comm, {count}))"
    )
    stderr = run_ranks(body, env=env).stderr
    assert stderr.count("--threads is 8, but this process has 1 processor") == bool(advice)
    assert advice in stderr if advice else not stderr


def test_the_limit_overrides_an_inherited_one():
    body = (
        "import ducc0, threadpoolctl\n"
        "threads.limit_threads(2)\n"
        "print(ducc0.misc.thread_pool_size(), threadpoolctl.threadpool_info()[0]['num_threads'])"
    )
    assert run_ranks(body).stdout == "2 2\n"
