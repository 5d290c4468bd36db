"""Share the missing simulations among ranks and threads, and gather their statistics."""

import heapq
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from typing import cast

import h5py
import numpy as np
from threadpoolctl import threadpool_limits

from fnlhpc.cluster.signals import Preempted, on_preemption
from fnlhpc.communicator import Communicator
from fnlhpc.errors import InputError
from fnlhpc.kernels import thread_map
from fnlhpc.progress import Progress
from fnlhpc.sky.realisation import KINDS, Kind
from fnlhpc.store.chunk import Chunk, ChunkStore, plan_chunks
from fnlhpc.store.directory import RunDirectory
from fnlhpc.store.heartbeat import HEARTBEAT_INTERVAL_S, Heartbeat, write_heartbeat
from fnlhpc.wavelets import linear_term
from fnlhpc.wavelets.statistics import PRODUCTS, Statistics

Compute = Callable[[Kind, int], Statistics]
Finished = tuple[Chunk, Statistics]
Arrays = dict[str, np.ndarray]

_TICK_S = 0.25  # how often ranks compare notes on progress and signals


def compute_missing(
    directory: RunDirectory,
    wanted: Mapping[str, int],
    make_compute: Callable[[], Compute],
    *,
    comm: Communicator,
    nthreads: int,
    task: tuple[int, int] | None = None,
) -> None:
    """Simulate whatever the directory lacks of `wanted`, the count of each kind.

    `make_compute` is called on every rank or on none, so it may broadcast. With `task`, a pair
    (index from 0, number of tasks), only that task's chunks are made. On SIGTERM or SIGUSR1 to any
    rank, all ranks save what they have finished and raise Preempted.
    """
    index, tasks = task or (0, 1)
    if not 0 <= index < tasks:
        raise InputError(f"--task {index} is not one of --tasks {tasks}. Count tasks from 0.")
    store = ChunkStore(directory, comm.on_root(directory.setup_id))
    chunks = plan_chunks(wanted)[index::tasks]
    missing = _survey(store, chunks, comm)
    total = sum(chunk.wanted for chunk in chunks)
    stored = total - sum(missing.values())

    def beat(running: bool, work_per_s: float | None = None) -> None:
        if comm.rank == 0:
            heartbeat = Heartbeat(time.time(), dict(wanted), tasks, running, work_per_s)
            write_heartbeat(directory, heartbeat, task=index)

    beat(running=bool(missing))
    if not missing:
        return
    compute = make_compute()
    work = sum(count * chunk.cost for chunk, count in missing.items())
    stop, last_beat = threading.Event(), time.monotonic()
    share = comm.scatter(_shares(missing, comm.size) if comm.rank == 0 else [])
    with (
        on_preemption(stop.set),
        threadpool_limits(1),  # threads go across simulations, and a threaded BLAS rounds otherwise
        Progress("Simulating", total, done=stored, work=work, comm=comm) as progress,
    ):
        with closing(_simulate(store, share, compute, comm, nthreads)) as ticks:
            for tally in ticks:
                done, work_done, stopping = comm.allreduce(np.array([*tally, stop.is_set()]))
                progress.update(stored + int(done), work_done=work_done)
                if stopping or stored + done == total:
                    break
                if time.monotonic() - last_beat > HEARTBEAT_INTERVAL_S:
                    beat(True, progress.work_per_s)
                    last_beat = time.monotonic()
        beat(running=False)
        if comm.allreduce(np.array([int(stop.is_set())]))[0]:
            raise Preempted


def _survey(store: ChunkStore, chunks: list[Chunk], comm: Communicator) -> dict[Chunk, int]:
    """Return how many simulations each unfinished chunk lacks. Each rank checks a share."""
    lacking = np.zeros(len(chunks), np.int32)
    own = slice(comm.rank, None, comm.size)
    lacking[own] = [chunk.wanted - store.count(chunk) for chunk in chunks[own]]
    counts = comm.allreduce(lacking).tolist()
    return {chunk: count for chunk, count in zip(chunks, counts, strict=True) if count}


def _shares(missing: dict[Chunk, int], ranks: int) -> list[dict[Chunk, int]]:
    """Return each rank's chunks: the costliest go first, each to the rank with the least to do."""
    costs = {chunk: count * chunk.cost for chunk, count in missing.items()}
    loads = [(0.0, rank) for rank in range(ranks)]
    shares: list[dict[Chunk, int]] = [{} for _ in range(ranks)]
    for chunk in sorted(costs, key=costs.__getitem__, reverse=True):
        load, rank = loads[0]
        heapq.heapreplace(loads, (load + costs[chunk], rank))
        shares[rank][chunk] = missing[chunk]
    return shares


