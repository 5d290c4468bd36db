"""Isotropic wavelet moments the plain way: whole float64 maps from ducc0, and NumPy means."""

from itertools import combinations_with_replacement

import ducc0
import healpy as hp
import numpy as np


def geometry(nside):
    return ducc0.healpix.Healpix_Base(nside, "RING").sht_info()


def synthesis(alm, nside):
    lmax = hp.Alm.getlmax(alm.size)
    return ducc0.sht.synthesis(alm=alm[None].astype(complex), lmax=lmax, spin=0, **geometry(nside))[
        0
    ]


def analysis(sky, lmax):
    rings = geometry(hp.npix2nside(sky.size))
    alm = ducc0.sht.adjoint_synthesis(map=sky[None].astype(float), lmax=lmax, spin=0, **rings)
    return alm[0] * 4 * np.pi / sky.size


def smhw_window(scale_arcmin, lmax):
    """W_l by the midpoint rule over the whole wavelet, with no band limit."""
    scale = np.radians(scale_arcmin / 60)
    step = min(12 * scale, 3.1) / 20000
    theta = step * (np.arange(20000) + 0.5)
    y = 2 * np.tan(theta / 2)
    psi = (1 + (y / 2) ** 2) ** 2 * (2 - (y / scale) ** 2) * np.exp(-(y**2) / (2 * scale**2))
    psi /= np.sqrt(2 * np.pi) * scale * np.sqrt(1 + scale**2 / 2 + scale**4 / 4)
    legendre = np.polynomial.legendre.legvander(np.cos(theta), lmax)
    return 2 * np.pi * step * (psi * np.sin(theta)) @ legendre


def moments(sky, windows, mask, pattern):
    """Return the third moments, variances and noise sums of a map whose holes are filled."""
    alm, nside = analysis(sky, windows.shape[1] - 1), hp.npix2nside(sky.size)
    maps = np.array([synthesis(hp.almxfl(alm, window), nside)[mask] for window in windows])
    maps -= maps.mean(axis=1, keepdims=True)
    products = np.array([(maps * first) @ maps.T for first in maps]) / mask.sum()
    cubic = [products[triple] for triple in combinations_with_replacement(range(len(maps)), 3)]
    return np.array(cubic), maps.var(axis=1), maps @ pattern[mask] / mask.sum()
