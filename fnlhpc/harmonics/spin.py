"""Transforms between Q, U and E, B on HEALPix RING maps, in the COSMO convention of healpy."""

from functools import cache
from typing import Any

import numpy as np
from ducc0 import sht
from ducc0.healpix import Healpix_Base

from fnlhpc.harmonics.alm import alm_lmax


def spin_synthesis(alm: np.ndarray, nside: int, *, nthreads: int = 1) -> np.ndarray:
    """Return the (2, npix) float32 Q and U of (2, n) E and B a_lm, or of (1, n) E alone."""
    return sht.synthesis(
        alm=np.asarray(alm, np.complex64),
        lmax=alm_lmax(alm),
        spin=2,
        mode="GRAD_ONLY" if len(alm) == 1 else "STANDARD",
        nthreads=nthreads,
        **rings(nside),
    )


def spin_analysis(
    maps: np.ndarray, nside: int, lmax: int, *, with_b: bool = True, nthreads: int = 1
) -> np.ndarray:
    """Return the complex64 E and B a_lm, or E alone, of (2, npix) Q and U, by one quadrature."""
    mode = "STANDARD" if with_b else "GRAD_ONLY"
    alm = sht.adjoint_synthesis(
        map=maps, lmax=lmax, spin=2, mode=mode, nthreads=nthreads, **rings(nside)
    )
    alm *= np.float32(4 * np.pi / maps.shape[1])
    return alm


@cache
def rings(nside: int) -> dict[str, Any]:
    """Return the grid's rings, as ducc0 takes them."""
    return Healpix_Base(nside, "RING").sht_info()
