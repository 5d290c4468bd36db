"""The small files in which simulating jobs tell `status` how they are doing."""

import dataclasses
import json
from contextlib import suppress
from dataclasses import dataclass

from fnlhpc.store.directory import RunDirectory

HEARTBEAT_INTERVAL_S = 10.0


@dataclass(frozen=True)
class Heartbeat:
    """The state of a job, or of one task of an array, at `unix_time`."""

    unix_time: float
    wanted: dict[str, int]
    tasks: int  # of the array; a job that is no array is one task, and holds the lock
    running: bool
    work_per_s: float | None  # in Gaussian skies' worth


def write_heartbeat(directory: RunDirectory, heartbeat: Heartbeat, *, task: int) -> None:
    """Replace this task's heartbeat."""
    text = json.dumps(dataclasses.asdict(heartbeat))
    directory.write(directory.progress / f"{task}.json", text)


def read_heartbeats(directory: RunDirectory) -> list[Heartbeat]:
    """Return every task's last heartbeat, oldest first."""
    heartbeats = []
    for path in directory.progress.glob("*.json"):
        with suppress(OSError, ValueError, TypeError):  # damaged, just replaced, or a user's file
            heartbeats.append(Heartbeat(**json.loads(path.read_bytes())))
    return sorted(heartbeats, key=lambda heartbeat: heartbeat.unix_time)
