"""What a small mask costs the largest scales, once a monopole and a dipole are fitted away."""

import numpy as np
from ducc0 import sht
from ducc0.healpix import Healpix_Base
from numpy.polynomial.legendre import legval

from fnlhpc.harmonics.alm import cross_spectrum
from fnlhpc.harmonics.spin import rings
from fnlhpc.sky.survey import Survey

# The smallest mask loses next to nothing above this l, which this grid resolves.
_LMAX, _NSIDE = 64, 32
_SAMPLED_PIXELS = 200_000
_POINTS, _FINEST_L = 500, 512
_JITTER = 0.3  # stands for the scales that the points do not resolve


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
    if survey.wiener_steps is not None:
        absorbed *= _unpredictable_share(directions[:: len(directions) // _POINTS + 1], survey.lmax)
    shares[0, : lmax + 1] = (1 - absorbed).clip(min=0)
    return shares


def _unpredictable_share(directions: np.ndarray, lmax: int) -> float:
    """Return the share of the fitted modes' variance that the rest of the map leaves open.

    A fit by C⁻¹ loses only that. The sky is taken to be scale-invariant, at (points, 3) directions.
    """
    l, angles = np.arange(2, min(lmax, _FINEST_L) + 1), np.linspace(0, np.pi, 4 * _FINEST_L)
    correlation = legval(np.cos(angles), np.r_[0, 0, (2 * l + 1) / (l * (l + 1))])
    apart = np.arccos((directions @ directions.T).clip(-1, 1))
    covariance = np.interp(apart, angles, correlation) + _JITTER * np.eye(len(apart))
    unit = np.linalg.qr(np.column_stack([np.ones(len(apart)), directions])).Q
    given_the_rest = np.linalg.inv(unit.T @ np.linalg.solve(covariance, unit))
    return float(np.trace(given_the_rest) / np.trace(unit.T @ covariance @ unit))
