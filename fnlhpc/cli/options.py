"""What the commands share."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Config = Annotated[
    str, Argument(metavar="CONFIG", help="A TOML file, or a preset's name.", show_default=False)
]
Out = Annotated[Path, Option("--out", metavar="DIR", help="The run directory.")]
Directory = Annotated[Path, Argument(metavar="DIR", help="A run directory.", show_default=False)]
Threads = Annotated[
    int | None, Option(help="Threads of each process. By default, its share of the cores.")
]
Json = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]


@contextmanager
def on_job(threads: int | None = None) -> Iterator[tuple[bool, int]]:
    """Yield whether this is root, and the thread count. Any failure ends every rank."""
    from fnlhpc import parallel

    with parallel.abort_on_error() as comm:
        nthreads = parallel.thread_count(comm, threads)
        parallel.limit_threads(nthreads)
        yield comm.rank == 0, nthreads


@contextmanager
def without_mpi(threads: int | None = None) -> Iterator[tuple[bool, int]]:
    """Yield as `on_job` does, for a command that one process does alone.

    It never starts MPI, so it works whatever a launcher has left in the environment.
    """
    from fnlhpc import parallel
    from fnlhpc.cluster.launcher import find_launcher

    launcher = find_launcher()
    with parallel.abort_on_error(join=False) as comm:
        nthreads = parallel.thread_count(comm, threads)
        parallel.limit_threads(nthreads)
        yield launcher is None or launcher.rank == 0, nthreads


def show(result: Any, as_text: Callable[[Any], str], *, as_json: bool) -> None:
    print(json.dumps(result, indent=2) if as_json else as_text(result), flush=True)
