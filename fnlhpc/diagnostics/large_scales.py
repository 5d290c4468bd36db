"""Check that the map still holds its largest scales.

The first few multipoles carry much of the response to f_NL, and are few among the modes of the
first band of `scales`. The coarse wavelet maps weigh them as the estimator does.
"""

import numpy as np

from fnlhpc.diagnostics.verdict import SIGNIFICANT, TOLERANCE, as_gaussian, gaussianised


def missing_large_scales(
    variance: np.ndarray, simulated: np.ndarray, *, first_band: np.ndarray, fields: str = "T"
) -> str | None:
    """Say if a map's (maps,) wavelet variances fall short of the simulations' (skies, maps).

    Only maps with fewer modes than the first band count. Its (skies,) power shows which have.
    """
    expected = simulated.mean(axis=0)
    ratio, null = variance / expected, gaussianised(simulated / expected)
    is_coarse = null.std(axis=0) > gaussianised(first_band / first_band.mean()).std()
    deviation = (gaussianised(ratio) - null.mean(axis=0)) / null.std(axis=0)
    is_short = (as_gaussian(deviation, len(null)) > SIGNIFICANT) & (ratio < 1 - TOLERANCE)
    if not np.any(is_coarse & is_short):
        return None
    key = {"T": "sky.lmin", "E": "sky.lmin_pol", "TE": "sky.lmin or sky.lmin_pol"}[fields]
    return (
        f"its largest scales have {ratio[is_coarse & is_short].min():.2g} times the simulations' "
        "variance, which would lower the response to f_NL. A high-pass filter is the likely cause: "
        f"use the unfiltered map, or set {key} to the first multipole that the map's "
        "documentation says is whole."
    )
