"""The ranks of an MPI job, and how a failure on one ends them all.

This is the only module that imports mpi4py, and it does so only under a launcher.
"""

import ctypes
import functools
import math
import os
import subprocess
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from fnlhpc.cluster.launcher import find_launcher, has_mpich_wheel, how_to_launch
from fnlhpc.cluster.machine import allowed_cpus
from fnlhpc.cluster.signals import EXIT_PREEMPTED, PREEMPTED_MESSAGE, Preempted, on_preemption
from fnlhpc.communicator import Communicator, Value
from fnlhpc.errors import InputError


class World(Communicator):
    """A job that can end itself. This class is the job of one process."""

    def __init__(self) -> None:
        self.node_cpus = [allowed_cpus()]  # the affinity of each rank on this node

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


class _MpiWorld(World):
    """Every operation starts with a roll call, so that no rank waits for one that has left."""

    def __init__(self, mpi: Any) -> None:
        from mpi4py.util import pkl5  # it sends arrays uncopied, and beyond MPI's 2 GiB

        self._mpi, self._comm = mpi, pkl5.Intracomm(mpi.COMM_WORLD.Dup())
        self.rank, self.size = self._comm.rank, self._comm.size
        self.node_cpus = self._comm.Split_type(mpi.COMM_TYPE_SHARED).allgather(allowed_cpus())

    def barrier(self) -> None:
        if self._roll_call(leaving=False)[1] < self.size:
            raise _Abandoned

    def bcast(self, value: Any) -> Any:
        self.barrier()
        return self._comm.bcast(value)

    def allreduce(self, array: np.ndarray) -> np.ndarray:
        total = super().allreduce(array)
        self.barrier()
        _wait(self._comm.Iallreduce(self._mpi.IN_PLACE, total))
        return total

    def scatter(self, values: list[Any]) -> Any:
        self.barrier()
        return self._comm.scatter(values or None)

    def collect(self, value: Value) -> Iterator[Value]:
        self.barrier()
        if self.rank:
            self._comm.ssend(value, 0)
        else:
            yield value
            yield from (self._comm.recv(source=rank) for rank in range(1, self.size))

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


ALONE = World()


@functools.cache
def world() -> World:
    """Return the job's ranks under a launcher, and the serial twin otherwise."""
    launcher = find_launcher()
    if launcher is None:
        return ALONE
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
        return _MpiWorld(MPI)
    if launcher.size or launcher.rank:
        raise InputError(
            f"{started} MPI did not join them, so each would repeat the same work. "
            + how_to_launch(launcher, MPI.get_vendor()[0])
        )
    return ALONE


def mpi_library() -> str | None:
    """Return the name and version of the MPI library that mpi4py finds, without starting it."""
    probe = (
        "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI;"
        "name, version = MPI.get_vendor(); print(name, '.'.join(map(str, version)))"
    )
    found = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True)
    return found.stdout.strip() or None


@contextmanager
def abort_on_error(*, reraise: bool = False, join: bool = True) -> Iterator[World]:
    """Yield the world, and end the whole job with one message if any rank fails or leaves.

    The exit code is 2 for an InputError, 75 after SIGTERM or SIGUSR1, and 1 for a bug. With
    `reraise`, a serial caller gets the InputError itself. Every rank must enter the block.
    Without `join`, MPI is not started, and each process gets the serial twin.
    """
    comm = ALONE
    try:
        comm = world() if join else ALONE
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


def _stop_now(comm: World) -> None:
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
