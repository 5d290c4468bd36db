"""Gravitational lensing of a sky's a_lm, by ducc0's transform to arbitrary points."""

from dataclasses import dataclass

import numpy as np
from ducc0 import fft, misc, sht

from fnlhpc.harmonics.alm import alm_lmax
from fnlhpc.sky.gaussian import filter_alm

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


def lens(alm: np.ndarray, *, potential: np.ndarray, lmax: int, nthreads: int = 1) -> np.ndarray:
    """Return the lensed T, or T, E and B, up to lmax, of (rows, n) a_lm and an (n,) potential."""
    from_lmax, l = alm_lmax(alm), np.arange(alm_lmax(potential) + 1)
    reach = max(lmax, from_lmax)
    rings, around = reach + 1, fft.good_size(2 * reach + 1, True)
    grid = {"geometry": "GL", "nthreads": nthreads}
    deflection = sht.synthesis_2d(
        alm=filter_alm(potential, np.sqrt(l * (l + 1.0)))[None],
        lmax=l[-1],
        spin=1,
        mode="GRAD_ONLY",
        ntheta=rings,
        nphi=around,
        **grid,
    )
    # Each point's colatitude and longitude before deflection, and the turn of its axes.
    source = misc.get_deflected_angles(
        theta=misc.GL_thetas(rings),
        phi0=np.zeros(rings),
        nphi=np.full(rings, around, np.uint64),
        ringstart=np.arange(rings, dtype=np.uint64) * np.uint64(around),
        deflect=deflection.reshape(2, -1).T.astype(float),
        calc_rotation=len(alm) > 1,
        nthreads=nthreads,
    )
    lensed = []
    for spin, rows in ((0, alm[:1]), (2, alm[1:]))[: len(alm)]:
        values = sht.synthesis_general(
            alm=rows,
            lmax=from_lmax,
            spin=spin,
            loc=source[:, :2],
            epsilon=_ACCURACY,
            mode="GRAD_ONLY" if spin and len(rows) == 1 else "STANDARD",
            nthreads=nthreads,
        )
        if spin:
            turned = values[0] + np.complex64(1j) * values[1]
            misc.lensing_rotate(turned, source[:, 2].astype(np.float32), spin, nthreads)
            values = np.array([turned.real, turned.imag])
        maps = values.reshape(-1, rings, around)
        lensed.append(sht.analysis_2d(map=maps, lmax=lmax, spin=spin, **grid))
    return np.concatenate(lensed)