def _simulate(
    store: ChunkStore, share: dict[Chunk, int], compute: Compute, comm: Communicator, nthreads: int
) -> Generator[tuple[int, float], None, None]:
    """Compute and store a share, yielding the simulations and work finished at every tick.

    It goes on ticking when the share is done. Closing it saves the chunk in progress.
    """
    # A chunk in progress starts from the simulations that an earlier run left in it.
    records = {chunk: _stored_records(store, chunk, lacking) for chunk, lacking in share.items()}
    jobs = [(chunk, row) for chunk in share for row in range(len(records[chunk]), chunk.wanted)]
    results = thread_map(
        lambda job: (job[0], compute(KINDS[job[0].kind], job[0].first + job[1])),
        jobs,
        nthreads=nthreads,
    )
    # A plain serial run stays on the main thread, where debuggers and profilers look.
    is_plain = comm.size == nthreads == 1
    batches = ([result] for result in results) if is_plain else _in_background(results)
    done, work_done = sum(share.values()) - len(jobs), 0.0
    unsaved = None
    try:
        for batch in batches:
            for chunk, record in batch:
                records[chunk].append(record)
                unsaved = chunk
                if len(records[chunk]) == chunk.wanted:
                    unsaved = None
                    store.write(chunk, records.pop(chunk))
                done, work_done = done + 1, work_done + chunk.cost
            yield done, work_done
    finally:
        batches.close()
        if unsaved:
            store.write(unsaved, records[unsaved])
    while True:
        yield done, work_done


def _stored_records(store: ChunkStore, chunk: Chunk, lacking: int) -> list[Statistics]:
    arrays = store.read(chunk) if lacking < chunk.wanted else {}
    return [Statistics(arrays)[row : row + 1] for row in range(len(Statistics(arrays)))]


def _in_background(results: Iterator[Finished]) -> Generator[list[Finished], None, None]:
    """Yield each tick's results, so that signals and other ranks never wait for a simulation."""
    finished: queue.SimpleQueue[Finished] = queue.SimpleQueue()
    cancelled, ended = threading.Event(), threading.Event()
    errors: list[BaseException] = []

    def work() -> None:
        try:
            for result in results:
                finished.put(result)
                if cancelled.is_set():
                    break
        except BaseException as error:
            errors.append(error)
        finally:
            cast(Generator, results).close()  # cancels the simulations not yet started
            ended.set()

    threading.Thread(target=work).start()
    try:
        is_last = False
        while not is_last:
            is_last = ended.wait(_TICK_S)
            yield [finished.get() for _ in range(finished.qsize())]
    finally:
        cancelled.set()
    if errors:
        raise errors[0]


def gather(directory: RunDirectory, wanted: Mapping[str, int], *, comm: Communicator) -> None:
    """Write statistics.h5 with the wanted simulations. It never loses any that it has."""
    gathered = Counter(comm.on_root(directory.gathered_counts))
    counts = gathered | Counter(wanted)
    if counts == gathered:
        return
    store = ChunkStore(directory, comm.on_root(directory.setup_id))
    arrivals = _send_to_root(store, plan_chunks(counts), comm)
    if comm.rank == 0:
        with directory.create(directory.statistics, {}) as file:
            absent = sum(_place(file, chunk, arrays, counts) for chunk, arrays in arrivals)
            if absent:
                raise InputError(
                    f"{directory.chunks} lacks {absent} of the {sum(counts.values())} simulations. "
                    "Make them with `fnlhpc simulate` or `fnlhpc run`."
                )
    else:
        list(arrivals)
    comm.barrier()


def _send_to_root(
    store: ChunkStore, chunks: list[Chunk], comm: Communicator
) -> Iterator[tuple[Chunk, Arrays]]:
    """Let every rank read a chunk in each round, and yield them one by one on root."""
    for start in range(0, len(chunks), comm.size):
        own = chunks[start + comm.rank : start + comm.rank + 1]
        for arrival in comm.collect([(chunk, store.read(chunk)) for chunk in own]):
            yield from arrival


def _place(file: h5py.File, chunk: Chunk, arrays: Arrays, counts: Mapping[str, int]) -> int:
    """Copy a chunk to its rows, and return how many of its simulations are absent."""
    rows = np.empty(0)
    for name, rows in arrays.items():
        path, shape = f"{chunk.kind}/{name}", rows.shape[1:]
        if path not in file:
            blocks = (chunk.wanted, *shape) if rows.size else None
            most = linear_term.SKIES if name.endswith(PRODUCTS) else counts[chunk.kind]
            file.create_dataset(
                path,
                (min(most, counts[chunk.kind]), *shape),
                rows.dtype,
                chunks=blocks,
                fletcher32=bool(blocks),
            )
        file[path][chunk.first : chunk.first + len(rows)] = rows
    return chunk.wanted - len(rows)
