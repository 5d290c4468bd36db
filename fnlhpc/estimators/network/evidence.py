"""The Bayesian evidence and the number of well-measured weights, from Hessian-vector products."""

from typing import NamedTuple

import numpy as np

from fnlhpc.estimators.network.likelihood import Likelihood, Point
from fnlhpc.estimators.network.optimiser import Operator, Prior, whitened_curvature

LANCZOS_STEPS = 16


class Evidence(NamedTuple):
    """The Gaussian approximation to the posterior at one α.

    With λ the eigenvalues of ψ^½ (-∇∇L) ψ^½, ln Z = L + αS - ½ Σ ln(1 + λ/α).

    Attributes
    ----------
    log_evidence_error
        From the finite number of probe vectors.
    good_weights
        Σ λ / (α + λ) over the weights that α governs. The classic stop is where it equals -2αS.
    """

    log_evidence: float
    log_evidence_error: float
    good_weights: float


def _lanczos(multiply: Operator, probe: np.ndarray) -> tuple[float, np.ndarray]:
    """Return z·ln(M)z and M⁻¹z for a positive definite M and a probe z."""
    norm = np.linalg.norm(probe)
    vectors, images = np.empty((2, 0, len(probe)))
    vector = probe / norm
    for _ in range(LANCZOS_STEPS):
        image = multiply(vector)
        vectors, images = np.vstack([vectors, vector]), np.vstack([images, image])
        for _ in range(2):
            image = image - (vectors @ image) @ vectors
        if np.linalg.norm(image) < 1e-6:
            break
        vector = image / np.linalg.norm(image)
    values, axes = np.linalg.eigh(vectors @ images.T)
    start = norm * axes[0]
    return start**2 @ np.log(values), axes @ (start / values) @ vectors


def measure_evidence(
    likelihood: Likelihood,
    prior: Prior,
    alpha: float,
    weights: np.ndarray,
    point: Point,
    *,
    probes: int,
    rng: np.random.Generator,
) -> Evidence:
    """Return the evidence at the maximum `weights` of L + αS.

    The preconditioner's determinant is exact, so the probes need measure only what it misses.
    """
    curvature = prior.curvature(weights, alpha)
    scaling, multiply = whitened_curvature(likelihood, point, curvature)
    remainders, good = [], []
    for probe in rng.choice([-1.0, 1.0], (probes, len(weights))):
        remainder, solved = _lanczos(multiply, probe)
        from_prior = scaling.whiten(prior.governed * curvature * scaling.unwhiten(probe))
        remainders.append(remainder)
        good.append(prior.governed.sum() - solved @ from_prior)
    log_ratio = scaling.log_determinant() + np.mean(remainders) - np.log(curvature).sum()
    return Evidence(
        float(point.value + alpha * prior.entropy(weights, alpha).sum() - log_ratio / 2),
        float(np.std(remainders, ddof=1) / np.sqrt(probes) / 2),
        float(np.mean(good)),
    )
