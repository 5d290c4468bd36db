import textwrap

import pytest

from fnlhpc.cluster import mpi
from fnlhpc.errors import InputError
from tests import launch

COLLECTIVES = """
rows = np.arange(70.0).reshape(7, 10)
root = comm.rank == 0
tree = comm.bcast({"rows": rows, "odd": (rows.T, rows[:, ::2], rows[:0])} if root else None)
assert np.array_equal(tree["rows"], rows) and tree["rows"].flags.writeable
assert all(map(np.array_equal, tree["odd"], (rows.T, rows[:, ::2], rows[:0])))
assert np.array_equal(comm.allreduce(rows.T * comm.rank), rows.T * sum(range(comm.size)))
assert comm.allreduce(np.float64(1)) == comm.size
share = comm.scatter(np.array_split(rows, comm.size) if root else [])
assert np.array_equal(share, np.array_split(rows, comm.size)[comm.rank])
joined = list(comm.collect(share))
assert np.array_equal(np.concatenate(joined), rows) if root else not joined
assert comm.on_root(lambda: comm.rank + 5) == 5
assert ("mpi4py" in sys.modules) == (comm.size > 1)
os.write(1, b"%d" % comm.size)
"""


def run_ranks(body, **options):
    script = (
        "import os, signal, sys, time, numpy as np\n"
        "from fnlhpc.cluster import mpi, threads\n"
        "from fnlhpc.errors import InputError\n"
        "def fail(error): raise error\n"
        "with mpi.abort_on_error() as comm:\n" + textwrap.indent(body, "    ")
    )
    return launch.run("-c", script, **options)


@pytest.mark.parametrize("ranks", [1, 3, 8])
def test_collectives(ranks):
    result = run_ranks(COLLECTIVES, ranks=ranks)
    assert (result.returncode, result.stdout) == (0, str(ranks) * ranks), result.stderr


@pytest.mark.parametrize(
    ("ranks", "body"),
    [
        (1, "fail(InputError('oops'))"),
        (3, "fail(InputError('oops'))"),
        (2, "comm.on_root(lambda: fail(InputError('oops')))"),
        (3, "fail(InputError('oops')) if comm.rank else comm.barrier()"),
        (3, "fail(InputError('oops')) if comm.rank else time.sleep(1000)"),
        (2, "if comm.rank: fail(InputError('oops'))"),
        (8, "fail(InputError('oops')) if comm.rank > 4 else comm.barrier()"),
    ],
)
def test_a_mistake_is_told_once(ranks, body):
    result = run_ranks(body, ranks=ranks)
    assert result.returncode == 2
    assert result.stderr.count("oops") == 1
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("action", "code", "message"),
    [
        ("1 / 0", 1, "[rank 1] ZeroDivisionError"),
        ("sys.exit(3)", 3, ""),
        ("sys.exit(0)", 1, "Rank 1 left"),
    ],
)
def test_one_rank_leaving_ends_the_job(action, code, message):
    result = run_ranks(f"if comm.rank: {action}\ncomm.bcast(1)", ranks=2)
    assert result.returncode == code
    assert message in result.stderr


def test_ranks_may_finish_at_different_times():
    assert run_ranks("time.sleep(0.3 * comm.rank); sys.exit(0)", ranks=2).returncode == 0


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_signal_outside_simulation_asks_for_a_requeue(ranks, tmp_path):
    body = "os.kill(os.getpid(), signal.SIGTERM); time.sleep(1000)"
    result = run_ranks(body, ranks=ranks, env={"FNLHPC_SIGNAL_FILE": str(tmp_path / "witness")})
    assert (tmp_path / "witness").exists()
    assert result.returncode == 75
    assert result.stderr.count("resumes") == 1


@pytest.mark.parametrize("variable", ["SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE"])
def test_singletons_are_refused(variable):
    result = run_ranks("print('ran')", env={variable: "2"})
    assert (result.returncode, result.stdout) == (2, "")
    assert variable in result.stderr
    assert ("srun --mpi=pmi" in result.stderr) == variable.startswith("SLURM")


@pytest.mark.parametrize(
    "inherited",
    [
        {"PMI_SIZE": "1", "PMI_RANK": "0", "SLURM_STEP_NUM_TASKS": "1"},
        {"PMI_SIZE": "4", "PMI_RANK": "0", "SLURM_STEP_NUM_TASKS": "4", "SLURM_PTY_PORT": "1"},
        {"PMIX_NAMESPACE": "slurm.pmix.1.0", "PMIX_RANK": "0", "SLURM_STEP_NUM_TASKS": "1"},
    ],
)
def test_mpiexec_joins_its_ranks_whatever_it_inherits(inherited):
    result = run_ranks("os.write(1, b'%d' % comm.size)", ranks=2, env=inherited)
    assert result.stdout == "22", result.stderr


def test_only_a_launcher_needs_an_mpi_library():
    no_library = {"MPI4PY_LIBMPI": "/nonexistent/libmpi.so", "SLURM_NTASKS": "4"}
    assert run_ranks("print('ran')", env=no_library).stdout == "ran\n"
    result = run_ranks("print('ran')", env={**no_library, "PMI_SIZE": "2"})
    assert result.returncode == 2
    assert "no MPI library" in result.stderr


def test_a_serial_caller_can_catch_the_error():
    with pytest.raises(InputError, match="oops"), mpi.abort_on_error(reraise=True):
        raise InputError("oops")
