"""Check how the finest scale's variance varies over the sky.

Small-scale power that varies in a way the simulations lack beats against the large-scale sky, and
adds a variance to the estimate that neither they nor the linear term know of.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from ducc0.healpix import Healpix_Base
from numpy.polynomial.legendre import legval

from fnlhpc.diagnostics.verdict import SIGNIFICANT, TOLERANCE, Verdict
from fnlhpc.theory.bispectrum import Bispectrum, evaluate
from fnlhpc.theory.fisher import inverse_dispersion


@dataclass(frozen=True)
class PatternModel:
    """How much an error in the pattern matters.

    Attributes
    ----------
    area : (cells,)
        The kept solid angle of each NESTED cell.
    gain : (multipoles,)
        The estimate's added variance over σ², for each unit of Σ_m |ΔV_lm|², where ΔV is the error
        in the finest scale's variance.
    """

    area: np.ndarray
    gain: np.ndarray

    @cached_property
    def kernel(self) -> np.ndarray:
        """The (cells, cells) quadratic form that takes ΔV to the added variance."""
        cells = self.area.size
        centres = Healpix_Base(round(np.sqrt(cells / 12)), "NEST").pix2vec(np.arange(cells))
        density = (2 * np.arange(self.gain.size) + 1) / (4 * np.pi)
        return legval(centres @ centres.T, density * self.gain) * np.outer(self.area, self.area)


def pattern_model(
    b: Bispectrum,
    *,
    cell_area: np.ndarray,
    beam: np.ndarray,
    observed_cl: np.ndarray,
    noise_per_variance: np.ndarray,
    lmin: int,
    bound: float,
) -> PatternModel:
    """Work out the gain from the optimal estimator's squeezed triangles.

    `noise_per_variance` is the (lmax + 1,) N_l that gives the finest scale a variance of 1 µK².
    """
    small = np.arange(beam.size)
    large = small[: 2 * round(np.sqrt(cell_area.size / 12)) + 1, None]
    inverse = inverse_dispersion(observed_cl, lmin=lmin)
    squeezed = evaluate(b, large, small, small) * beam[large] * beam**2 * (2 * small >= large)
    coupling = squeezed @ ((2 * small + 1) / (4 * np.pi) * noise_per_variance * inverse**4)
    return PatternModel(cell_area, (bound * coupling * inverse[large[:, 0]] / 2) ** 2)


def check_pattern(variance: np.ndarray, simulated: np.ndarray, model: PatternModel) -> Verdict:
    """Compare a map's (cells,) finest-scale variance with the simulations' (skies, cells)."""
    expected = simulated.mean(axis=0, dtype=np.float64)
    errors = np.vstack([variance, simulated]) - expected
    errors -= (errors @ model.area / model.area.sum())[:, None]
    added = np.sum(errors @ model.kernel * errors, axis=1)
    # The cube root of a χ²-like variable is nearly Gaussian (Wilson & Hilferty 1931).
    roots = np.cbrt(added)
    significance = (roots[0] - roots[1:].mean()) / roots[1:].std() if roots[1:].any() else 0.0
    sigma_ratio = float(np.sqrt(1 + max(added[0] - added[1:].mean(), 0)))
    problem = None
    if significance > SIGNIFICANT and sigma_ratio > 1 + TOLERANCE:
        problem = (
            "its small-scale variance varies over the sky in a way that theirs does not, which "
            f"would make the true error about {sigma_ratio:.3g} times the quoted one. The noise "
            "pattern is the likely cause: give the channel its hits or variance map and the right "
            "noise level, and check that the map's frame and ordering are theirs."
        )
    ratio = np.divide(variance, expected, out=np.ones_like(expected), where=expected > 0)
    details = {"ratio": ratio.round(4).tolist(), "kept_area": model.area.round(6).tolist()}
    return Verdict(float(significance), sigma_ratio, problem, details)


def is_patchy(*, ratio: list[float], kept_area: list[float]) -> bool:
    """Return whether a few cells outweigh all the rest, as no error in a noise model makes them."""
    typical = np.quantile(ratio, 0.5, weights=kept_area, method="inverted_cdf")
    return bool(np.average(ratio, weights=kept_area) > 2 * typical)
