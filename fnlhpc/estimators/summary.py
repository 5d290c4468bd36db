"""How an estimator behaves on unseen skies: the numbers behind the tables and figures."""

from dataclasses import dataclass

import numpy as np

from fnlhpc.estimators.calibration import Calibration, Measured, clustered_mean
from fnlhpc.estimators.crossfit import HeldOut

RESPONSE_POINTS = 13


@dataclass(frozen=True)
class GaussianSummary:
    """The (skies,) estimates of the unseen Gaussian skies, in the order of the simulations."""

    estimates: np.ndarray
    mean: Measured
    percentile_2_5: Measured
    percentile_97_5: Measured


@dataclass(frozen=True)
class Response:
    """The (points,) mean, its error and the scatter, of (points, skies) unseen estimates."""

    mean: np.ndarray
    mean_error: np.ndarray
    scatter: np.ndarray
    estimates: np.ndarray


@dataclass(frozen=True)
class Summary:
    """Raw and calibrated estimates on Gaussian skies, and at each of `true_fnl`."""

    gaussian_raw: GaussianSummary
    gaussian: GaussianSummary
    true_fnl: np.ndarray
    response_raw: Response
    response: Response


def _percentile(values: np.ndarray, fraction: float) -> Measured:
    """The error is that of the binomial count of values below the percentile."""
    shift = np.sqrt(fraction * (1 - fraction) / len(values))
    low, middle, high = np.quantile(values, np.clip(fraction + shift * np.arange(-1, 2), 0, 1))
    return Measured(float(middle), float(high - low) / 2)


def _gaussian(outputs: np.ndarray, held_out: HeldOut) -> GaussianSummary:
    values = outputs[0, RESPONSE_POINTS // 2, held_out.gaussian]
    mean = Measured(float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values))))
    return GaussianSummary(values, mean, _percentile(values, 0.025), _percentile(values, 0.975))


def _response(outputs: np.ndarray, held_out: HeldOut) -> Response:
    mean, error = clustered_mean(outputs.mean(axis=0), held_out.donors)
    return Response(mean, error, outputs.std(axis=(0, 2)), outputs[0].astype(np.float32))


def summarise(held_out: HeldOut, calibration: Calibration, *, extent: float) -> Summary:
    """Summarise the unseen skies at true f_NL from -`extent` to `extent`."""
    fnl = np.linspace(-extent, extent, RESPONSE_POINTS)
    raw, score = held_out.read(fnl)
    calibrated = calibration.invert(score)
    return Summary(
        _gaussian(raw, held_out),
        _gaussian(calibrated, held_out),
        fnl,
        _response(raw, held_out),
        _response(calibrated, held_out),
    )
