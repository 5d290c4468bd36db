"""A sky's local non-Gaussian part, a^NG, from its a^G (Casaponsa et al. 2011, eq. 7)."""

from dataclasses import dataclass

import numpy as np

from fnlhpc.harmonics.alm import alm_lmax
from fnlhpc.harmonics.bands import Filters, as_filters
from fnlhpc.harmonics.plan import TransformPlan, squaring_plan
from fnlhpc.harmonics.transforms import quadratic
from fnlhpc.theory.simulation import NonGaussianFactors


@dataclass(frozen=True)
class LocalModel:
    """The low-rank factors of a^NG_lm = Σ_q w_q α_l(r_q) [B_q²]_lm, ready for the kernels."""

    plan: TransformPlan
    inputs: Filters
    node_mixing: np.ndarray
    output_mixing: np.ndarray
    outputs: Filters


def build_local_model(factors: NonGaussianFactors) -> LocalModel:
    lmax = factors.input_windows.shape[1] - 1
    return LocalModel(
        squaring_plan(lmax),
        as_filters(factors.input_windows, lmax),
        np.ascontiguousarray(factors.node_mixing, np.float32),
        np.ascontiguousarray(factors.output_mixing, np.float32),
        as_filters(factors.output_windows, lmax),
    )


def nongaussian_alm(model: LocalModel, gaussian: np.ndarray, *, nthreads: int = 1) -> np.ndarray:
    """Return the complex64 a^NG for f_NL = 1, up to the model's lmax."""
    return quadratic(
        model.plan,
        gaussian,
        model.inputs,
        model.node_mixing,
        model.output_mixing,
        model.outputs,
        nthreads=nthreads,
    )


def quarter_turn(alm: np.ndarray) -> np.ndarray:
    """Return the sky turned by 90°, so that the poles come to the Galactic plane."""
    from ducc0.sht import rotate_alm

    return rotate_alm(alm, alm_lmax(alm), 0.0, np.pi / 2, 0.0, nthreads=1)
