"""The shift that another bispectrum gives an estimator, and the joint fit of point sources."""

import numpy as np

from fnlhpc.estimators.data import Simulations, TheoryPrior
from fnlhpc.estimators.estimate import estimate
from fnlhpc.estimators.training import Estimator
from fnlhpc.theory.cubic import whitening_matrix

_SKIES = 100
_NUDGE = 0.05  # in units of the statistics' scatter: small enough for a network to be linear


def mean_shift(estimator: Estimator, simulations: Simulations, template: np.ndarray) -> float:
    """Return the change in f_NL from adding (statistics,) unnormalised moments, to first order."""
    skies = simulations.gaussian[:_SKIES]
    size = np.abs(template / skies.cubic[:, 0].std(axis=0)).max()
    if size == 0:
        return 0.0
    step = _NUDGE / size
    less, more = (
        estimate(estimator, skies, simulations.layout, offset=sign * step * template).fnl
        for sign in (1, -1)
    )
    return float(np.mean(more - less) / (2 * step))


def amplitude_weights(prior: TheoryPrior, template: np.ndarray) -> np.ndarray:
    """Return the (statistics,) weights that fit a template's amplitude jointly with f_NL."""
    whitening = whitening_matrix(prior.covariance)
    design = whitening @ np.column_stack([template, prior.mean])
    lengths = np.linalg.norm(design, axis=0)
    return np.linalg.pinv(design / lengths)[0] @ whitening / lengths[0]
