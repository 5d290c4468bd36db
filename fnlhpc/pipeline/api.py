"""The stages as users call them. Under a launcher, every rank makes the same call."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from fnlhpc import parallel
from fnlhpc.config.load import load_config
from fnlhpc.config.values import Count
from fnlhpc.errors import InputError
from fnlhpc.pipeline import stages
from fnlhpc.pipeline.arguments import Configuration, Integers, PathLike, Threads, checked
from fnlhpc.pipeline.checks import MismatchError
from fnlhpc.pipeline.counts import resolve_counts
from fnlhpc.pipeline.trained import TrainedRun
from fnlhpc.store.directory import RunDirectory


@parallel.abort_on_error(reraise=True)
@checked
def run(config: Configuration, out: PathLike, *, threads: Threads | None = None) -> dict[str, Any]:
    """Do whatever remains of a run, and return what it writes to results.json.

    `config` is a TOML file, a preset's name or a dictionary of the same tables.
    """
    with _job(config, out, threads) as job, job.directory.lock(comm=job.comm):
        stages.set_up(job, will_train=True)
        stages.simulate(job)
        try:
            results = stages.train(job)
        except MismatchError:
            stages.report(job)  # the page shows which check the map failed
            raise
        stages.report(job)
        return results


@parallel.abort_on_error(reraise=True)
@checked
def simulate(
    config: Configuration,
    out: PathLike,
    *,
    threads: Threads | None = None,
    task: Count | None = None,
    tasks: Count | None = None,
) -> None:
    """Make the missing simulations, or the share of `task`, from 0, of `tasks` independent jobs."""
    if (task is None) != (tasks is None):
        raise InputError("--task and --tasks go together; give both, or neither")
    share = None if task is None or tasks is None else (task, tasks)
    with _job(config, out, threads) as job:
        if share is None:
            with job.directory.lock(comm=job.comm):
                stages.set_up(job, will_train=False)
                stages.simulate(job)
                stages.gather_statistics(job)
        else:
            stages.set_up_once(job)
            stages.simulate(job, share)


@parallel.abort_on_error(reraise=True)
@checked
def train(
    config: Configuration, out: PathLike, *, threads: Threads | None = None
) -> dict[str, Any]:
    """Train on the stored simulations, and return what is written to results.json."""
    with _started_job(config, out, threads) as job:
        stages.set_up(job, will_train=True)
        return stages.train(job)


@parallel.abort_on_error(reraise=True)
@checked
def write_report(config: Configuration, out: PathLike, *, threads: Threads | None = None) -> Path:
    """Write the report of a trained run, and return the page's path."""
    with _started_job(config, out, threads) as job:
        stages.report(job)
        return job.directory.report


@parallel.abort_on_error(reraise=True)
@checked
def scan(
    config: Configuration,
    out: PathLike,
    *,
    hidden_nodes: Integers | None = None,
    classes: Integers | None = None,
    threads: Threads | None = None,
) -> dict[str, list[dict[str, Any]]]:
    """Train each architecture on the stored statistics, and return what is written to scan.json."""
    with _started_job(config, out, threads) as job:
        return stages.scan(job, hidden_nodes or (0, 2, 8), classes or (5, 9, 15))


@checked
def load(directory: PathLike, *, threads: Threads | None = None) -> TrainedRun:
    """Return a trained run, whose `estimate` measures maps. Any rank may call this alone."""
    return TrainedRun(directory, nthreads=parallel.thread_count(parallel.SERIAL, threads))


@contextmanager
def _job(config: Configuration, out: PathLike, threads: Threads | None) -> Iterator[stages.Job]:
    comm = parallel.world()
    nthreads = parallel.thread_count(comm, threads)
    resolved = comm.on_root(lambda: resolve_counts(load_config(config)))
    with threadpool_limits(nthreads):
        yield stages.open_job(resolved, RunDirectory(Path(out)), comm=comm, nthreads=nthreads)


@contextmanager
def _started_job(
    config: Configuration, out: PathLike, threads: Threads | None
) -> Iterator[stages.Job]:
    with _job(config, out, threads) as job:
        job.comm.on_root(job.directory.setup_id)
        with job.directory.lock(comm=job.comm):
            job.comm.on_root(lambda: job.directory.check_fingerprint(job.fingerprint))
            yield job
