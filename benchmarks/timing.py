"""Time work in U: one single-threaded float32 ducc0 synthesis at the same nside and lmax."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import ducc0
import numpy as np

from fnlhpc.harmonics.alm import alm_size

Work = Callable[[], object]


@dataclass(frozen=True)
class Row:
    """One line of the table. `peer` is the plain route's figure, in the same unit."""

    work: str
    value: float
    unit: str
    target: float | None = None
    peer: float | None = None
    higher_is_better: bool = False

    @property
    def holds(self) -> bool | None:
        if self.target is None:
            return None
        return self.value >= self.target if self.higher_is_better else self.value <= self.target


def seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def ratio(work: Work, reference: Work, *, rounds: int = 25, budget_s: float = 3.0) -> float:
    """Return the median time of `work` over that of `reference`.

    They take turns, so that a machine whose speed drifts treats both alike. After the first, which
    is not counted, a turn starts only within the budget; there is always one.
    """
    work()
    ratios: list[float] = []
    deadline = time.perf_counter() + budget_s
    while not ratios or (len(ratios) < rounds and time.perf_counter() < deadline):
        ratios.append(seconds(work) / seconds(reference))
    return statistics.median(ratios)


def unit(nside: int, lmax: int) -> Work:
    """Return the work of one U, warmed up."""
    rings = ducc0.healpix.Healpix_Base(nside, "RING").sht_info()
    alm = np.random.default_rng(0).standard_normal((1, 2 * alm_size(lmax)), "f").view(np.complex64)
    sky = np.empty((1, 12 * nside**2), np.float32)
    work = partial(ducc0.sht.synthesis, alm=alm, map=sky, lmax=lmax, spin=0, nthreads=1, **rings)
    work()
    return work
