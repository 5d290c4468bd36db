"""Digests of input files. Simulations run to terabytes, so each file is read only once."""

import hashlib
import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fnlhpc.files.cache import cache_directory, save_if_possible
from fnlhpc.files.tables import require_file
from fnlhpc.progress import announce

_SETTLED_AFTER_S = 2.0  # Lustre's times are whole seconds, so a fresher file could change unseen
_SAVE_EVERY_S = 30.0  # a job that is killed while reading resumes from there


def file_digests(paths: Sequence[Path], *, listed_as: str) -> list[str]:
    """Return a digest of every byte of each file.

    They are kept in the cache under `listed_as`, such as the files' pattern, for as long as a
    file's size, times and inode stay the same.
    """
    record = cache_directory() / f"digests-{hashlib.sha256(listed_as.encode()).hexdigest()[:20]}"
    known = _recall(record)
    saved, saved_at, digests = dict(known), time.monotonic(), []
    for number, path in enumerate(paths, start=1):
        require_file(path)
        state, changed_at = _state(path)
        known_state, digest = known.get(str(path), ("", ""))
        if known_state != state:
            is_settled = time.time() - changed_at > _SETTLED_AFTER_S
            digest = _digest(path)
            if is_settled:
                known[str(path)] = (state, digest)
        digests.append(digest)
        is_slow = time.monotonic() - saved_at > _SAVE_EVERY_S
        if is_slow:
            announce(f"Checking {listed_as}: {number}/{len(paths)}")
        if is_slow or number == len(paths):
            if known != saved:
                save_if_possible(record, json.dumps(known).encode())
            saved, saved_at = dict(known), time.monotonic()
    return digests


def abbreviate(digest: Any) -> str:
    """Return a SHA-256 digest as the fingerprint shows it."""
    return f"sha256:{digest.hexdigest()[:16]}"


def _recall(record: Path) -> dict[str, tuple[str, str]]:
    try:
        return json.loads(record.read_bytes())
    except (OSError, ValueError):
        return {}


def _state(path: Path) -> tuple[str, float]:
    """Return text that any write alters, and when it last did. No program can set ctime back."""
    stat = path.stat()
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino}", stat.st_ctime


def _digest(path: Path) -> str:
    with path.open("rb") as stream:
        return abbreviate(hashlib.file_digest(stream, "sha256"))
