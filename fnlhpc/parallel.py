"""One communicator interface over MPI and its serial twin, and the thread count.

This is the only module that imports mpi4py, and it does so only under a launcher.
"""

import ctypes
import functools
import math
import os
import pickle
import subprocess
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

import numpy as np

from fnlhpc.cluster.launcher import find_launcher, has_mpich_wheel, how_to_launch
from fnlhpc.cluster.machine import allowed_cpus, cpu_quota
from fnlhpc.cluster.signals import EXIT_PREEMPTED, PREEMPTED_MESSAGE, Preempted, on_preemption
from fnlhpc.errors import InputError

Value = TypeVar("Value")

PIECE_BYTES = 2**26  # no message is larger; MPI's counts overflow at 2 GiB
_INHERITED_OMP_THREADS = os.environ.get("OMP_NUM_THREADS", "")  # limit_threads overwrites it


class Communicator:
    """The ranks of a job. This class is the serial twin; every method is collective."""

    rank = 0
    size = 1

    def __init__(self) -> None:
        self.node_cpus = [allowed_cpus()]  # the affinity of each rank on this node

    def barrier(self) -> None:
        """Wait for every rank."""

    def bcast(self, value: Any) -> Any:
        """Return root's value. Arrays anywhere inside it travel as bounded buffers."""
        return value

    def allreduce(self, array: np.ndarray) -> np.ndarray:
        """Return the sum of every rank's array, as a new array."""
        return np.array(array, order="C")

    def scatter(self, values: list[Any]) -> Any:
        """Return this rank's item of root's list."""
        return values[0]

    def collect(self, value: Value) -> Iterator[Value]:
        """Yield each rank's value on root, holding one at a time. All ranks must exhaust it."""
        yield value

    def on_root(self, function: Callable[[], Value]) -> Value:
        """Call `function` on root alone. Every rank gets its result, or its InputError."""
        outcome: Any = None
        if self.rank == 0:
            try:
                outcome = function()
            except InputError as error:
                outcome = error
        outcome = self.bcast(outcome)
        if isinstance(outcome, InputError):
            raise outcome
        return outcome

    def leave(self, code: int = 0, message: str = "") -> None:
        """Come to the end of the work. With a non-zero code, say why and end the job."""
        if code:
            self.abort(code, message)

    def abort(self, code: int, message: str) -> NoReturn:
        """End every rank now, without waiting for threads that are still computing."""
        _say(message)
        os._exit(code)


class _Abandoned(BaseException):
    """Another rank has left, and is about to abort the job."""


class _MpiCommunicator(Communicator):
    """Every operation starts with a roll call, so that no rank waits for one that has left."""

    def __init__(self, mpi: Any) -> None:
        self._mpi = mpi
        self._comm = mpi.COMM_WORLD.Dup()
        self.rank, self.size = self._comm.rank, self._comm.size
        self.node_cpus = self._comm.Split_type(mpi.COMM_TYPE_SHARED).allgather(allowed_cpus())

    def barrier(self) -> None:
        if self._roll_call(leaving=False)[1] < self.size:
            raise _Abandoned

    def bcast(self, value: Any) -> Any:
        self.barrier()
        if self.rank:
            return _receive(lambda: self._comm.bcast(None), self._comm.Bcast)
        _send(value, self._comm.bcast, self._comm.Bcast)
        return value

    def allreduce(self, array: np.ndarray) -> np.ndarray:
        total = super().allreduce(array)
        self.barrier()
        for piece in _pieces(total.reshape(-1)):
            _wait(self._comm.Iallreduce(self._mpi.IN_PLACE, piece))
        return total

    def scatter(self, values: list[Any]) -> Any:
        self.barrier()
        if self.rank:
            return self._receive_from(0)
        for rank in range(1, self.size):
            self._send_to(rank, values[rank])
        return values[0]

    def collect(self, value: Value) -> Iterator[Value]:
        self.barrier()
        if self.rank:
            self._send_to(0, value)
        else:
            yield value
            yield from map(self._receive_from, range(1, self.size))

    def leave(self, code: int = 0, message: str = "") -> None:
        # Where busy ranks miss the roll call, the lowest failing rank loses patience first.
        patience_s = 2 + 4 * math.log(1 + self.rank, self.size) if code else math.inf
        try:
            everyone, first_gone, first_failed = self._roll_call(True, bool(code), patience_s)
        except TimeoutError:
            self.abort(code, message)
        if everyone and first_failed < self.size:
            _say(message if self.rank == first_failed else "")
            code = self._comm.bcast(code, first_failed)
            self._mpi.Finalize()
            # C's exit, which waits for no Python thread but lets MPICH sign off with its launcher.
            # Without that the launcher kills the slower ranks, and reports the signal instead.
            ctypes.PyDLL(None).exit(code)
        if not everyone:
            if self.rank != (first_failed if first_failed < self.size else first_gone):
                _await_abort()
            self.abort(code or 1, message or f"Rank {self.rank} left while others were working.")

    def abort(self, code: int, message: str) -> NoReturn:
        _say(message)
        time.sleep(0.3)  # the launcher drops output that it has not yet forwarded
        self._mpi.COMM_WORLD.Abort(code)
        os._exit(code)

    def _roll_call(
        self, leaving: bool, failed: bool = False, patience_s: float = math.inf
    ) -> list[int]:
        """Return whether all are leaving, the lowest rank that is, and the lowest that failed."""
        nobody = self.size
        roll = np.array(
            [leaving, self.rank if leaving else nobody, self.rank if failed else nobody]
        )
        _wait(self._comm.Iallreduce(self._mpi.IN_PLACE, roll, self._mpi.MIN), patience_s)
        return roll.tolist()

    def _send_to(self, rank: int, value: Any) -> None:
        _send(
            value, lambda sizes: self._comm.ssend(sizes, rank), lambda x: self._comm.Send(x, rank)
        )

    def _receive_from(self, rank: int) -> Any:
        return _receive(lambda: self._comm.recv(source=rank), lambda x: self._comm.Recv(x, rank))


