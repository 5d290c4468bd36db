"""Decide how a survey is best treated: its channels, weights, Wiener steps and lensing."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from fnlhpc.harmonics.alm import mode_density
from fnlhpc.sky.combination import design_combination, pixels_suffice
from fnlhpc.sky.depth import Depth, measure_depth
from fnlhpc.sky.jumps import jump_noise
from fnlhpc.sky.lensing import REACH, Lensing
from fnlhpc.sky.survey import Survey
from fnlhpc.theory.model import Theory
from fnlhpc.wavelets.bound import lensing_inflation
from fnlhpc.wavelets.leakage import steps_needed

# In σ. Theory has only the main term, about two thirds of the whole, and the whole may add 3%.
_NOTICEABLE = 1.02
# Lensing adds less than this times C^κκ × the number of modes / 4π, in units of the variance.
_MOST_RESPONSE = 5.0


def with_combinations(survey: Survey) -> Survey:
    """Return a survey with its channels combined at each multipole, if adding pixels would lose."""
    if pixels_suffice(survey.channels, survey.lmax):
        return survey
    each = (
        design_combination(
            [channel.only(slice(f, f + 1)) for channel in survey.channels],
            mask,
            survey.signal_cl[: survey.lmax + 1, f, f],
        )
        for f, mask in enumerate(survey.masks)
    )
    return replace(survey, combinations=tuple(each))


def with_weights(survey: Survey, fields: str, wiener_steps: int | None) -> Survey:
    """Return a survey with its depths, and these steps or else those that its `fields` need."""
    if wiener_steps is not None:
        return _with_depths(replace(survey, wiener_steps=wiener_steps))
    smoothed = _with_depths(survey)
    steps = steps_needed(smoothed, fields)
    return with_weights(survey, fields, steps) if steps else replace(smoothed, wiener_steps=steps)


def with_lensing(survey: Survey, theory: Theory) -> Survey:
    """Return a survey whose skies are lensed."""
    drawn = slice(len(survey.signal_cl) + REACH)
    return replace(survey, lensing=Lensing(theory.cl_unlensed[drawn], theory.cl_potential[drawn]))


def needs_lensing(whole: Survey, theory: Theory, measured: Sequence[str], fields: str) -> bool:
    """Say whether lensing may add over 3% to the σ of any `measured` shape in these fields."""
    survey = whole.only(fields)
    gain, l = survey.gain(survey.covariance), np.arange(survey.lmax + 1)
    modes = np.sum((gain @ survey.signal_cl[l] @ gain.mT) ** 2, axis=(1, 2)) @ mode_density(l[-1])
    convergence = np.max((l * (l + 1.0)) ** 2 / 4 * theory.cl_potential[l])
    if 1 + _MOST_RESPONSE * convergence * modes < _NOTICEABLE**2:
        return False
    shapes = [whole.restrict(theory.shapes[name], fields) for name in measured]
    return bool(lensing_inflation(survey, shapes, theory.cl_potential).max() > _NOTICEABLE)


def _with_depths(survey: Survey) -> Survey:
    groups = sorted({survey.fields, *survey.fields})
    depths = {fields: _depth(survey.only(fields)) for fields in groups}
    return replace(survey, depths={fields: each for fields, each in depths.items() if each})


def _depth(survey: Survey) -> Depth | None:
    signal = np.einsum("lff->fl", survey.covariance_with(0 * survey.noise_cl))
    small_scales = signal[:, survey.lmax // 2 :].mean(axis=1)
    jumps = (jump_noise(channel, survey.mask, small_scales) for channel in survey.channels)
    bridged = [(np.ones_like(signal), each) for each in jumps if each is not None]
    return measure_depth(
        lambda: chain(survey.noise_terms(), bridged),
        signal * survey.is_used.T,
        survey.mask,
        is_smoothed=not survey.wiener_steps,  # which treat each pixel by its own noise
    )
