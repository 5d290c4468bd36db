"""Transforms of a HEALPix map's rows, which are I; or Q and U; or all three."""

import math

import numpy as np

from fnlhpc.harmonics.alm import alm_lmax
from fnlhpc.harmonics.plan import TransformPlan
from fnlhpc.harmonics.spin import spin_analysis, spin_synthesis
from fnlhpc.harmonics.transforms import analysis, synthesis


def to_alm(
    plan: TransformPlan, maps: np.ndarray, *, with_b: bool = True, nthreads: int = 1
) -> np.ndarray:
    """Return the complex64 T; or E and B; or all three, of (rows, npix) float32 maps."""
    rows = [analysis(plan, maps[0], nthreads=nthreads)[None]] if len(maps) != 2 else []
    if len(maps) > 1:
        nside = math.isqrt(plan.npix // 12)
        rows.append(spin_analysis(maps[-2:], nside, plan.lmax, with_b=with_b, nthreads=nthreads))
    return rows[0] if len(rows) == 1 else np.concatenate(rows)


def to_maps(plan: TransformPlan, alm: np.ndarray, fields: str, *, nthreads: int = 1) -> np.ndarray:
    """Return the (rows, npix) float32 maps of the a_lm of "T", "E" or "TE", which may lack B."""
    rows = []
    if "T" in fields:
        rows.append(synthesis(plan, alm[0], np.ones((1, alm_lmax(alm) + 1)), nthreads=nthreads))
    if "E" in fields:
        nside = math.isqrt(plan.npix // 12)
        rows.append(spin_synthesis(alm[fields.index("E") :], nside, nthreads=nthreads))
    return rows[0] if len(rows) == 1 else np.concatenate(rows)
