"""Fit each cause to a mismatch in the bands, and say which explain it."""

from dataclasses import dataclass

import numpy as np

from fnlhpc.diagnostics.causes import Cause, describe, list_causes
from fnlhpc.diagnostics.power import PowerModel
from fnlhpc.diagnostics.verdict import CLEARLY_WORSE

# All in χ².
_PER_MISTAKE = 8.0
_WINDOW_IS_EXACT = 4.0  # its size is not fitted, so a match says more
# Maps are often cut or aliased above lmax, which does no harm. So the finest detail, which sees
# there, counts for no more than this against a cause.
_MOST_FROM_BEYOND = 16.0
_UNEXPLAINED = 0.15  # a cause must leave less than this share of the mismatch


@dataclass(frozen=True)
class Mismatch:
    """A (bands + 1,) `gaussianised` excess of power, the finest detail last, and its covariance."""

    excess: np.ndarray
    covariance: np.ndarray

    def chi2(self, predicted: np.ndarray | float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Return the (...,) χ² of the bands, and of the finest detail once they are known."""
        whitening = np.linalg.inv(np.linalg.cholesky(self.covariance))
        squares = ((self.excess - predicted) @ whitening.T) ** 2
        return squares[..., :-1].sum(axis=-1), squares[..., -1]

    @property
    def deviations(self) -> np.ndarray:
        """Each band's excess, in its own standard deviations."""
        return (np.abs(self.excess) / np.sqrt(np.diag(self.covariance)))[:-1]

    def loosened(self) -> "Mismatch":
        """Allow for the roughness of the causes, whose curves ignore the mask."""
        roughness = 0.005**2 + (0.05 * self.excess) ** 2
        return Mismatch(self.excess, self.covariance + np.diag(roughness))


@dataclass(frozen=True)
class Fit:
    """A cause at its best size, with the two parts of `Mismatch.chi2`."""

    cause: Cause
    index: int
    chi2: float
    beyond: float

    @property
    def cost(self) -> float:
        """Lower for a closer and simpler explanation."""
        prior = _PER_MISTAKE * self.cause.mistakes
        prior -= _WINDOW_IS_EXACT * (self.cause.name == "pixel window")
        return self.chi2 + min(self.beyond, _MOST_FROM_BEYOND) + prior

    @property
    def response(self) -> float:
        return float(self.cause.response[self.index])

    @property
    def harm(self) -> float:
        """The larger of the fractional errors in the response and in σ."""
        return max(abs(self.response - 1), abs(float(self.cause.scatter[self.index]) - 1))


def fit_causes(mismatch: Mismatch, model: PowerModel, *, trust_beyond: bool = False) -> list[Fit]:
    """Return every cause at its best size, the least `cost` first."""
    fits = []
    for cause in list_causes(model):
        chi2, beyond = mismatch.chi2(cause.excess)
        counted = beyond if trust_beyond else beyond.clip(max=_MOST_FROM_BEYOND)
        best = int(np.argmin(chi2 + counted))
        fits.append(Fit(cause, best, float(chi2[best]), float(beyond[best])))
    return sorted(fits, key=lambda fit: fit.cost)


def likely_cause(mismatch: Mismatch, model: PowerModel) -> str:
    """Name the cause that explains a mismatch, and any other that the map cannot tell from it."""
    mismatch = mismatch.loosened()
    best, *others = fit_causes(mismatch, model)
    if best.chi2 > _UNEXPLAINED * mismatch.chi2()[0] + 2 * mismatch.excess.size:
        return (
            "No single unit, beam or noise level explains the pattern. Check that the map's frame "
            "is the mask's, that the mask covers the foregrounds, and that the map was neither "
            "filtered nor made at a finer nside with a beam too narrow for this one."
        )
    rivals = [
        fit
        for fit in others
        if fit.cost < best.cost + CLEARLY_WORSE and fit.cause.mistakes <= best.cause.mistakes
    ]
    return advise(best, rivals, model)


def advise(best: Fit, rivals: list[Fit], model: PowerModel) -> str:
    """Return the sentences that name a cause. Mending the wrong one would let a biased map pass."""
    name, finding, fix = describe(best.cause, best.index, model)
    text = f"{name.capitalize()} is the likely cause: {finding}. Check {fix}."
    if names := [describe(fit.cause, fit.index, model)[0].rstrip(",") for fit in rivals[:2]]:
        text += f" The map cannot tell that from a mistake in {', or in '.join(names)}."
    return (
        f"{text} Go by the map's documentation: a value that is tuned until the map passes can "
        "hide another fault, and bias the result."
    )
