"""What a check of the data against the simulations concludes."""

from dataclasses import dataclass

# A map is refused only if a mismatch is both real, by this many standard deviations of the
# simulations, and large enough to put σ off by this much.
SIGNIFICANT = 4.5
TOLERANCE = 0.10


@dataclass(frozen=True)
class Verdict:
    """One check's outcome.

    Attributes
    ----------
    significance
        How far the map lies from the simulations, in Gaussian standard deviations.
    sigma_ratio
        The true scatter of the estimate over the quoted one, if the mismatch is real; or None.
    problem
        What is wrong and its likely cause, or None if the map passes.
    details
        The figures behind the verdict, ready for JSON.
    """

    significance: float
    sigma_ratio: float | None
    problem: str | None
    details: dict[str, float | list[float]]
