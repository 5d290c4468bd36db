"""How far a run has come, read without writing anything."""

import time
from collections import Counter
from dataclasses import dataclass

from fnlhpc.errors import InputError
from fnlhpc.progress import format_duration
from fnlhpc.store.chunk import ChunkStore, plan_chunks, relative_cost
from fnlhpc.store.directory import RunDirectory
from fnlhpc.store.heartbeat import HEARTBEAT_INTERVAL_S, read_heartbeats

# Long enough for a serial run's slowest simulation, and for nodes' clocks to differ a little.
_SILENT_AFTER_S = 12 * HEARTBEAT_INTERVAL_S


@dataclass(frozen=True)
class Status:
    """The state of a run directory.

    Attributes
    ----------
    stage : the first unfinished of "set-up", "simulation", "training" and "report", or "finished"
    running : whether a job is at work
    done, wanted : simulations by kind
    seconds_left : of simulation at the present pace, where that is known
    """

    stage: str
    running: bool
    done: dict[str, int]
    wanted: dict[str, int]
    seconds_left: float | None


def read_status(directory: RunDirectory) -> Status:
    """Return the state of a run, which may be in progress."""
    if not directory.is_run():
        raise InputError(f"{directory.path} is not a run directory. Give the --out of a run.")
    heartbeats = read_heartbeats(directory)
    is_locked = directory.lock_holder() is not None
    live = [
        beat
        for beat in heartbeats
        if beat.running and (is_locked or beat.tasks > 1)
        if time.time() - beat.unix_time < _SILENT_AFTER_S
    ]
    running = is_locked or bool(live)
    if not directory.setup.exists():
        return Status("set-up", running, {}, {}, None)

    gathered = directory.gathered_counts()
    asked = heartbeats[-1].wanted if heartbeats else gathered
    wanted = {kind: count for kind, count in asked.items() if count}
    is_gathered = Counter(wanted) <= Counter(gathered)
    done = wanted if is_gathered else _count_chunks(directory, wanted)
    work_left = sum((wanted[kind] - done[kind]) * relative_cost(kind) for kind in wanted)
    pace = sum(beat.work_per_s or 0 for beat in live)
    stages = {
        "simulation": bool(wanted) and not work_left,
        "training": is_gathered and directory.results.exists(),
        "report": directory.report.exists(),
    }
    stage = next((name for name, is_done in stages.items() if not is_done), "finished")
    return Status(stage, running, done, wanted, work_left / pace if work_left and pace else None)


def _count_chunks(directory: RunDirectory, wanted: dict[str, int]) -> dict[str, int]:
    store = ChunkStore(directory, directory.setup_id())
    return {kind: sum(map(store.count, plan_chunks({kind: wanted[kind]}))) for kind in wanted}


def format_status(status: Status) -> str:
    """Return the status as a few lines of text."""
    if status.stage == "finished":
        headline = "Finished."
    elif not status.running:
        headline = f"Stopped, with {status.stage} still to do. `fnlhpc run` resumes it."
    elif status.seconds_left is None:
        headline = f"Running: {status.stage}."
    else:
        headline = f"Running: {status.stage}, about {format_duration(status.seconds_left)} left."
    counts = [f"  {kind:<14}{status.done[kind]}/{count}" for kind, count in status.wanted.items()]
    return "\n".join([headline, *counts])
