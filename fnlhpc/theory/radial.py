"""The radial kernels α_l(r) and β_l(r) of the local bispectrum, on a dense grid of radii.

    α_l(r) = (2/π) ∫ k² dk g_l(k) j_l(kr)        β_l(r) = (2/π) ∫ k² dk P_Φ(k) g_l(k) j_l(kr)

Both are Hankel transforms. FFTLog gives each at every radius at once, with no table of j_l.
"""

from dataclasses import dataclass

import numpy as np
from scipy.fft import fht, next_fast_len
from scipy.interpolate import BSpline, make_interp_spline
from scipy.ndimage import map_coordinates

from fnlhpc.theory.cosmology import Cosmology
from fnlhpc.theory.transfer import Transfer, potential_spectrum

_STEP_MPC = 10.0
# CAMB cuts g_l(k) sharply, so α rings beyond the horizon. The integral fades out over this range of
# r, in horizons: stopping dead would leave an error of up to 2% at l = 2.
_FADE = (1.05, 1.35)
# The largest phase that g_l(k) turns through between points of the logarithmic grid.
_PHASE_STEP = 1.5
# The transform is periodic in ln r. These tilts, for α and β, keep their tails from wrapping.
_BIASES = (0.5, -1.25)


@dataclass(frozen=True)
class RadialKernels:
    """α and β at CAMB's sample of multipoles.

    Attributes
    ----------
    multipoles : (n_l,) int
    radii_mpc, weights : (n_r,)
        A uniform grid, and its r² dr, faded out beyond the horizon.
    alpha, beta : (n_l, n_r)
        In µK/Mpc³ and µK.
    """

    multipoles: np.ndarray
    radii_mpc: np.ndarray
    weights: np.ndarray
    alpha: np.ndarray
    beta: np.ndarray


def radial_kernels(transfer: Transfer, cosmology: Cosmology) -> RadialKernels:
    """Return α and β from the observer to beyond the horizon."""
    k_min, k_max = transfer.wavenumbers[[0, -1]]
    span = np.log(k_max / k_min)
    size = next_fast_len(int(span * k_max * transfer.horizon_mpc / _PHASE_STEP), real=True)
    k, step = np.geomspace(k_min, k_max, size), span / (size - 1)
    radii = np.arange(_STEP_MPC, _FADE[1] * transfer.horizon_mpc, _STEP_MPC)
    # The output starts at r = _STEP_MPC, in the same steps of the logarithm as k.
    offset, positions = np.log(_STEP_MPC * k_max), np.log(radii / _STEP_MPC) / step
    # CAMB gives three samples a period, between which a cubic spline would lose 3% of g.
    spline = make_interp_spline(transfer.wavenumbers, transfer.g_uk.T, k=7)
    resample = BSpline.design_matrix(k, spline.t, spline.k)
    # j_l(x) = √(π/2x) J_(l+½)(x) turns each integral into the one that `fht` computes.
    measures = np.sqrt(2 / np.pi) * k**1.5 * [np.ones(size), potential_spectrum(cosmology, k)]
    kernels = np.empty((2, len(transfer.multipoles), radii.size))
    for row, (l, g) in enumerate(zip(transfer.multipoles, spline.c.T, strict=True)):
        for kernel, values, bias in zip(kernels, measures * (resample @ g), _BIASES, strict=True):
            transformed = fht(values, step, l + 0.5, offset=offset, bias=bias)
            kernel[row] = map_coordinates(transformed, [positions], order=5)
    alpha, beta = kernels / radii**1.5
    fade = np.cos(np.interp(radii / transfer.horizon_mpc, _FADE, [0, np.pi / 2])) ** 2
    return RadialKernels(transfer.multipoles, radii, fade * radii**2 * _STEP_MPC, alpha, beta)


def multipole_splines(multipoles: np.ndarray, *, lmax: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the (lmax + 1, n_l) matrices that take α, and β, from the sample to every l.

    α and l(l + 1) β are what is smooth. Both are zero below l = 2.
    """
    l = np.arange(2, lmax + 1)
    for_alpha = make_interp_spline(multipoles, np.eye(multipoles.size), k=5)(l)
    for_beta = for_alpha * (multipoles * (multipoles + 1.0)) / (l * (l + 1.0))[:, None]
    return np.pad(for_alpha, [(2, 0), (0, 0)]), np.pad(for_beta, [(2, 0), (0, 0)])
