"""The maximum of L + αS at one α, by Newton steps that never form the Hessian."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fnlhpc.estimators.network.entropy import entropy, entropy_gradient, psi
from fnlhpc.estimators.network.likelihood import Likelihood, Point, flatten, unflatten

Operator = Callable[[np.ndarray], np.ndarray]

DEFAULT_LEVEL = 0.03
# Prior widths of the weights that α does not govern, for inputs of unit variance.
OUTPUT_WIDTH = 15.0
HIDDEN_WIDTH = 1.0

NEWTON_STEPS = 30
HALVINGS = 12
# A fall this small in L, for each sky, may be only float32 rounding.
ROUNDING = 1e-6
CONJUGATE_STEPS = 40
CONJUGATE_TOLERANCE = 0.3


@dataclass(frozen=True)
class Prior:
    """An entropic prior on the flattened weights' distance from `centre`.

    α governs the weights whose `width` is zero. The rest keep that width at every α, by a default
    level that grows with α.
    """

    centre: np.ndarray
    width: np.ndarray

    @property
    def governed(self) -> np.ndarray:
        return self.width == 0

    def model(self, alpha: float) -> np.ndarray:
        return np.where(self.governed, DEFAULT_LEVEL, alpha * self.width**2 / 2)

    def entropy(self, weights: np.ndarray, alpha: float) -> np.ndarray:
        return entropy(weights - self.centre, self.model(alpha))

    def gradient(self, weights: np.ndarray, alpha: float) -> np.ndarray:
        """Return the gradient of αS."""
        return alpha * entropy_gradient(weights - self.centre, self.model(alpha))

    def curvature(self, weights: np.ndarray, alpha: float) -> np.ndarray:
        """Return minus the Hessian of αS, which is diagonal."""
        return alpha / psi(weights - self.centre, self.model(alpha))


def make_prior(shapes: list[tuple[int, int]], *, guided: bool, rng: np.random.Generator) -> Prior:
    """Return the prior in which α governs the weights on the inputs, but input 0 if `guided`."""
    centres, widths = ([np.zeros(shape) for shape in shapes] for _ in range(2))
    free_inputs = [0, -1] if guided else [-1]
    widths[0][:, free_inputs] = OUTPUT_WIDTH if len(shapes) == 1 else HIDDEN_WIDTH
    if len(shapes) == 2:
        # Centred on zero, the hidden nodes would die at large α and be identical ever after.
        centres[0][:, -1] = rng.normal(scale=HIDDEN_WIDTH / 2, size=shapes[0][0])
        centres[1][:, :-1] = rng.normal(size=centres[1][:, :-1].shape)
        widths[1][:] = OUTPUT_WIDTH / np.sqrt(shapes[0][0])
    return Prior(flatten(centres), flatten(widths))


class Preconditioner:
    """The curvature of L + αS, approximated by one small block for each input of each layer."""

    def __init__(self, likelihood: Likelihood, point: Point, prior_curvature: np.ndarray) -> None:
        self._shapes = likelihood.shapes
        self._roots = []
        diagonals = unflatten(prior_curvature, self._shapes)
        for (nodes, power), diagonal in zip(
            likelihood.curvature_factors(point), diagonals, strict=True
        ):
            # Float32 sums can leave the softmax's null direction slightly negative.
            nodes = nodes + 1e-5 * np.trace(nodes) * np.eye(len(nodes))
            blocks = power[:, None, None] * nodes + diagonal.T[:, :, None] * np.eye(len(nodes))
            self._roots.append(np.linalg.inv(np.linalg.cholesky(blocks)))

    def _multiply(self, subscripts: str, vector: np.ndarray) -> np.ndarray:
        parts = zip(self._roots, unflatten(vector, self._shapes), strict=True)
        return flatten([np.einsum(subscripts, root, part) for root, part in parts])

    def whiten(self, vector: np.ndarray) -> np.ndarray:
        """Multiply by R, where the inverse of the approximation is RᵀR."""
        return self._multiply("iab,bi->ai", vector)

    def unwhiten(self, vector: np.ndarray) -> np.ndarray:
        """Multiply by Rᵀ."""
        return self._multiply("iba,bi->ai", vector)

    def log_determinant(self) -> float:
        return -2 * sum(np.log(np.einsum("iaa->ia", root)).sum() for root in self._roots)


def whitened_curvature(
    likelihood: Likelihood, point: Point, prior_curvature: np.ndarray
) -> tuple[Preconditioner, Operator]:
    """Return the preconditioner, and minus the Hessian of L + αS in its coordinates."""
    preconditioner = Preconditioner(likelihood, point, prior_curvature)

    def multiply(whitened: np.ndarray) -> np.ndarray:
        vector = preconditioner.unwhiten(whitened)
        return preconditioner.whiten(likelihood.curvature(point, vector) + prior_curvature * vector)

    return preconditioner, multiply


def _newton_direction(multiply: Operator, gradient: np.ndarray) -> np.ndarray:
    """Solve a positive definite system loosely: the next Newton step mends what is left."""
    from scipy.sparse.linalg import LinearOperator, cg  # only training needs it

    curvature = LinearOperator((gradient.size, gradient.size), multiply, dtype=float)
    return cg(curvature, gradient, rtol=CONJUGATE_TOLERANCE, maxiter=CONJUGATE_STEPS)[0]


def maximise(
    likelihood: Likelihood,
    prior: Prior,
    alpha: float,
    weights: np.ndarray,
    point: Point,
    *,
    tolerance: float,
) -> tuple[np.ndarray, Point]:
    """Climb from `weights`, with likelihood `point`, until a step gains under `tolerance` a sky."""

    def posterior(weights: np.ndarray, point: Point) -> float:
        return point.value + alpha * prior.entropy(weights, alpha).sum()

    for _ in range(NEWTON_STEPS):
        gradient = point.gradient + prior.gradient(weights, alpha)
        scaling, multiply = whitened_curvature(likelihood, point, prior.curvature(weights, alpha))
        step = scaling.unwhiten(_newton_direction(multiply, scaling.whiten(gradient)))
        expected_gain = gradient @ step / 2
        height = posterior(weights, point) - ROUNDING * likelihood.samples
        for length in 0.5 ** np.arange(HALVINGS):
            trial = weights + length * step
            point = likelihood.at(trial)
            if posterior(trial, point) > height + 0.2 * length * expected_gain:
                break
        weights = trial
        if expected_gain < tolerance * likelihood.samples:
            break
    return weights, point
