"""The ranks of a job, as the rest of the package sees them, and their serial twin."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from fnlhpc.errors import InputError

Value = TypeVar("Value")


class Communicator:
    """One process working alone. `cluster.mpi` gives the same collective methods to many."""

    rank = 0
    size = 1

    def barrier(self) -> None:
        """Wait for every rank."""

    def bcast(self, value: Any) -> Any:
        """Return root's value."""
        return value

    def allreduce(self, array: np.ndarray) -> np.ndarray:
        """Return the sum of every rank's array, as a new array."""
        return np.array(array, order="C")

    def scatter(self, values: list[Any]) -> Any:
        """Return this rank's item of root's list."""
        return values[0]

    def collect(self, value: Value) -> Iterator[Value]:
        """Yield each rank's value on root, holding one at a time. All ranks must exhaust it."""
        yield value

    def on_root(self, function: Callable[[], Value]) -> Value:
        """Call `function` on root alone. Every rank gets its result, or its InputError."""
        outcome: Any = None
        if self.rank == 0:
            try:
                outcome = function()
            except InputError as error:
                outcome = error
        outcome = self.bcast(outcome)
        if isinstance(outcome, InputError):
            raise outcome
        return outcome


SERIAL = Communicator()