def _pieces(flat: np.ndarray) -> Iterator[np.ndarray]:
    step = PIECE_BYTES // flat.itemsize
    return (flat[start : start + step] for start in range(0, flat.size, step))


def _send(value: Any, send_sizes: Callable, send_piece: Callable) -> None:
    """Pickle only the skeleton of a value: its arrays go uncopied, a piece at a time."""
    arrays: list[pickle.PickleBuffer] = []
    skeleton = pickle.dumps(value, protocol=5, buffer_callback=arrays.append)
    buffers = [memoryview(skeleton), *(array.raw() for array in arrays)]
    send_sizes([len(buffer) for buffer in buffers])
    for buffer in buffers:
        for piece in _pieces(np.frombuffer(buffer, np.uint8)):
            send_piece(piece)


def _receive(receive_sizes: Callable, receive_piece: Callable) -> Any:
    skeleton, *arrays = buffers = [np.empty(size, np.uint8) for size in receive_sizes()]
    for buffer in buffers:
        for piece in _pieces(buffer):
            receive_piece(piece)
    return pickle.loads(skeleton.data, buffers=arrays)


def _wait(request: Any, patience_s: float = math.inf) -> None:
    """Poll, then nap for longer and longer: MPI's own waits spin on a core that others need."""
    start = time.monotonic()
    while not request.Test():
        waited_s = time.monotonic() - start
        if waited_s > patience_s:
            raise TimeoutError
        if waited_s < 1e-3:
            os.sched_yield()
        else:
            time.sleep(min(waited_s / 20, 0.01))


def _say(message: str) -> None:
    sys.stdout.flush()
    if message:
        print(message.rstrip() + "\n", end="", file=sys.stderr, flush=True)


def _await_abort() -> NoReturn:
    time.sleep(8)
    os._exit(1)


SERIAL = Communicator()


@functools.cache
def world() -> Communicator:
    """Return the job's ranks under a launcher, and the serial twin otherwise."""
    launcher = find_launcher()
    if launcher is None:
        return SERIAL
    started = f"A launcher started several processes ({launcher.variable} is set), but"
    if "SLURM_STEP_ID" in os.environ and has_mpich_wheel():
        # Under srun, that wheel's default transport (UCX) fails at random inside MPI_Init.
        os.environ.setdefault("MPIR_CVAR_CH4_NETMOD", "ofi")
    if launcher.variable == "PMI_SIZE":
        # Left by an interactive shell at a site that uses PMIx. MPICH aborts if it finds both.
        os.environ.pop("PMIX_NAMESPACE", None)
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"{started} mpi4py found no MPI library. Load your site's MPI module (on a laptop, "
            "`pip install mpich`), or run without the launcher."
        ) from error
    if MPI.COMM_WORLD.size > 1:
        return _MpiCommunicator(MPI)
    if launcher.size or launcher.rank:
        raise InputError(
            f"{started} MPI did not join them, so each would repeat the same work. "
            + how_to_launch(launcher, MPI.get_vendor()[0])
        )
    return SERIAL


def mpi_library() -> str | None:
    """Return the name and version of the MPI library that mpi4py finds, without starting it."""
    probe = (
        "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI;"
        "name, version = MPI.get_vendor(); print(name, '.'.join(map(str, version)))"
    )
    found = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True)
    return found.stdout.strip() or None


@contextmanager
def abort_on_error(*, reraise: bool = False, join: bool = True) -> Iterator[Communicator]:
    """Yield the world, and end the whole job with one message if any rank fails or leaves.

    The exit code is 2 for an InputError, 75 after SIGTERM or SIGUSR1, and 1 for a bug. With
    `reraise`, a serial caller gets the InputError itself. Every rank must enter the block.
    Without `join`, MPI is not started, and each process gets the serial twin.
    """
    comm = SERIAL
    try:
        comm = world() if join else SERIAL
        with on_preemption(lambda: _stop_now(comm)):
            yield comm
    except Preempted:
        comm.leave(EXIT_PREEMPTED, PREEMPTED_MESSAGE)
    except _Abandoned:
        _await_abort()
    except BaseException as error:
        if comm.size > 1:
            comm.leave(*_describe(error, comm.rank))
        elif isinstance(error, InputError) and not reraise:
            launcher = find_launcher()
            if launcher and launcher.rank:
                time.sleep(2)  # the first singleton speaks for all, before the launcher kills it
            else:
                _say(_describe(error, 0)[1])
            raise SystemExit(2) from None
        raise
    else:
        comm.leave()


def _stop_now(comm: Communicator) -> None:
    """Outside the simulation loop there is nothing to save, since every write is atomic."""
    if comm.rank:
        time.sleep(2)  # root speaks for all, unless it is deep in a library call
    comm.abort(EXIT_PREEMPTED, PREEMPTED_MESSAGE if comm.rank == 0 else "")


def _describe(error: BaseException, rank: int) -> tuple[int, str]:
    """Return the exit code and the message for an exception."""
    if isinstance(error, InputError):
        return 2, f"Error: {error}"
    if isinstance(error, KeyboardInterrupt):
        return 130, "Interrupted."
    if isinstance(error, SystemExit):
        return (1, error.code) if isinstance(error.code, str) else (error.code or 0, "")
    lines = "".join(traceback.format_exception(error)).splitlines()
    return 1, "\n".join(f"[rank {rank}] {line}" for line in lines)


def thread_count(comm: Communicator, requested: int | None) -> int:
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
    _say(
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
