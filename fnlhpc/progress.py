"""Progress on standard error: a bar on a terminal, and occasional plain lines in a batch log."""

import sys
import time
from types import TracebackType
from typing import Self

from rich import progress as bars
from rich.console import Console

from fnlhpc.communicator import SERIAL, Communicator

_FIRST_LINE_S = 10.0
_LONGEST_SILENCE_S = 300.0


def announce(message: str, *, comm: Communicator = SERIAL) -> None:
    """Print one line of news, from root alone."""
    if comm.rank == 0:
        print(message, file=sys.stderr, flush=True)


def format_duration(seconds: float) -> str:
    """Return a duration such as "42 s", "17 min" or "3.5 h"."""
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


class Progress:
    """A context that shows the whole job's way through `total` steps, from root alone.

    Where steps differ in cost, `work` is the cost of those that remain, and sets the time left.
    """

    def __init__(
        self,
        label: str,
        total: int,
        *,
        done: int = 0,
        work: float | None = None,
        comm: Communicator = SERIAL,
    ) -> None:
        self._label, self._total, self._comm = label, total, comm
        self._done = self._done_before = done
        self._work = total - done if work is None else work
        self._work_done = 0.0
        self._start = time.monotonic()
        self._next_line_s = _FIRST_LINE_S
        self._bar = bars.Progress(
            bars.TextColumn(label, markup=False),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TextColumn("{task.description}"),
            console=Console(stderr=True),
            disable=comm.rank != 0 or not sys.stderr.isatty(),
            refresh_per_second=2,
            redirect_stdout=False,
            transient=True,
        )
        self._task = self._bar.add_task("", total=total, completed=done)

    def __enter__(self) -> Self:
        if self._bar.disable:
            self._line("")
        else:
            self._bar.start()
        return self

    def __exit__(self, kind: type | None, error: object, trace: TracebackType | None) -> None:
        if not self._bar.disable:
            self._bar.stop()
        if kind is None:
            self._line(f" in {format_duration(time.monotonic() - self._start)}")

    @property
    def work_per_s(self) -> float | None:
        """The mean pace since the start, once anything is finished."""
        return self._work_done / (time.monotonic() - self._start) if self._work_done else None

    def update(self, done: int, *, work_done: float | None = None) -> None:
        """Record the steps finished in all, and the work finished since the start."""
        self._done = done
        self._work_done = done - self._done_before if work_done is None else work_done
        pace = self.work_per_s
        left = f"{format_duration((self._work - self._work_done) / pace)} left" if pace else ""
        self._bar.update(self._task, completed=done, description=left)
        elapsed_s = time.monotonic() - self._start
        if self._bar.disable and elapsed_s >= self._next_line_s:
            self._next_line_s = elapsed_s + min(elapsed_s, _LONGEST_SILENCE_S)
            self._line(left and f", {left}")

    def _line(self, ending: str) -> None:
        announce(f"{self._label}: {self._done}/{self._total}{ending}", comm=self._comm)
