"""Time work in U: one single-threaded float32 ducc0 synthesis at the same nside and lmax."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import ducc0
import numpy as np

from fnlhpc.harmonics.alm import alm_size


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


def seconds(work: Callable[[], object], *, repeats: int = 7, budget_s: float = 3.0) -> float:
    """Return the best wall time of a few calls. At least two are made, if `repeats` allows."""
    times: list[float] = []
    while len(times) < repeats and (len(times) < 2 or sum(times) < budget_s):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def unit_s(nside: int, lmax: int) -> float:
    rings = ducc0.healpix.Healpix_Base(nside, "RING").sht_info()
    alm = np.random.default_rng(0).standard_normal((1, 2 * alm_size(lmax)), "f").view(np.complex64)
    sky = np.empty((1, 12 * nside**2), np.float32)
    return seconds(
        lambda: ducc0.sht.synthesis(alm=alm, map=sky, lmax=lmax, spin=0, nthreads=1, **rings),
        repeats=15,
    )
