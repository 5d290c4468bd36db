"""One estimator's entry in results.json."""

from typing import Any

import numpy as np

from fnlhpc.estimators.calibration import Measured
from fnlhpc.estimators.estimate import Estimates
from fnlhpc.estimators.summary import GaussianSummary
from fnlhpc.estimators.training import Estimator

_FROM_THE_MAP = ("fnl", "fnl_error", "fnl_raw", "interval68", "interval95", "sigma_at_fnl")


def describe_estimator(estimator: Estimator) -> dict[str, Any]:
    """Return what the simulations say of an estimator, with None for what needs a map."""
    summary = estimator.summary
    return {
        **dict.fromkeys(_FROM_THE_MAP),
        **_with_errors(sigma=estimator.sigma),
        **_with_errors(raw_spread=estimator.raw_spread, raw_slope=estimator.raw_slope),
        "gaussian": _on_gaussian_skies(summary.gaussian),
        "gaussian_raw": _on_gaussian_skies(summary.gaussian_raw),
        "fnl_range": estimator.fnl_range,
        "normalisation": estimator.options.normalisation,
        "linear_term": estimator.options.linear_term,
    }


def describe_estimate(estimates: Estimates) -> dict[str, Any]:
    """Return the entries for the first sky."""
    return {name: _finite(getattr(estimates, name)[0]) for name in (*_FROM_THE_MAP, "fnl_range")}


def _finite(values: np.ndarray) -> Any:
    """JSON has no infinity, so an open end or an unlimited range is None."""
    return np.where(np.isfinite(values), values, None).tolist()  # type: ignore[call-overload]


def _on_gaussian_skies(summary: GaussianSummary) -> dict[str, float]:
    return _with_errors(
        mean=summary.mean,
        percentile_2_5=summary.percentile_2_5,
        percentile_97_5=summary.percentile_97_5,
    )


def _with_errors(**figures: Measured) -> dict[str, float]:
    entries: dict[str, float] = {}
    for name, figure in figures.items():
        entries |= {name: figure.value, f"{name}_error": figure.error}
    return entries
