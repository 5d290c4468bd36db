"""One fitted estimator before calibration, and the score that calibration works on."""

from dataclasses import dataclass

import numpy as np

from fnlhpc.estimators.network import Layers, probabilities
from fnlhpc.estimators.rows import class_centres

CURVE_POINTS = 801
# Outside the classes, the raw estimate has saturated once its slope is this fraction of the best.
SATURATED_SLOPE = 0.01


@dataclass(frozen=True)
class Readout:
    """The part of a network that follows its first linear map.

    Attributes
    ----------
    centres : (classes,)
        The f_NL of each class.
    curve_fnl, curve_raw : (points,)
        The raw estimate of a noiseless sky against its f_NL, as far as it rises.
    """

    layers: tuple[np.ndarray, ...]
    centres: np.ndarray
    curve_fnl: np.ndarray
    curve_raw: np.ndarray


@dataclass(frozen=True)
class Fit:
    """(statistics, nodes) `weights`, then a `readout`. Least squares has one node and none."""

    weights: np.ndarray
    readout: Readout | None

    def read(self, nodes: np.ndarray) -> np.ndarray:
        """Return the (2, ...) raw estimates and scores of `nodes` = statistics @ weights.

        A network's raw estimate, Casaponsa et al. (2011) eq. 6, flattens towards the outer
        classes. Its score undoes that, and so is close to linear in the statistics.
        """
        if self.readout is None:
            return np.stack([nodes[..., 0], nodes[..., 0]])
        readout = self.readout
        raw = probabilities(readout.layers, nodes.reshape(-1, nodes.shape[-1])) @ readout.centres
        score = np.interp(raw, readout.curve_raw, readout.curve_fnl)
        return np.stack([raw, score]).reshape(2, *nodes.shape[:-1])


def rising_span(rises: np.ndarray) -> slice:
    """Return the points joined to the middle of a grid by the intervals that `rises` marks."""
    middle = len(rises) // 2
    below, above = np.cumprod(rises[:middle][::-1]).sum(), np.cumprod(rises[middle:]).sum()
    return slice(middle - below, middle + above + 1)


def network_fit(
    layers: Layers, basis: np.ndarray, slope: np.ndarray, *, fnl_range: float, reach: float
) -> Fit:
    """Fold the basis into a trained network, and trace its response out to ±`reach`.

    `slope` is the mean (statistics,) derivative in f_NL of the skies that it was trained on.
    """
    first = layers[0]
    weights = basis @ first[:, :-1].T
    rest = (np.column_stack([np.eye(len(first)), first[:, -1]]), *layers[1:])
    centres = fnl_range * class_centres(len(layers[-1]))
    fnl = np.linspace(-reach, reach, CURVE_POINTS)
    raw = probabilities(rest, np.outer(fnl, slope @ weights)) @ centres
    steps = np.diff(raw)
    outside = np.abs(fnl[1:] + fnl[:-1]) / 2 > fnl_range
    span = rising_span(steps > outside * SATURATED_SLOPE * steps.max())
    return Fit(weights, Readout(rest, centres, fnl[span], raw[span]))
