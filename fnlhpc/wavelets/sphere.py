"""A survey's masked sphere: the first steps that every map takes, and the tables that they need."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fnlhpc.harmonics.plan import healpix_plan
from fnlhpc.harmonics.transforms import analysis
from fnlhpc.sky.survey import Survey
from fnlhpc.wavelets.dipole import plan_dipole, remove_dipole
from fnlhpc.wavelets.inpaint import inpaint, plan_inpainting

Table = TypeVar("Table")


class MaskedSphere:
    """Takes a survey's maps to their a_lm. Threads may share it.

    Parameters
    ----------
    survey : Survey
    """

    def __init__(self, survey: Survey) -> None:
        self.survey, self.plan = survey, healpix_plan(survey.nside, survey.lmax)
        self._dipole = plan_dipole(survey.masks[0], survey.nside)
        self._inpainting = plan_inpainting(survey.masks[0], survey.nside)
        self._tables: dict[tuple[Any, ...], Any] = {}
        self._lock = threading.RLock()

    def centred(self, maps: np.ndarray, *, nthreads: int = 1) -> np.ndarray:
        """Return a copy of (fields, npix) RING maps with no monopole or dipole, and zero holes."""
        (temperature,) = maps
        return remove_dipole(self._dipole, temperature, nthreads=nthreads)[None]

    def fill(self, maps: np.ndarray, *, nthreads: int = 1) -> np.ndarray:
        """Return a copy of (fields, npix) RING maps with no monopole, no dipole and no holes."""
        filled = self.centred(maps, nthreads=nthreads)
        inpaint(self._inpainting, filled[0], nthreads=nthreads)
        return filled

    def alm(self, filled: np.ndarray, *, nthreads: int = 1) -> np.ndarray:
        """Return the (fields, n) complex64 a_lm, up to lmax, of maps that have been filled."""
        (temperature,) = filled
        return analysis(self.plan, temperature, nthreads=nthreads)[None]

    def table(self, build: Callable[..., Table], *arguments: Any) -> Table:
        """Return `build(self, *arguments)`, which is built once for all the banks that ask."""
        with self._lock:
            if (build, *arguments) not in self._tables:
                self._tables[build, *arguments] = build(self, *arguments)
            return self._tables[build, *arguments]
