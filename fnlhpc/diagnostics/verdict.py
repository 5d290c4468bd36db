"""What a check of the data against the simulations concludes."""

from typing import Any

import numpy as np

# A map is refused only if a mismatch is both real, by this many standard deviations of the
# simulations, and large enough to put σ or the response off by this much.
SIGNIFICANT = 4.5
TOLERANCE = 0.10
CLEARLY_WORSE = 9.0  # in χ², for one cause against another


def verdict(
    significance: float, sigma_ratio: float | None, problem: str | None, **details: Any
) -> dict[str, Any]:
    """Return one check's entry in the results.

    Parameters
    ----------
    significance
        How far the map lies from the simulations, in Gaussian standard deviations.
    sigma_ratio
        The true scatter of the estimate over the quoted one, if the mismatch is real; or None.
    problem
        What is wrong and its likely cause, or None if the map passes.
    **details
        The figures behind the verdict, ready for JSON.
    """
    return {
        "significance": significance,
        "sigma_ratio": sigma_ratio,
        "problem": problem,
        "details": details,
    }


def gaussianised(ratio: np.ndarray) -> np.ndarray:
    """Return about `ratio` − 1, for a power over its expectation, in a nearly Gaussian form.

    The cube root of a χ²-like variable is so (Wilson & Hilferty 1931), even with few modes.
    """
    return 3 * (np.cbrt(ratio) - 1)


def as_gaussian(deviation: np.ndarray, skies: int) -> np.ndarray:
    """Return |z| for a deviation whose mean and scatter were measured on so many other skies.

    It follows Student's t, whose tail is heavier than a Gaussian's.
    """
    return np.sqrt((skies - 1.5) * np.log1p(deviation**2 / (skies + 1)))
