"""Check the χ² of the cubic statistics once the best-fit f_NL is removed."""

from typing import Any

import numpy as np

from fnlhpc.diagnostics.verdict import verdict

# Third moments have heavy tails, and mild non-Gaussianity of another shape leaves σ intact. So
# only a χ² this many times the largest among the simulations is refused. It grows as the sixth
# power of a bright source, so the limit hardly changes how bright a one passes.
_BEYOND_SIMULATIONS = 50.0


def check_residuals(
    statistics: np.ndarray, simulated: np.ndarray, slopes: np.ndarray, whitening: np.ndarray
) -> dict[str, Any]:
    """Compare a map's (n,) statistics with the simulations' (skies, n) at the best-fit f_NL.

    `slopes` are their (shapes, n) derivatives in f_NL, along which each sky is refitted, and
    `whitening` is a (modes, n) matrix that need only be roughly right.
    """
    residuals = (np.vstack([statistics, simulated]) - simulated.mean(axis=0)) @ whitening.T
    directions = np.linalg.qr(whitening @ slopes.T).Q
    chi2 = np.sum(residuals**2, axis=1) - np.sum((residuals @ directions) ** 2, axis=1)
    logs = np.log(np.maximum(chi2, 1e-12))
    problem = None
    if chi2[0] > _BEYOND_SIMULATIONS * max(chi2[1:].max(), 1.0):
        problem = (
            f"after the best-fit f_NL is removed, its statistics have χ² = {chi2[0]:.3g}, where "
            f"the simulations have {np.median(chi2[1:]):.3g}. Foregrounds, bright sources or bad "
            "pixels outside the mask are the likely cause. Widen the mask, and check its frame."
        )
    details = {
        "chi2": float(chi2[0]),
        "simulated_median": float(np.median(chi2[1:])),
        "p_value": float(np.mean(chi2 >= chi2[0])),
    }
    significance = (logs[0] - logs[1:].mean()) / max(logs[1:].std(), 1e-6)
    return verdict(float(significance), None, problem, **details)
