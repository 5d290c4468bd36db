"""A survey's masked sphere: the first steps that every map takes, and the tables that they need."""

import threading
from collections.abc import Callable
from copy import copy
from typing import Any, TypeVar

import numpy as np

from fnlhpc.harmonics.plan import healpix_plan
from fnlhpc.harmonics.spin import spin_analysis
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
        """Return (rows, npix) RING maps with zero holes, and I less its monopole and dipole."""
        temperature = remove_dipole(self._dipole, maps[0], nthreads=nthreads)[None]
        if len(maps) == 1:
            return temperature
        return np.concatenate(
            [temperature, np.where(self.survey.masks[1], maps[1:], 0)], dtype=np.float32
        )

    def fill(self, maps: np.ndarray, *, nthreads: int = 1) -> np.ndarray:
        """Return the `centred` maps with I inpainted. Q and U do better with zeros."""
        filled = self.centred(maps, nthreads=nthreads)
        inpaint(self._inpainting, filled[0], nthreads=nthreads)
        return filled

    def alm(self, filled: np.ndarray, *, nthreads: int = 1) -> np.ndarray:
        """Return the (rows, n) complex64 a_lm, up to lmax, of maps that have been filled."""
        temperature = analysis(self.plan, filled[0], nthreads=nthreads)[None]
        if len(filled) == 1:
            return temperature
        nside, lmax = self.survey.nside, self.survey.lmax
        return np.concatenate(
            [temperature, spin_analysis(filled[1:], nside, lmax, nthreads=nthreads)]
        )

    def only(self, fields: str) -> "MaskedSphere":
        """Return the sphere on which a bank of these fields measures their rows of a filled map."""
        return self if fields == self.survey.fields else self.table(_restricted, fields)

    def table(self, build: Callable[..., Table], *arguments: Any) -> Table:
        """Return `build(self, *arguments)`, which is built once for all the banks that ask."""
        with self._lock:
            if (build, *arguments) not in self._tables:
                self._tables[build, *arguments] = build(self, *arguments)
            return self._tables[build, *arguments]


def _restricted(sphere: MaskedSphere, fields: str) -> MaskedSphere:
    own = copy(sphere)
    own.survey, own._tables = sphere.survey.only(fields), {}
    if own.survey.lmax != sphere.survey.lmax:
        own.plan = healpix_plan(own.survey.nside, own.survey.lmax)
    return own
