"""A few radial nodes that stand for the dense integral over r."""

import numpy as np

from fnlhpc.theory.radial import RadialKernels, multipole_splines
from fnlhpc.theory.triangles import local_terms, sample_triangles

# The residual's share of the squared bispectrum at which the search stops.
_TOLERANCE = 1.5e-5
_MOST_NODES = 40
# Radii this far from last scattering are only candidates at a coarser spacing.
_SHELL_MPC = 600.0
_COARSE_STRIDE = 5
# A candidate with less than this share of its squared norm outside the chosen nodes adds nothing.
_NOVELTY_FLOOR = 1e-6
_TRIANGLES_A_BLOCK = 50


def optimise_nodes(
    kernels: RadialKernels, cl: np.ndarray, *, lmax: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (q,) indices of the chosen radii, in increasing order, and their (q,) weights.

    Each step adds the radius that most lowers the least-squares residual, then lets every node
    move to a better radius. Weights stay positive, so that no node is there to cancel another.
    """
    candidates = _candidates(kernels)
    design, target = _design_matrix(kernels, candidates, cl, lmax)
    norms = np.linalg.norm(design, axis=0)
    design /= norms
    gram, overlap = design.T @ design, target @ design
    chosen: list[int] = []
    for _ in range(_MOST_NODES):
        grown = _with_best_addition(chosen, gram, overlap)
        if len(grown) == len(chosen):
            break
        chosen = grown
        for _ in chosen:
            chosen = _with_best_addition(chosen[1:], gram, overlap)
        amounts = np.linalg.solve(gram[np.ix_(chosen, chosen)], overlap[chosen])
        if amounts @ overlap[chosen] > (1 - _TOLERANCE) * (target @ target):
            break
    order = np.argsort(chosen)
    return candidates[chosen][order], (amounts / norms[chosen])[order]


def _with_best_addition(chosen: list[int], gram: np.ndarray, overlap: np.ndarray) -> list[int]:
    """Append the candidate that explains most while all weights stay positive, if there is one."""
    inverse = np.linalg.inv(gram[np.ix_(chosen, chosen)])
    amounts, projection = inverse @ overlap[chosen], inverse @ gram[chosen]
    novelty = 1 - np.einsum("qr,qr->r", projection, gram[chosen])
    unexplained = overlap - amounts @ gram[chosen]
    added = np.where(novelty > _NOVELTY_FLOOR, unexplained, 0) / np.maximum(novelty, _NOVELTY_FLOOR)
    allowed = (added > 0) & (amounts[:, None] > projection * added).all(axis=0)
    return [*chosen, int(np.argmax(allowed * added * unexplained))] if allowed.any() else chosen


def _candidates(kernels: RadialKernels) -> np.ndarray:
    """Return the indices of the radii that may become nodes."""
    radii = kernels.radii_mpc
    last_scattering = radii[np.argmax(np.abs(kernels.alpha[-1] * kernels.beta[-1]))]
    coarse = np.arange(radii.size) % _COARSE_STRIDE == 0
    return np.flatnonzero(coarse | (np.abs(radii - last_scattering) < _SHELL_MPC))


def _design_matrix(
    kernels: RadialKernels, candidates: np.ndarray, cl: np.ndarray, lmax: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the integrand, (triangles, candidates), and its integral over r, (triangles,).

    Both are divided by the bispectrum's typical size, C_l1 C_l2 + 2 permutations. That is close to
    the Fisher metric within an octave of l3, but it neglects no octave, so the nodes serve any beam
    and noise.
    """
    for_alpha, for_beta = multipole_splines(kernels.multipoles, lmax=lmax)
    sides, _ = sample_triangles(lmax)
    design, target = [], []
    for l in np.array_split(sides, sides.shape[1] // _TRIANGLES_A_BLOCK, axis=1):
        terms = local_terms(for_alpha[l] @ kernels.alpha, for_beta[l] @ kernels.beta)
        terms /= local_terms(np.ones(3), cl[l])[:, None]
        design.append(terms[:, candidates])
        target.append(terms @ kernels.weights)
    return np.concatenate(design), np.concatenate(target)
