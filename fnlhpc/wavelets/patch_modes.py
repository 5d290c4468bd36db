"""What a small mask costs the largest scales, once a monopole and a dipole are fitted away."""

import numpy as np
from ducc0 import sht
from ducc0.healpix import Healpix_Base

from fnlhpc.harmonics.alm import cross_spectrum
from fnlhpc.harmonics.spin import rings
from fnlhpc.sky.survey import Survey

# The smallest mask loses next to nothing above this l, which this grid resolves.
_LMAX, _NSIDE = 64, 32
_SAMPLED_PIXELS = 200_000


def surviving_power(survey: Survey) -> np.ndarray:
    """Return the (fields, lmax + 1) share of each multipole's power in the kept pixels that stays.

    Only the temperature loses any.
    """
    shares = np.ones((len(survey.fields), survey.lmax + 1))
    if survey.f_sky == 1 or "T" not in survey.fields:
        return shares
    nside, lmax = min(survey.nside, _NSIDE), min(survey.lmax, _LMAX)
    grid, kept = Healpix_Base(nside, "RING"), np.flatnonzero(survey.masks[0])
    directions = Healpix_Base(survey.nside, "RING").pix2vec(
        kept[:: kept.size // _SAMPLED_PIXELS | 1]
    )
    root = np.sqrt(np.bincount(grid.vec2pix(directions), minlength=grid.npix()) / len(directions))
    templates = np.column_stack([np.ones(root.size), grid.pix2vec(np.arange(root.size))])
    unit = np.linalg.qr(root[:, None] * templates).Q.T * root
    alm = sht.adjoint_synthesis(map=unit[:, None], lmax=lmax, spin=0, **rings(nside))[:, 0]
    absorbed = 4 * np.pi * np.sum([cross_spectrum(each, each) for each in alm], axis=0)
    shares[0, : lmax + 1] = (1 - absorbed).clip(min=0)
    return shares
