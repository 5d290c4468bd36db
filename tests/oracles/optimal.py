"""The optimal estimator by dense algebra: the cubic form of C⁻¹ d, less its exact linear term.

C is the covariance of the kept pixels of one channel with white noise. The temperature's monopole
and dipole are marginalised, as they must be in a real map.
"""

import healpy as hp
import numpy as np
from ducc0 import misc, sht
from scipy.linalg import cholesky, solve_triangular

from tests.oracles.isotropic_wavelet import geometry

_UNKNOWN_UK2 = 1e8
_MAPS_AT_A_TIME = 16


def real_modes(lmax):
    """Return the l of each real, orthonormal harmonic, and its (modes, n) a_lm."""
    l, m = hp.Alm.getlm(lmax)
    places = np.r_[np.arange(l.size), np.flatnonzero(m)]
    values = np.r_[np.where(m, 0.5**0.5, 1), np.full(np.count_nonzero(m), 0.5**0.5 * 1j)]
    order = np.argsort(l[places], kind="stable")
    alm = np.zeros((places.size, l.size), complex)
    alm[np.arange(places.size), places[order]] = values[order]
    return l[places[order]], alm


def design_matrix(survey, lmax):
    """Return each mode's l, and the (T, E and B; modes; kept pixels) maps of the modes."""
    l, alm = real_modes(lmax)
    kept, options = survey.by_row(survey.masks), {"lmax": lmax, **geometry(survey.nside)}
    design = np.zeros((len(kept), l.size, kept.sum()))
    first = kept[0].sum()
    design[0, :, :first] = sht.synthesis(alm=alm[:, None], spin=0, **options)[:, 0, kept[0]]
    if len(kept) > 1:
        e_mode = sht.synthesis(alm=alm[:, None], spin=2, mode="GRAD_ONLY", **options)
        q, u = e_mode[:, 0, kept[1]], e_mode[:, 1, kept[1]]
        design[1, :, first:], design[2, :, first:] = np.hstack([q, u]), np.hstack([-u, q])
    return l, design


class OptimalEstimator:
    """Takes (skies, rows, npix) maps of a survey to each shape's estimate, up to a factor."""

    def __init__(self, survey, shapes):
        (channel,), fields = survey.channels, len(survey.fields)
        self._kept, self._shapes = survey.by_row(survey.masks), shapes
        l, design = design_matrix(survey, len(survey.signal_cl) - 1)
        templates = design[0, l < 2]
        design *= survey.by_row(channel.beam)[:, l, None]
        roots = np.linalg.cholesky(survey.signal_cl[l] + 1e-30 * np.eye(fields))
        factor = np.einsum("xab,axp->bxp", roots, design[:fields]).reshape(-1, design.shape[-1])
        covariance = factor.T @ factor + _UNKNOWN_UK2 * templates.T @ templates
        if fields > 1:
            curl = design[2] * np.sqrt(survey.signal_bb[l, None])
            covariance += curl.T @ curl
        noise = np.broadcast_to(survey.by_row(channel.noise_variance_uk2), self._kept.shape)
        covariance[np.diag_indices_from(covariance)] += noise[self._kept]
        self._root = cholesky(covariance, lower=True, overwrite_a=True)

        self._l = l[l <= survey.lmax]
        is_used = (survey.limits[:, :1] <= self._l) & (self._l <= survey.limits[:, 1:])
        used = (design[:fields, : self._l.size] * is_used[..., None]).reshape(
            -1, len(noise[self._kept])
        )
        # Its rows are the filtered a_lm of independent unit variates.
        self._filter = solve_triangular(self._root, used.T, lower=True)
        self._grid = self._gauss_legendre(survey.lmax)

    def __call__(self, maps):
        """Return the (shapes, skies) cubic term less the linear one."""
        alm = solve_triangular(self._root, maps[:, self._kept].T, lower=True).T @ self._filter
        tall = len(self._filter) > self._filter.shape[1]
        independent = np.linalg.qr(self._filter, mode="r") if tall else self._filter
        return np.array([self._estimate(shape, alm, independent) for shape in self._shapes])

    def _estimate(self, shape, alm, independent):
        pairs = 0
        for a, b, c in self._legs(shape, independent):
            pairs += np.array([np.einsum("tsp,tsp->tp", *two) for two in ((b, c), (a, c), (a, b))])
        weights = np.outer(shape.weights, self._grid[1])
        return np.concatenate(
            [
                np.einsum("tp,tsp->s", weights, legs[0] * legs[1] * legs[2])
                - np.einsum("ktp,ktsp->s", pairs * weights, legs)
                for legs in self._legs(shape, alm)
            ]
        )

    def _legs(self, shape, alm):
        """Yield the (3, terms, skies, grid) maps of a few skies under each of a shape's factors."""
        harmonics, (terms, _, fields, multipoles) = self._grid[0], shape.factors.shape
        factors = shape.factors.transpose(1, 0, 3, 2).reshape(3 * terms, -1)
        for some in np.array_split(alm, -(-len(alm) // _MAPS_AT_A_TIME)):
            by_field = some.reshape(len(some), fields, -1).swapaxes(0, 1).reshape(-1, self._l.size)
            by_l = np.array(
                [
                    by_field[:, l * l : (l + 1) ** 2] @ harmonics[l * l : (l + 1) ** 2]
                    for l in range(multipoles)
                ]
            )
            yield (factors @ by_l.reshape(fields * multipoles, -1)).reshape(3, terms, len(some), -1)

    @staticmethod
    def _gauss_legendre(lmax):
        """Return the modes on a grid that integrates a product of three, and its weights."""
        rings, around = 3 * lmax // 2 + 1, 3 * lmax + 1
        options = {"lmax": lmax, "spin": 0, "geometry": "GL", "ntheta": rings, "nphi": around}
        maps = [sht.synthesis_2d(alm=row[None], **options).ravel() for row in real_modes(lmax)[1]]
        return np.array(maps), np.repeat(misc.GL_weights(rings, around), around)
