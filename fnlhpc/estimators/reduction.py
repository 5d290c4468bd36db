"""The little that training needs of a communicator."""

from collections.abc import Callable
from typing import Protocol

import numpy as np


class Reducer(Protocol):
    """Ranks that can sum an array among themselves."""

    @property
    def rank(self) -> int: ...

    @property
    def size(self) -> int: ...

    def allreduce(self, array: np.ndarray, /) -> np.ndarray: ...


class _Serial:
    rank = 0
    size = 1

    def allreduce(self, array: np.ndarray, /) -> np.ndarray:
        return array


SERIAL: Reducer = _Serial()


def matrix_from_root(comm: Reducer, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """Compute a matrix on rank 0 and give it to all: eigenvectors differ between processors."""
    matrix = compute() if comm.rank == 0 else np.zeros((0, 0))
    rows, columns = comm.allreduce(np.array(matrix.shape, dtype=float)).astype(int)
    return comm.allreduce(
        np.ascontiguousarray(matrix) if comm.rank == 0 else np.zeros((rows, columns))
    )
