"""How much weights alone would lose on a survey, and so how many Wiener steps it needs.

A wavelet map's pixel gathers the map around it. Beside a hole it gathers less signal than weights
assume, and beside a shallow region more noise. Both follow from the square of the filter's kernel.
"""

import numpy as np

from fnlhpc.harmonics.alm import mode_density
from fnlhpc.harmonics.plan import healpix_plan
from fnlhpc.harmonics.transforms import analysis, synthesis
from fnlhpc.sky.depth import GRID
from fnlhpc.sky.survey import DEEP_STEPS, LEAKED_AFTER_STEPS, LEAKED_BY_MASK, Survey
from fnlhpc.theory.legendre import quadrature_blocks

# What σ gains for each share of the variance that leaks, as measured against converged steps.
_COST_OF_HOLES = {"T": 0.5, "E": 1.0}
_COST_OF_NOISE = 1.5
# Steps make a sky two to four times dearer. So for its mask alone, a survey takes them only if the
# gain is large, or if its maps are small or its mask is.
_SMALL_GAIN, _LARGE_GAIN = 0.03, 0.08
_HIGH_PASSED = 0.1  # of the most power that the beam passes
_SMALL_NSIDE = 32
_PATCH_F_SKY = 0.5
_GRID_STEPS, _MASK_STEPS, _MOST_STEPS = 1, 6, 24


def steps_needed(survey: Survey, fields: str) -> int | None:
    """Return `Survey.wiener_steps` for some of the fields of a survey that has its `depth`."""
    own, steps = survey.only(fields), [0]
    # A further channel must not cost what the others had.
    if _faint_share(own) > (_SMALL_GAIN if own.combinations else _LARGE_GAIN):
        steps.append(DEEP_STEPS if own.f_sky < 1 else _GRID_STEPS)
    if own.f_sky == 1 and own.depth is None:
        return max(steps) or None
    holes, noise, contrast = np.transpose([_leaks(survey.only(field)) for field in fields])
    is_patch = own.f_sky < _PATCH_F_SKY
    worth = _SMALL_GAIN if is_patch or survey.nside <= _SMALL_NSIDE else _LARGE_GAIN
    cost_of_holes = holes @ [_COST_OF_HOLES[field] for field in fields]
    if cost_of_holes > worth or _is_high_passed(own):
        steps.append(_MASK_STEPS)
    if _COST_OF_NOISE * noise.sum() > _SMALL_GAIN or max(steps):
        steps.append(min(round(4 + 2 * np.sqrt(contrast.max())), _MOST_STEPS))
    return max(steps) or (0 if is_patch else None)


def _is_high_passed(survey: Survey) -> bool:
    """Say whether a filter left the large scales so weak that a mask's fill would swamp them."""
    power = survey.beam[:, : survey.lmax + 1] ** 2
    first = power[range(len(power)), survey.limits[:, 0]]
    return survey.f_sky < 1 and bool(np.any(first < _HIGH_PASSED * power.max(axis=1)))


def _faint_share(survey: Survey) -> float:
    """Return roughly what σ gains from the modes so far down the beam that only steps keep them."""
    signal = survey.covariance_with(0 * survey.noise_cl)

    def modes(leaked: float) -> float:
        whitening = survey.whitening(survey.floored(survey.covariance, leaked))
        return np.sum((whitening @ signal @ whitening) ** 2, axis=(1, 2)) @ mode_density(
            survey.lmax
        )

    return float(np.sqrt(modes(LEAKED_AFTER_STEPS) / modes(LEAKED_BY_MASK)) - 1)


def _leaks(survey: Survey) -> tuple[float, float, float]:
    """Return the shares of the finest map's variance that leak, for a survey of one field.

    They are what is lost to the mask, and what is gained from shallower pixels. Last comes the
    contrast: the variance in the shallowest pixel over that in the deep part.
    """
    signal, depth = survey.covariance_with(0 * survey.noise_cl)[:, 0, 0], survey.depth
    window = np.sqrt(signal) * survey.whitening(survey.weighting_covariance)[:, 0, 0] ** 2
    blocks = quadrature_blocks(survey.lmax)
    squared = sum(b.adjoint(b.weights * b.correlations(window[None]) ** 2) for b in blocks)
    squared = squared / mode_density(survey.lmax)
    plan, mask = healpix_plan(survey.nside, survey.lmax), survey.mask.astype(np.float32)

    def gathered(values: np.ndarray) -> np.ndarray:
        return synthesis(plan, analysis(plan, values), squared / squared[0, 0])[0]

    kept = gathered(mask)
    if depth is None:
        return 1 - float(np.average(kept, weights=mask)), 0.0, 1.0
    levels = (signal + depth.noise_cl[:, 0]) @ (window**2 * mode_density(survey.lmax))
    levels /= np.interp(depth.deep, GRID, levels)
    variance = np.interp(depth.pattern, GRID, levels).astype(np.float32)
    information = mask / variance.clip(min=1) ** 2
    gained = np.average(gathered(variance * mask) / variance - kept, weights=information)
    return 1 - float(np.average(kept, weights=information)), float(gained), float(levels.max())
