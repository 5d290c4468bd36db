"""A few steps towards C⁻¹ d, for the surveys on which weights alone lose information.

Let C0 be the power in the deep part, and N0 a white part of it. Any other pixel has more noise, and
a masked one infinitely more. A step replaces each pixel by a blend of its own value, with the
trust q = N0 / (N0 + excess noise), and of the map so far under the filter F = 1 − N0 / C0:

    a ← F a + analysis(q (d − synthesis(F a)))

Its fixed point is C0 C⁻¹ d (Elsner & Wandelt 2013). The steps are sped up by Chebyshev polynomials
of the fourth kind. Their number is fixed, so the filter is linear in the map.
"""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from fnlhpc.harmonics.alm import multipoles, orders
from fnlhpc.sky.depth import GRID
from fnlhpc.sky.realisation import Realisation
from fnlhpc.sky.standin import over_pixels
from fnlhpc.sky.survey import Survey
from fnlhpc.wavelets.inpaint import inpaint, plan_inpainting
from fnlhpc.wavelets.sphere import MaskedSphere

# Steps would take too long to rid a pixel of more noise than this over the deep part's power, so
# such a pixel starts as a hole.
MOST_CONTRAST = 200.0
_LEAST_WHITE = 1e-3  # of the sky's C_l. With less, the steps converge too slowly in the holes
_FREE = 100.0  # times the power below lmin
# What the plain fit may leave of a dipole. It only matters where the mask does not constrain it.
_DIPOLE_UK = 300.0
# The analysis is no exact inverse of the synthesis, so a step may overshoot by this much.
_LMAX_PER_NSIDE, _OVERSHOOT = (2.0, 2.5, 2.75), (1.02, 1.15, 1.6)


