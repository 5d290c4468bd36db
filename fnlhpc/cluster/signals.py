"""The signals with which a scheduler takes its nodes back."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

EXIT_PREEMPTED = 75  # EX_TEMPFAIL of sysexits.h: try again later
PREEMPTED_MESSAGE = "Stopped by a signal. Finished work is saved: the same command resumes the run."


class Preempted(BaseException):
    """The run was told to stop, and has saved what it finished."""


@contextmanager
def on_preemption(action: Callable[[], object]) -> Iterator[None]:
    """Call `action` on SIGTERM or SIGUSR1 within the block. Only the main thread can listen."""

    def handle(*_: object) -> None:
        # The job templates ask for this file, since srun can lose our exit code.
        if witness := os.environ.get("FNLHPC_SIGNAL_FILE"):
            with suppress(OSError):
                Path(witness).touch()
        action()

    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGUSR1) if is_main else ()
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
