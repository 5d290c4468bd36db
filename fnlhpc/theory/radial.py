"""The radial kernels of the primordial bispectra, on a dense grid of radii.

    f_l(r) = (2/π) ∫ k² dk P_Φ(k)^(n/3) g_l(k) j_l(kr)

For n = 0, 1, 2 and 3 these are α, γ, δ and β. Each is a Hankel transform. FFTLog gives it at every
radius at once, with no table of j_l.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.fft import fht, next_fast_len
from scipy.interpolate import BSpline, make_interp_spline
from scipy.ndimage import map_coordinates

from fnlhpc.theory.cosmology import Cosmology
from fnlhpc.theory.transfer import Transfer, potential_spectrum

_STEP_MPC = 10.0
# CAMB cuts g_l(k) sharply, so α rings beyond the horizon. It is faded out over this range of r, in
# horizons: stopping dead would leave an error of up to 2% at l = 2.
_FADE = (1.05, 1.35)
# γ and δ do not end there. For them the grid goes on for so many steps, each wider than the last.
_OUTER_STEPS, _WIDENING = 160, 1.04
# The largest phase that g_l(k) turns through between points of the logarithmic grid.
_PHASE_STEP = 1.5
# The transform is periodic in ln r. These tilts, by n, keep the kernels' tails from wrapping.
_BIASES = (0.5, -0.1, -0.7, -1.25)


@dataclass(frozen=True)
class RadialKernels:
    """The kernels at CAMB's sample of multipoles.

    Attributes
    ----------
    multipoles : (n_l,) int
    radii_mpc, weights : (n_r,)
        The grid, and its r² dr.
    values : dict of (fields, n_l, n_r)
        By n, in µK Mpc^(n − 3).
    """

    multipoles: np.ndarray
    radii_mpc: np.ndarray
    weights: np.ndarray
    values: dict[int, np.ndarray]


def radial_kernels(
    transfer: Transfer, cosmology: Cosmology, powers: Sequence[int] = (0, 3)
) -> RadialKernels:
    """Return the kernels with these n, from the observer to beyond the horizon."""
    k_min, k_max = transfer.wavenumbers[[0, -1]]
    span = np.log(k_max / k_min)
    size = next_fast_len(int(span * k_max * transfer.horizon_mpc / _PHASE_STEP), real=True)
    k, step = np.geomspace(k_min, k_max, size), span / (size - 1)
    radii = np.arange(_STEP_MPC, _FADE[1] * transfer.horizon_mpc, _STEP_MPC)
    if {1, 2} & set(powers):
        outer = np.cumsum(_STEP_MPC * _WIDENING ** np.arange(_OUTER_STEPS))
        radii = np.append(radii, radii[-1] + outer)
    # The output starts at r = _STEP_MPC, in the same steps of the logarithm as k.
    offset, positions = np.log(_STEP_MPC * k_max), np.log(radii / _STEP_MPC) / step
    # CAMB gives three samples a period, between which a cubic spline would lose 3% of g.
    spline = make_interp_spline(transfer.wavenumbers, np.moveaxis(transfer.g_uk, -1, 0), k=7)
    resample = BSpline.design_matrix(k, spline.t, spline.k)
    # j_l(x) = √(π/2x) J_(l+½)(x) turns each integral into the one that `fht` computes.
    spectrum = potential_spectrum(cosmology, k)
    measures = {n: np.sqrt(2 / np.pi) * k**1.5 * spectrum ** (n / 3) for n in powers}
    values = {n: np.empty((*transfer.g_uk.shape[:2], radii.size)) for n in powers}
    for row, l in enumerate(transfer.multipoles):
        g = (resample @ spline.c[..., row]).T
        for n, measure in measures.items():
            transformed = fht(measure * g, step, l + 0.5, offset=offset, bias=_BIASES[n])
            at_radii = [map_coordinates(field, [positions], order=5) for field in transformed]
            values[n][:, row] = np.array(at_radii) / radii**1.5
    values[0] *= np.cos(np.interp(radii / transfer.horizon_mpc, _FADE, [0, np.pi / 2])) ** 2
    return RadialKernels(transfer.multipoles, radii, radii**2 * np.gradient(radii), values)


def multipole_spline(multipoles: np.ndarray, *, lmax: int, power: float) -> np.ndarray:
    """Return the (lmax + 1, n_l) matrix that takes a kernel from the sample to every l.

    What is smooth is the kernel times [l(l + 1)]^power. The result is zero below l = 2.
    """
    l = np.arange(2, lmax + 1)
    matrix = make_interp_spline(multipoles, np.eye(multipoles.size), k=5)(l)
    scaling = (multipoles * (multipoles + 1.0) / (l * (l + 1.0))[:, None]) ** power
    return np.pad(matrix * scaling, [(2, 0), (0, 0)])
