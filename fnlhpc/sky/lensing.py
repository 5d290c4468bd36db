"""Gravitational lensing of a sky's a_lm, by ducc0's transform to arbitrary points."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from ducc0 import misc, sht

from fnlhpc.harmonics.alm import alm_lmax, multipoles, orders, resize
from fnlhpc.harmonics.plan import gauss_legendre_plan
from fnlhpc.harmonics.stokes import to_maps
from fnlhpc.harmonics.transforms import analysis

# Most deflection comes from L below this, so it moves power by no more than this in l.
REACH = 256
_ACCURACY = 1e-5  # of the lensed values, against their rms


@dataclass(frozen=True, eq=False)
class Lensing:
    """What lensed skies are drawn from, some way beyond the last multipole that is simulated.

    Parameters
    ----------
    unlensed_cl : (multipoles, fields, fields) ndarray
        In µK².
    potential_cl : (multipoles,) ndarray
        Of the lensing potential, which is drawn independently of the sky.
    """

    unlensed_cl: np.ndarray
    potential_cl: np.ndarray


class Lens:
    """Deflects skies whose potential and a_lm end by `lmax`. Threads may share it."""

    def __init__(self, lmax: int) -> None:
        self._plan = plan = gauss_legendre_plan(lmax, 2)
        north = plan.lengths[:, 0][plan.lengths[:, 0] > 0]
        self._lengths = lengths = np.concatenate([north, north[::-1]])
        self._weights = (misc.GL_weights(lengths.size, 1) / lengths).astype(np.float32)
        self._rings = {
            "theta": misc.GL_thetas(lengths.size),
            "phi0": np.zeros(lengths.size),
            "nphi": lengths.astype(np.uint64),
            "ringstart": (np.cumsum(lengths) - lengths).astype(np.uint64),
        }

    def __call__(
        self, alm: np.ndarray, *, potential: np.ndarray, lmax: int, nthreads: int = 1
    ) -> np.ndarray:
        """Return the lensed T, or T, E and B, up to lmax, of (rows, n) a_lm and a potential's."""
        # Each point's colatitude and longitude before deflection, and the turn of its axes.
        source = misc.get_deflected_angles(
            deflect=self._gradient(potential, nthreads),
            calc_rotation=len(alm) > 1,
            nthreads=nthreads,
            **self._rings,
        )
        at_source = partial(
            sht.synthesis_general,
            lmax=alm_lmax(alm),
            loc=source[:, :2],
            epsilon=_ACCURACY,
            nthreads=nthreads,
        )
        (temperature,) = at_source(alm=alm[:1], spin=0)
        lensed = resize(analysis(self._plan, temperature, nthreads=nthreads), lmax)[None]
        if len(alm) == 1:
            return lensed
        q, u = at_source(alm=alm[1:], spin=2, mode="GRAD_ONLY" if len(alm) == 2 else "STANDARD")
        turned = (q + np.complex64(1j) * u) * self._weights.repeat(self._lengths)
        misc.lensing_rotate(turned, source[:, 2].astype(np.float32), 2, nthreads)
        maps = turned.view(np.float32).reshape(-1, 2).T
        polarised = sht.adjoint_synthesis(
            map=maps, lmax=lmax, spin=2, nthreads=nthreads, **self._rings
        )
        return np.concatenate([lensed, polarised])

    def _gradient(self, potential: np.ndarray, nthreads: int) -> np.ndarray:
        """Return the (points, 2) deflection in radians, along the colatitude and the longitude.

        Times sin θ both are scalar fields, whose transforms cost a quarter of one with spin 1.
        """
        lmax = self._plan.lmax
        alm, l, m = resize(potential, lmax), multipoles(lmax).astype(np.float32), orders(lmax)
        alm = alm * (l < lmax)
        step = np.sqrt((l - m) * (l + m) / np.abs(4 * l * l - 1), dtype=np.float32)
        southward = (l - 1) * step * np.roll(alm, 1) - (l + 2) * np.roll(step * alm, -1)
        sine = np.sin(self._rings["theta"]).repeat(self._lengths)
        gradient = np.empty((sine.size, 2))
        for column, each in zip(gradient.T, (southward, 1j * m * alm), strict=True):
            np.divide(to_maps(self._plan, each[None], "T", nthreads=nthreads)[0], sine, out=column)
        return gradient
