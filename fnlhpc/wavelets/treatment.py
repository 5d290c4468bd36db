"""Decide how a survey is best treated: its weights, its Wiener steps, and whether to lens."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fnlhpc.harmonics.alm import mode_density
from fnlhpc.sky.lensing import REACH, Lensing
from fnlhpc.sky.survey import Survey
from fnlhpc.theory.model import Theory
from fnlhpc.wavelets.bound import lensing_inflation
from fnlhpc.wavelets.leakage import steps_needed

_NOTICEABLE = 1.03  # in σ
# Lensing adds less than this times C^κκ × the number of modes / 4π, in units of the variance.
_MOST_RESPONSE = 5.0


def with_weights(survey: Survey, fields: str, wiener_steps: int | None) -> Survey:
    """Return a survey with its depths, and with these steps or else those that its `fields` need."""
    if wiener_steps is not None:
        return replace(survey, wiener_steps=wiener_steps).with_depths()
    smoothed = survey.with_depths()
    steps = steps_needed(smoothed, fields)
    return with_weights(survey, fields, steps) if steps else replace(smoothed, wiener_steps=steps)


def with_lensing(survey: Survey, theory: Theory) -> Survey:
    """Return a survey whose skies are lensed."""
    drawn = slice(len(survey.signal_cl) + REACH)
    return replace(survey, lensing=Lensing(theory.cl_unlensed[drawn], theory.cl_potential[drawn]))


def needs_lensing(whole: Survey, theory: Theory, measured: Sequence[str], fields: str) -> bool:
    """Say whether lensing adds over 3% to the σ of any `measured` shape in these fields."""
    survey = whole.only(fields)
    gain, l = survey.gain(survey.covariance), np.arange(survey.lmax + 1)
    modes = np.sum((gain @ survey.signal_cl[l] @ gain.mT) ** 2, axis=(1, 2)) @ mode_density(l[-1])
    convergence = np.max((l * (l + 1.0)) ** 2 / 4 * theory.cl_potential[l])
    if 1 + _MOST_RESPONSE * convergence * modes < _NOTICEABLE**2:
        return False
    shapes = [whole.restrict(theory.shapes[name], fields) for name in measured]
    return bool(lensing_inflation(survey, shapes, theory.cl_potential).max() > _NOTICEABLE)
