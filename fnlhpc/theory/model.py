"""All that a run needs from its cosmology, as plain arrays."""

from dataclasses import dataclass

import numpy as np

from fnlhpc.theory.cosmology import Cosmology


@dataclass(frozen=True)
class Theory:
    """Power spectra, and the local bispectrum b = 2 f_NL Σ_q w_q (α β β + 2 permutations) in µK³.

    Attributes
    ----------
    cl_unlensed, cl_lensed : (lmax_spectra + 1,)
        C_l in µK².
    cl_lensing_isw : (lmax + 1,)
        The cross-spectrum of temperature and lensing potential, in µK.
    radii_mpc, node_weights : (q,)
        The radial nodes, and their positive weights w_q, which hold r² dr.
    alpha, beta : (q, lmax + 1)
        The radial kernels at the nodes, in µK/Mpc³ and µK. Zero below l = 2.
    """

    cl_unlensed: np.ndarray
    cl_lensed: np.ndarray
    cl_lensing_isw: np.ndarray
    radii_mpc: np.ndarray
    node_weights: np.ndarray
    alpha: np.ndarray
    beta: np.ndarray


def compute_theory(cosmology: Cosmology, *, lmax: int, lmax_spectra: int) -> Theory:
    """Run CAMB and optimise the radial nodes: bispectra to lmax, C_l to lmax_spectra >= lmax."""
    # Imported here so that loading a stored Theory costs neither CAMB nor SciPy's solvers.
    from fnlhpc.theory.nodes import optimise_nodes
    from fnlhpc.theory.radial import multipole_splines, radial_kernels
    from fnlhpc.theory.transfer import compute_transfer

    transfer = compute_transfer(cosmology, lmax=lmax, lmax_spectra=lmax_spectra)
    kernels = radial_kernels(transfer, cosmology)
    nodes, weights = optimise_nodes(kernels, transfer.cl_unlensed, lmax=lmax)
    for_alpha, for_beta = multipole_splines(kernels.multipoles, lmax=lmax)
    return Theory(
        cl_unlensed=transfer.cl_unlensed,
        cl_lensed=transfer.cl_lensed,
        cl_lensing_isw=transfer.cl_lensing_isw[: lmax + 1],
        radii_mpc=kernels.radii_mpc[nodes],
        node_weights=weights,
        alpha=kernels.alpha.T[nodes] @ for_alpha.T,
        beta=kernels.beta.T[nodes] @ for_beta.T,
    )
