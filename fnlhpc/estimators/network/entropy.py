"""The positive-negative entropy of Hobson & Lasenby (1998), term by term.

`model` is the default level m. Weights well below it have a Gaussian prior of variance 2m/α, and
those above it a much heavier tail.
"""

import numpy as np


def psi(weights: np.ndarray, model: np.ndarray) -> np.ndarray:
    """Return ψ, the inverse of the entropy's curvature."""
    return np.hypot(weights, 2 * model)


def entropy_gradient(weights: np.ndarray, model: np.ndarray) -> np.ndarray:
    return -np.arcsinh(weights / (2 * model))


def entropy(weights: np.ndarray, model: np.ndarray) -> np.ndarray:
    """Return each weight's ψ - 2m - a asinh(a / 2m), in a form that holds for a << m."""
    excess = weights**2 / (psi(weights, model) + 2 * model)
    return excess + weights * entropy_gradient(weights, model)
