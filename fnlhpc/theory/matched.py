"""The matched wavelets: the few filters whose third moments hold the local shape's information."""

import numpy as np

from fnlhpc.errors import InputError
from fnlhpc.theory.bispectrum import local
from fnlhpc.theory.cubic import (
    least_squares_sigma,
    statistic_covariance,
    statistic_mean,
)
from fnlhpc.theory.fisher import fisher_sigma, inverse_dispersion, signal_gain
from fnlhpc.theory.model import Theory
from fnlhpc.theory.triples import all_triples

_SHARE_OF_BOUND = 0.995
_MOST_FILTERS = 12
# Singular vectors weaker than this, against the first, are rounding error.
_RANK_FLOOR = 1e-10


def matched_windows(
    theory: Theory,
    *,
    beam: np.ndarray,
    observed_cl: np.ndarray,
    lmin: int,
    n_filters: int | None = None,
) -> np.ndarray:
    """Return the (n, lmax + 1) windows, to apply to the observed map, most important first.

    Their maps are uncorrelated, with unit variance. `beam` is b_l and `observed_cl` is
    C_l b_l² + N_l, both (lmax + 1,). Without `n_filters`, n is the fewest that reach 99.5% of the
    Fisher bound.
    """
    windows = _singular_windows(theory, beam, observed_cl, lmin)
    if n_filters is None:
        n_filters = _fewest_filters(theory, windows[:_MOST_FILTERS], beam, observed_cl, lmin)
    if n_filters > len(windows):
        raise InputError(
            f"[analysis] matched_filters is {n_filters}, but these multipoles hold only "
            f"{len(windows)} independent filters. Lower it, or leave it out."
        )
    return windows[:n_filters]


def _singular_windows(
    theory: Theory, beam: np.ndarray, observed_cl: np.ndarray, lmin: int
) -> np.ndarray:
    """Return the singular vectors of α/C and β/C, in the metric of the filtered maps' variance."""
    root_modes = np.sqrt((2 * np.arange(beam.size) + 1) / (4 * np.pi))
    metric = root_modes * signal_gain(beam, observed_cl, lmin=lmin)
    alpha, beta = theory.alpha * metric, theory.beta * metric
    alpha_norm, beta_norm = (np.linalg.norm(k, axis=1, keepdims=True) for k in (alpha, beta))
    # Each unit vector is weighted by the root of its node's term, w |α| |β|², so that splitting a
    # node in two changes nothing. β enters that term twice.
    root_importance = np.sqrt(theory.node_weights[:, None] * alpha_norm) * beta_norm
    rows = np.vstack([root_importance * alpha / alpha_norm, 2 * root_importance * beta / beta_norm])
    _, values, vectors = np.linalg.svd(rows, full_matrices=False)
    vectors = vectors[values > _RANK_FLOOR * values[0]]
    peaks = np.take_along_axis(vectors, np.abs(vectors).argmax(axis=1, keepdims=True), axis=1)
    return np.sign(peaks) * vectors * inverse_dispersion(observed_cl, lmin=lmin) / root_modes


def _fewest_filters(
    theory: Theory, windows: np.ndarray, beam: np.ndarray, observed_cl: np.ndarray, lmin: int
) -> int:
    b = local(theory)
    bound = fisher_sigma(b, beam=beam, observed_cl=observed_cl, lmin=lmin)
    mean = statistic_mean(b, windows, beam=beam)
    covariance = statistic_covariance(windows, observed_cl=observed_cl)
    last_window = all_triples(len(windows))[:, 2]
    for n in range(1, len(windows)):
        kept = last_window < n
        if bound >= _SHARE_OF_BOUND * least_squares_sigma(mean[kept], covariance[kept][:, kept]):
            return n
    return len(windows)
