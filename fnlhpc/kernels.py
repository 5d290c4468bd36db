"""Load the compiled kernels for this processor, and run them on threads."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from types import ModuleType
from typing import TypeVar

from fnlhpc.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


def available_instruction_sets() -> list[str]:
    """Return the builds that this processor runs, fastest first."""
    return import_module("fnlhpc._ext.baseline.cpu").instruction_sets()


def instruction_set() -> str:
    """Return the build in use: the fastest, unless FNLHPC_ISA names another."""
    available = available_instruction_sets()
    chosen = os.environ.get("FNLHPC_ISA") or available[0]
    if chosen not in available:
        raise InputError(
            f"FNLHPC_ISA={chosen} does not run on this processor. "
            f"Unset it, or use one of: {', '.join(available)}."
        )
    return chosen


def load_kernel(name: str) -> ModuleType:
    """Return the module built from ext/<name>.pyx for the instruction set in use."""
    return import_module(f"fnlhpc._ext.{instruction_set()}.{name}")


def thread_map(
    function: Callable[[Item], Result], items: Iterable[Item], *, nthreads: int
) -> Iterator[Result]:
    """Yield function(item) in the items' order, so that sums do not depend on the thread count."""
    if nthreads == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(nthreads)
    try:
        yield from pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)
