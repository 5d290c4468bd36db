"""Weighted least squares on principal components, shrunk as far as cross-validation asks."""

import numpy as np

from fnlhpc.estimators.bases import principal_axes, standardised_components
from fnlhpc.estimators.fit import Fit
from fnlhpc.estimators.training_set import TrainingSet

INNER_FOLDS = 4
# In skies times the basis's unit variance: from trusting only the start to only the simulations.
RIDGES = np.logspace(7, -6, 53)


def fit_least_squares(skies: TrainingSet, theory: np.ndarray | None) -> Fit:
    """Return the linear estimator of least variance and unit response.

    `theory` is `bases.theory_basis`, towards whose first axis the weights are shrunk.
    """
    basis = standardised_components(_second_moment(skies))[1] if theory is None else theory
    noise, slopes = skies.noise @ basis, skies.slopes() @ basis
    guided = theory is not None

    variance, response = np.zeros((2, len(RIDGES)))
    for fold in range(INNER_FOLDS):
        held = skies.in_fold(fold, INNER_FOLDS)
        pairs = held[: len(slopes)]
        path = _ridge_path(noise[~held], slopes[~pairs].mean(axis=0), guided=guided)
        variance += np.sum((noise[held] @ path) ** 2, axis=0)
        response += np.sum(slopes[pairs] @ path, axis=0)
    best = np.argmax(response / np.sqrt(variance))
    weights = basis @ _ridge_path(noise, slopes.mean(axis=0), guided=guided)[:, best]
    return Fit(weights[:, None])


def _second_moment(skies: TrainingSet) -> np.ndarray:
    """The noise's, with enough signal that its direction is kept when skies are few."""
    slope = skies.slopes().mean(axis=0)
    noise = skies.noise.T @ skies.noise / len(skies.noise)
    return noise + np.outer(slope, slope) * 1e-3 * np.trace(noise) / (slope @ slope)


def _ridge_path(noise: np.ndarray, slope: np.ndarray, *, guided: bool) -> np.ndarray:
    """Return (modes, ridges) weights: a first estimator less the part that null tests predict."""
    start = np.eye(len(slope))[0] if guided else slope
    start = start / (start @ slope)
    null = noise - np.outer(noise @ slope, slope / (slope @ slope))
    variances, axes = principal_axes(null.T @ null)
    overlap = (noise @ start) @ null @ axes
    return start[:, None] - axes @ (overlap[:, None] / (variances[:, None] + RIDGES))
