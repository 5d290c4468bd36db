"""Files that appear whole or not at all."""

import errno
import os
import re
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fnlhpc.errors import InputError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)
_TEMPORARY_NAME = re.compile(r"(.+)\+([0-9]{1,9})\+[0-9a-f]+")  # host, process and token
_ABANDONED_AFTER_S = 3600


@contextmanager
def explain_write_errors(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write `path` into a message."""
    try:
        yield
    except OSError as error:
        fix = (
            "Finished work is intact: free some space or quota, and the same command resumes."
            if error.errno in _NO_ROOM
            else "Check the path and its permissions, or choose another --out."
        )
        raise InputError(f"Cannot write {path}: {error.strerror}. {fix}") from error


def write_atomically(path: Path, content: bytes | memoryview, *, staging: Path) -> None:
    """Write, fsync and rename. `staging` is a folder on the same file system."""
    with _staged(path, content, staging) as temporary:
        temporary.replace(path)


def create_atomically(path: Path, content: bytes | memoryview, *, staging: Path) -> bool:
    """As `write_atomically`, but leave a file that is there. Return whether this call wrote it.

    A hard link is made by the file server, which no client's cache or lock can mislead.
    """
    with _staged(path, content, staging) as temporary:
        try:
            os.link(temporary, path)
        except FileExistsError:
            return False
        except OSError as error:
            if error.errno not in _NO_HARD_LINKS:
                raise
            if path.exists():  # exFAT and some FUSE mounts: the lock alone keeps rivals out
                return False
            temporary.replace(path)
    return True


@contextmanager
def _staged(path: Path, content: bytes | memoryview, staging: Path) -> Iterator[Path]:
    temporary = staging / f"{socket.gethostname()}+{os.getpid()}+{uuid.uuid4().hex}"
    with explain_write_errors(path):
        staging.mkdir(parents=True, exist_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with temporary.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            yield temporary
        finally:
            temporary.unlink(missing_ok=True)


def remove_stale_temporaries(staging: Path) -> None:
    """Delete what killed writers left, sparing the files of array tasks that may be at work."""
    for temporary in staging.glob("*+*+*"):
        if not (match := _TEMPORARY_NAME.fullmatch(temporary.name)):
            continue
        host, pid = match.groups()
        with suppress(FileNotFoundError):
            is_old = time.time() - temporary.stat().st_mtime > _ABANDONED_AFTER_S
            if is_old or (host == socket.gethostname() and not _is_alive(int(pid))):
                temporary.unlink()


def holds_other_files(staging: Path) -> bool:
    """Return whether the folder has anything but writers' temporaries."""
    return any(not _TEMPORARY_NAME.fullmatch(path.name) for path in staging.glob("*"))


def _is_alive(pid: int) -> bool:
    try:
        os.getpgid(pid)
    except ProcessLookupError:
        return False
    return True