class LocalWiener:
    """What the steps assume of a survey, and what they do far from any edge.

    Attributes
    ----------
    white : (fields,)
        N0 in µK².
    smoothing : (lmax + 1, fields, fields)
        F.
    to_typical : (lmax + 1, fields, fields)
        Takes C0 C⁻¹ d to the same for the typical depth, for which banks are designed.
    trust : (65, fields)
        q at each depth.
    """

    def __init__(self, survey: Survey) -> None:
        self.survey, depth, identity = survey, survey.depth, np.eye(len(survey.fields))
        noise = depth.noise_at(depth.deep) if depth else survey.noise_cl
        power = _free_below_lmin(survey, survey.floored(survey.covariance_with(noise)))
        power[:2] = 3 * power[2]  # any monopole and dipole of about the sky's size
        level = np.maximum(power, _LEAST_WHITE * survey.signal_cl[: survey.lmax + 1])
        self.white = np.array(
            [level[last // 2 : last + 1, f, f].min() for f, last in enumerate(survey.limits[:, 1])]
        )
        root = np.sqrt(self.white)
        values, axes = np.linalg.eigh(power / np.outer(root, root))
        kept = axes * (1 - 1 / values.clip(min=1))[:, None] @ axes.mT
        self.smoothing = root[:, None] * kept / root
        self.to_typical = np.tile(identity, (len(power), 1, 1))
        self.trust = np.ones((GRID.size, len(identity)))
        if depth:
            typical = _free_below_lmin(survey, survey.weighting_covariance)
            self.to_typical[2:] = typical[2:] @ np.linalg.pinv(power[2:], hermitian=True)
            # The steps take the excess to be white. A geometric mean is not swayed by a red tail.
            logs = np.log((depth.noise_cl - noise).clip(min=1e-300))
            excess = np.exp(np.sum(depth.sensitivity * logs, axis=-1))
            self.trust = self.white / (self.white + excess * depth.sensitivity.any(axis=1))

    def transfer(self, depth: float) -> np.ndarray:
        """Return the (lmax + 1, fields, fields) filter that the steps amount to at one depth."""
        trust = np.array([np.interp(depth, GRID, each) for each in self.trust.T])
        start = np.broadcast_to(np.diag(trust > 1 / MOST_CONTRAST), self.smoothing.shape) * 1.0

        def step(now: np.ndarray) -> np.ndarray:
            return (1 - trust[:, None]) * (self.smoothing @ now) + np.diag(trust)

        return self.to_typical @ iterate(step, start, self.survey)


class WienerFilter:
    """Takes a sphere's filled maps and their a_lm to the a_lm that isotropic banks read."""

    def __init__(self, sphere: MaskedSphere) -> None:
        self._sphere, survey = sphere, sphere.survey
        self._local = local = LocalWiener(survey)
        # Theory's linear term knows one mask, so a pixel that any field lacks is a hole in all.
        self._trust, self._inpainting = np.broadcast_to(survey.mask, survey.masks.shape), None
        if survey.depth:
            trust = [np.interp(survey.depth.pattern, GRID, each) for each in local.trust.T]
            self._trust = np.array(trust, np.float32) * survey.mask
        self._is_trusted = self._trust > 1 / MOST_CONTRAST
        self._has_new_holes = bool(survey.wiener_steps and np.any(self._is_trusted != survey.masks))
        if self._has_new_holes and "T" in survey.fields:
            self._inpainting = plan_inpainting(self._is_trusted[0], survey.nside)
        self._trust = survey.by_row(self._trust)
        self._smoothing, self._to_typical = (
            np.ascontiguousarray(each.transpose(1, 2, 0), np.float32)
            for each in (local.smoothing, local.to_typical)
        )

    def __call__(self, maps: np.ndarray, alm: np.ndarray, *, nthreads: int = 1) -> np.ndarray:
        """Return the (fields, n) a_lm of (rows, npix) maps, given their plain (rows, n) a_lm."""
        alm = self._stepped(maps, alm, nthreads)
        if "T" not in self._sphere.survey.fields:
            return alm
        # Under a small mask the plain fit of a dipole takes much of the sky's large scales with it.
        dipoles, fit = self._dipoles
        flat = alm.view(np.float32).ravel()
        fitted = np.einsum(
            "k,kn->n", (fit * flat).sum(axis=1), dipoles
        )  # BLAS rounds by its threads
        return (flat - fitted).view(np.complex64).reshape(alm.shape)

    def _stepped(self, maps: np.ndarray, alm: np.ndarray, nthreads: int) -> np.ndarray:
        sphere, fields = self._sphere, self._sphere.survey.fields
        if self._has_new_holes:
            start = maps * sphere.survey.by_row(self._is_trusted)
            if self._inpainting:
                inpaint(self._inpainting, start[0], nthreads=nthreads)
            alm = sphere.alm(start, nthreads=nthreads)
        alm = sphere.resized(alm[: len(fields)])
        if not sphere.survey.wiener_steps:
            return alm

        def step(now: np.ndarray) -> np.ndarray:
            smooth = _mixed(self._smoothing, now)
            residual = maps - sphere.maps(smooth, fields, nthreads=nthreads)
            residual *= self._trust
            return smooth + sphere.alm(residual, with_b=False, nthreads=nthreads)

        return _mixed(self._to_typical, iterate(step, alm, sphere.survey))

    @cached_property
    def _dipoles(self) -> tuple[np.ndarray, np.ndarray]:
        """The flattened a_lm that three dipoles leave, and the weights that fit them by C⁻¹."""
        sphere, survey, dipoles = self._sphere, self._sphere.survey, []
        for axis in np.eye(3):
            maps = np.zeros((survey.rows(survey.fields).stop, survey.npix), np.float32)
            maps[0] = over_pixels(survey.nside, partial(np.dot, b=axis), np.float32)
            inpaint(sphere.inpainting, maps[0])
            dipoles.append(self._stepped(maps, sphere.alm(maps), 1))
        whitening = survey.whitening(survey.weighting_covariance)
        inverse = (whitening @ whitening).transpose(1, 2, 0)
        weighted = [_mixed(inverse, each) * (1 + (orders(survey.lmax) > 0)) for each in dipoles]
        flat, dual = (
            np.array(each, complex).view(float).reshape(3, -1) for each in (dipoles, weighted)
        )
        fit = np.linalg.solve(dual @ flat.T + np.eye(3) / _DIPOLE_UK**2, dual)
        return flat.astype(np.float32), fit.astype(np.float32)


def wiener_filtered(
    sphere: MaskedSphere, maps: Realisation, alm: Realisation, nthreads: int
) -> Realisation:
    """Return a filled sky's a_lm after the `WienerFilter`, if its survey has one."""
    if sphere.survey.wiener_steps is None:
        return alm
    terms = zip(maps.terms, alm.terms, strict=True)
    gaussian, *parts = (sphere.table(WienerFilter)(*each, nthreads=nthreads) for each in terms)
    return Realisation(gaussian, dict(zip(alm.parts, parts, strict=True)))


def iterate(
    step: Callable[[np.ndarray], np.ndarray], start: np.ndarray, survey: Survey
) -> np.ndarray:
    """Return `start` after a survey's number of steps towards the fixed point of `step`."""
    overshoot = float(np.interp(survey.lmax / survey.nside, _LMAX_PER_NSIDE, _OVERSHOOT))
    now, change = start, 0 * start
    for i in range(1, (survey.wiener_steps or 0) + 1):
        change = ((2 * i - 3) * change + (8 * i - 4) / overshoot * (step(now) - now)) / (2 * i + 1)
        now = now + change
    return now


def _free_below_lmin(survey: Survey, power: np.ndarray) -> np.ndarray:
    """Return a power in which the multipoles that are left out may hold much more than the sky's.

    The steps then pass whatever lies there, and do not spread it to the multipoles in use.
    """
    is_free = np.arange(len(power))[:, None] < survey.limits[:, 0]
    alone = np.where(is_free, _FREE, 1)[:, None] * np.eye(len(survey.fields))
    coupled = ~(is_free[:, None] | is_free[:, :, None])
    return power * np.maximum(alone, coupled)


def _mixed(matrices: np.ndarray, alm: np.ndarray) -> np.ndarray:
    """Return (fields, n) a_lm under (fields, fields, lmax + 1) matrices."""
    return np.sum(matrices.take(multipoles(matrices.shape[-1] - 1), axis=-1) * alm, axis=1)
