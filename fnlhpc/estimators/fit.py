"""One fitted estimator before calibration, and the score that calibration works on."""

from dataclasses import dataclass, field

import numpy as np

from fnlhpc.estimators.network.likelihood import Layers, probabilities
from fnlhpc.estimators.network.rows import class_centres

CURVE_POINTS = 801
# Outside the classes, the raw estimate has saturated once its slope is this fraction of the best.
SATURATED_SLOPE = 0.01


@dataclass(frozen=True)
class Fit:
    """Linear weights, and for a network what follows them. Least squares has one node and no more.

    Attributes
    ----------
    weights : (statistics, nodes)
    layers
        The network, with its first linear map moved into `weights`.
    centres : (classes,)
        The f_NL of each class.
    curve : (2, points)
        The raw estimate of a noiseless sky, as far as it rises, and that sky's f_NL.
    """

    weights: np.ndarray
    layers: Layers = ()
    centres: np.ndarray = field(default_factory=lambda: np.empty(0))
    curve: np.ndarray = field(default_factory=lambda: np.empty((2, 0)))

    def read(self, nodes: np.ndarray) -> np.ndarray:
        """Return the (2, ...) raw estimates and scores of `nodes` = statistics @ weights.

        A network's raw estimate, Casaponsa et al. (2011) eq. 6, flattens towards the outer
        classes. Its score undoes that, and so is close to linear in the statistics.
        """
        if not self.layers:
            return np.stack([nodes[..., 0], nodes[..., 0]])
        raw = probabilities(self.layers, nodes.reshape(-1, nodes.shape[-1])) @ self.centres
        score = np.interp(raw, self.curve[0], self.curve[1])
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
    return Fit(weights, rest, centres, np.array([raw[span], fnl[span]]))
