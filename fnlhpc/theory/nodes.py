"""A few radial nodes that stand for the dense integral over r."""

import numpy as np
from scipy.optimize import nnls

from fnlhpc.theory.radial import RadialKernels, multipole_splines
from fnlhpc.theory.triangles import local_terms, sample_triangles

# The residual's share of the squared bispectrum at which the search stops.
_TOLERANCE = 1e-6
_MOST_STEPS = 60
_TRIANGLES_A_BLOCK = 100


def optimise_nodes(
    kernels: RadialKernels, cl: np.ndarray, *, lmax: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (q,) indices of the chosen radii, in increasing order, and their (q,) weights.

    Each step adds the radius that best matches the residual, then refits all weights. They stay
    positive, so the nodes never cancel and a float32 simulation can sum them.
    """
    design = _design_matrix(kernels, cl, lmax)
    target = design.sum(axis=1)
    norms = np.sqrt(np.einsum("tr,tr->r", design, design))
    chosen, residual = np.empty(0, int), target
    for _ in range(_MOST_STEPS):
        chosen = np.union1d(chosen, np.argmax(residual @ design / norms))
        amounts = nnls(design[:, chosen] / norms[chosen], target)[0] / norms[chosen]
        chosen, amounts = chosen[amounts > 0], amounts[amounts > 0]
        residual = target - design[:, chosen] @ amounts
        if residual @ residual < _TOLERANCE * (target @ target):
            break
    return chosen, amounts * kernels.weights[chosen]


def _design_matrix(kernels: RadialKernels, cl: np.ndarray, lmax: int) -> np.ndarray:
    """Return each radius's (triangles, n_r) part of the bispectrum, over its typical size.

    That size, C_l1 C_l2 + 2 permutations, weights triangles nearly as the Fisher metric does within
    an octave of l3, but all octaves alike. The nodes then serve any beam and noise.
    """
    for_alpha, for_beta = multipole_splines(kernels.multipoles, lmax=lmax)
    sides, _ = sample_triangles(lmax)
    design = np.empty((sides.shape[1], kernels.radii_mpc.size))
    for start in range(0, len(design), _TRIANGLES_A_BLOCK):
        rows = slice(start, start + _TRIANGLES_A_BLOCK)
        l = sides[:, rows]
        terms = local_terms(for_alpha[l] @ kernels.alpha, for_beta[l] @ kernels.beta)
        design[rows] = terms * kernels.weights / local_terms(np.ones(3), cl[l])[:, None]
    return design
