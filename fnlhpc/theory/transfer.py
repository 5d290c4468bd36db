"""Transfer functions and power spectra of the temperature and the E mode, from one run of CAMB."""

from dataclasses import dataclass

import camb
import numpy as np

from fnlhpc.errors import InputError
from fnlhpc.theory.cosmology import Cosmology

# The Bardeen potential over the curvature perturbation, in the matter era.
_PHI_PER_ZETA = 3 / 5
# CAMB samples k densely up to k τ0 = 2 × its lmax, which α needs to be well beyond the analysis's.
_REACH = 1.3
_LEAST_LMAX = 600
# k τ0 advances by under 2 in the dense part of CAMB's grid, and by hundreds in its tail.
_DENSE_STEP = 4.0
# Above this lmax, lensing by non-linear structure changes C_l by over 0.15%.
_LINEAR_LENSING_LMAX = 2000
_SPECTRA = np.array([[0, 3], [3, 1]])  # the columns of TT, TE and EE in CAMB's tables


@dataclass(frozen=True)
class Transfer:
    """What the Boltzmann code gives.

    Attributes
    ----------
    multipoles : (n_l,) int
        CAMB's sample of l, from 2 to beyond lmax.
    wavenumbers : (n_k,)
        k in 1/Mpc, close enough together to follow the oscillations of g.
    g_uk : (fields, n_l, n_k)
        g_l(k), each field per unit Bardeen potential Φ.
    horizon_mpc
        The conformal time today, τ0.
    cl_unlensed, cl_lensed : (lmax_spectra + 1, fields, fields)
        C_l in µK².
    cl_lensed_bb : (lmax_spectra + 1,)
        The B mode that lensing makes, in µK².
    cl_lensing_isw : (fields, lmax_spectra + 1)
        The cross-spectra with the lensing potential, in µK.
    cl_potential : (lmax_spectra + 1,)
        The lensing potential's own spectrum.
    """

    multipoles: np.ndarray
    wavenumbers: np.ndarray
    g_uk: np.ndarray
    horizon_mpc: float
    cl_unlensed: np.ndarray
    cl_lensed: np.ndarray
    cl_lensed_bb: np.ndarray
    cl_lensing_isw: np.ndarray
    cl_potential: np.ndarray


def compute_transfer(
    cosmology: Cosmology, *, lmax: int, lmax_spectra: int, n_fields: int = 1
) -> Transfer:
    """Run CAMB for T, or with two fields T and E: g up to lmax, and C_l up to lmax_spectra."""
    reach = max(lmax_spectra, round(_REACH * lmax), _LEAST_LMAX)
    results = _run_camb(cosmology, reach, nonlinear_lensing=lmax > _LINEAR_LENSING_LMAX)
    data = results.get_cmb_transfer_data()
    # A few multipoles past lmax keep the end of a spline in l away from those that are used.
    sampled = slice(np.searchsorted(data.L, lmax) + 4)
    g_uk = data.delta_p_l_k[:n_fields, sampled] * 1e6 * cosmology.t_cmb_k / _PHI_PER_ZETA
    l = np.array(data.L[sampled], float)[:, None]
    g_uk[1:] *= np.sqrt((l - 1) * l * (l + 1) * (l + 2))  # CAMB leaves this out of the E mode's
    dense = np.diff(data.q, prepend=0) * results.tau0 < _DENSE_STEP
    # CAMB leaves g zero where k is too high for l, which spares most of a long run's grid.
    used = dense & (data.q <= data.q[g_uk.any(axis=(0, 1))].max())
    options = {"lmax": lmax_spectra, "CMB_unit": "muK", "raw_cl": True}
    lensed, matrix = results.get_lensed_scalar_cls(**options), _SPECTRA[:n_fields, :n_fields]
    potential = results.get_lens_potential_cls(**options)
    return Transfer(
        multipoles=np.array(data.L[sampled]),
        wavenumbers=data.q[used],
        g_uk=g_uk[..., used],
        horizon_mpc=results.tau0,
        cl_unlensed=results.get_unlensed_scalar_cls(**options)[:, matrix],
        cl_lensed=lensed[:, matrix],
        cl_lensed_bb=lensed[:, 2].copy(),
        cl_lensing_isw=potential[:, 1 : 1 + n_fields].T.copy(),
        cl_potential=potential[:, 0].copy(),
    )


def potential_spectrum(cosmology: Cosmology, wavenumbers: np.ndarray) -> np.ndarray:
    """Return P_Φ(k) in Mpc³."""
    curvature = cosmology.As * (wavenumbers / cosmology.pivot) ** (cosmology.ns - 1)
    return _PHI_PER_ZETA**2 * 2 * np.pi**2 * curvature / wavenumbers**3


def _run_camb(cosmology: Cosmology, lmax: int, *, nonlinear_lensing: bool) -> camb.CAMBdata:
    parameters = camb.CAMBparams()
    try:
        parameters.set_cosmology(
            H0=cosmology.H0,
            ombh2=cosmology.ombh2,
            omch2=cosmology.omch2,
            tau=cosmology.tau,
            mnu=cosmology.mnu,
            TCMB=cosmology.t_cmb_k,
        )
        parameters.InitPower.set_params(
            As=cosmology.As, ns=cosmology.ns, pivot_scalar=cosmology.pivot
        )
        parameters.set_for_lmax(lmax, lens_potential_accuracy=int(nonlinear_lensing))
        results = camb.get_transfer_functions(parameters)
        results.calc_power_spectra()
        return results
    except (camb.CAMBError, camb.CAMBValueError) as error:
        raise InputError(
            f"[cosmology]: CAMB cannot compute {cosmology}: {' '.join(str(error).split())}. "
            "Check the values and their units, or start from a preset."
        ) from error
