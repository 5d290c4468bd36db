"""A lock that the kernel drops when its process dies.

These are POSIX record locks, which NFS, GPFS and Lustre share between nodes; GPFS keeps flock to
one node. They belong to the process, and closing any handle on the file drops them, so this
module never opens a lock file that it already holds.
"""

import errno
import fcntl
import os
import re
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from fnlhpc.errors import InputError

_PATIENCE_S = 2.0  # outlasts a look by `status`, and the last moments of a killed run
_SIGNATURE = re.compile(rb"process \d+ on \S+ *")
_SIGNATURE_BYTES = 128
_held: set[Path] = set()


@contextmanager
def hold_lock(path: Path, *, wait: bool) -> Iterator[None]:
    """Hold the lock in an existing file. If another run has it, wait or refuse."""
    path = path.resolve()
    if path in _held:
        raise _in_use(path, "this process")
    with path.open("r+b", buffering=0) as file:
        deadline = time.monotonic() + _PATIENCE_S
        while not _try_lock(file, fcntl.LOCK_EX):
            if not wait and time.monotonic() > deadline:
                raise _in_use(path, file.read().decode().strip())
            time.sleep(0.2)
        _held.add(path)
        try:
            file.write(_signature().ljust(_SIGNATURE_BYTES).encode())
            os.fsync(file.fileno())  # other nodes tell a run's directory by it
            yield
        finally:
            _held.remove(path)


def lock_holder(path: Path) -> str | None:
    """Return who holds the lock, or None. Needs no permission to write."""
    if path.resolve() in _held:
        return _signature()
    if not path.exists():
        return None
    with path.open() as file:
        return None if _try_lock(file, fcntl.LOCK_SH) else file.read().strip()


def is_signed(path: Path) -> bool:
    """Return whether a run has ever held this lock, a name that other programs use too."""
    if path.resolve() in _held:
        return True
    try:
        content = path.read_bytes()
    except OSError:
        return False
    return len(content) == _SIGNATURE_BYTES and bool(_SIGNATURE.fullmatch(content))


def _try_lock(file: IO, mode: int) -> bool:
    try:
        fcntl.lockf(file, mode | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EAGAIN):
            return False
        raise InputError(
            f"Cannot lock {file.name}: {error.strerror}. Put the run on a file system with POSIX "
            "locks (Lustre needs the mount option `flock`)."
        ) from error
    return True


def _signature() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}"


def _in_use(path: Path, holder: str) -> InputError:
    return InputError(
        f"{path.parent} is in use by another run ({holder}). "
        "Wait for it to end, or choose another --out."
    )
