"""All that a run needs from its cosmology."""

from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from fnlhpc.theory import shapes
from fnlhpc.theory.cosmology import Cosmology


@dataclass(frozen=True)
class Theory:
    """The power spectra and the bispectra of a cosmology.

    Parameters
    ----------
    cl_unlensed, cl_lensed : (lmax_spectra + 1, fields, fields) ndarray
        C_l in µK².
    shapes : dict of Shape
        "local", "lensing_isw" and "point_sources", up to lmax.
    """

    cl_unlensed: np.ndarray
    cl_lensed: np.ndarray
    shapes: dict[str, shapes.Shape]


def compute_theory(cosmology: Cosmology, *, lmax: int, lmax_spectra: int) -> Theory:
    """Run CAMB and optimise the radial nodes: bispectra to lmax, C_l to lmax_spectra >= lmax."""
    # Imported here so that loading a stored Theory costs neither CAMB nor SciPy's solvers.
    from fnlhpc.theory.nodes import optimise_nodes
    from fnlhpc.theory.radial import multipole_splines, radial_kernels
    from fnlhpc.theory.transfer import compute_transfer

    with threadpool_limits(1):  # the result's bits must not depend on who computes it
        transfer = compute_transfer(cosmology, lmax=lmax, lmax_spectra=lmax_spectra)
        kernels = radial_kernels(transfer, cosmology)
        nodes, weights = optimise_nodes(kernels, transfer.cl_unlensed, lmax=lmax)
        for_alpha, for_beta = multipole_splines(kernels.multipoles, lmax=lmax)
        alpha, beta = kernels.alpha.T[nodes] @ for_alpha.T, kernels.beta.T[nodes] @ for_beta.T
    known = [
        shapes.local(weights, alpha[:, None], beta[:, None]),
        shapes.lensing_isw(transfer.cl_lensing_isw[: lmax + 1], transfer.cl_lensed[: lmax + 1]),
        shapes.point_sources(lmax),
    ]
    unlensed, lensed = transfer.cl_unlensed[:, None, None], transfer.cl_lensed[:, None, None]
    return Theory(unlensed, lensed, {shape.name: shape for shape in known})
