"""The checks that only polarisation has: the sign of U, and the spectra TE and BB."""

from typing import Any

import numpy as np

from fnlhpc.diagnostics.power import PowerModel
from fnlhpc.diagnostics.verdict import SIGNIFICANT, TOLERANCE, as_gaussian, gaussianised, verdict
from fnlhpc.harmonics.alm import cross_spectrum
from fnlhpc.harmonics.spin import spin_analysis
from fnlhpc.harmonics.transforms import analysis
from fnlhpc.wavelets.sphere import MaskedSphere
from fnlhpc.wavelets.statistics import Statistics

# In standard deviations: how clearly the sky must tell a sign that nothing states, or deny one.
_TELLS, _DENIES = 3.0, 4.0
# TE is a small part of the covariance that the weights assume, so it may be twice as far off.
_TE_TOLERANCE = 2 * TOLERANCE


def wrong_sign(sphere: MaskedSphere, sky_uk: np.ndarray, *, is_stated: bool) -> str | None:
    """Say if an I, Q, U map's U is negated; or, where nothing states its sign, if it may be."""
    evidence = sign_evidence(sphere, sky_uk)
    if evidence < -(_DENIES if is_stated else _TELLS):
        read_as = "stated" if is_stated else "COSMO, having no POLCCONV"
        return (
            "the sign of U is wrong: TE, EE and BB are those of the CMB only with U negated "
            f"({-evidence:.0f}σ). It was read as {read_as}. "
            "Correct the header's POLCCONV, or set `convention` to the other of COSMO and IAU."
        )
    if evidence < _TELLS and not is_stated:
        return (
            "the header has no POLCCONV, and the sky does not tell the sign of U. Set `convention` "
            "to COSMO or IAU; WMAP, Planck and healpy write COSMO."
        )
    return None


def sign_evidence(sphere: MaskedSphere, sky_uk: np.ndarray) -> float:
    """Return how many standard deviations the sky prefers its U as it is to its negation.

    Half of the E mode comes from Q and half from U. With the right sign, U's half correlates with
    Q's by EE / 8 and with the temperature by TE / 2. Negating U reverses both.
    """
    survey, filled = sphere.survey, sphere.fill(sky_uk)
    from_q, from_u = (
        spin_analysis(keep * filled[1:], survey.nside, survey.lmax)[0]
        for keep in np.eye(2, dtype=np.float32)[..., None]
    )
    lmin, lmax = survey.limits[1]
    l, cl, beam = np.arange(lmin, lmax + 1), survey.signal_cl, survey.beam
    expected = beam[1, l] * np.array([beam[0, l] * cl[l, 0, 1] / 2, beam[1, l] * cl[l, 1, 1] / 8])
    others = analysis(sphere.plan, filled[0]), from_q
    found = np.array([cross_spectrum(other, from_u)[l] for other in others])
    powers = (
        np.array([cross_spectrum(each, each)[l] for each in others])
        * cross_spectrum(from_u, from_u)[l]
    )
    weights = expected * survey.f_sky * (2 * l + 1) / np.where(powers > 0, powers, np.inf)
    return float(np.sum(weights * found) / (np.sqrt(np.sum(weights * expected)) or 1))


def check_te(sky: Statistics, skies: Statistics, model: PowerModel) -> dict[str, Any]:
    """Compare the correlation of a map's T and E with the simulations'."""
    (own,), simulated = (each.of(model.group).arrays["te"][:, 0] for each in (sky, skies))
    expected, scatter = simulated.mean(axis=0), simulated.std(axis=0)
    weights = expected / scatter**2 / np.sum((expected / scatter) ** 2)
    amplitude, error = float(own @ weights), float(np.std(simulated @ weights, ddof=1))
    significance = float(as_gaussian(np.array((amplitude - 1) / error), len(simulated)))
    problem = None
    if significance > SIGNIFICANT and abs(amplitude - 1) > _TE_TOLERANCE:
        problem = (
            f"its TE spectrum is {amplitude:.2f} ± {error:.2f} times the simulations'. Check that "
            "I, Q and U are of one sky in one frame, that Q and U are neither swapped nor negated, "
            "and the calibration of the polarisation."
        )
    details = model.details(own, simulated) | {"amplitude": amplitude, "amplitude_error": error}
    return verdict(significance, None, problem, **details)


def check_bb(sky: Statistics, skies: Statistics, model: PowerModel) -> dict[str, Any]:
    """Compare a map's B mode with the simulations'.

    No estimator reads it. But noise, foregrounds and leakage put about as much into E, where the
    sky's own scatter hides them, so an excess is judged as if it lay there.
    """
    (own,), simulated = (each.of(model.group).arrays["bb"][:, 0] for each in (sky, skies))
    expected, ee = simulated.mean(axis=0), model.measured(skies).mean(axis=0)[:-1]
    null = gaussianised(simulated / expected)
    deviation = (gaussianised(own / expected) - null.mean(axis=0)) / null.std(axis=0, ddof=1)
    deviation = as_gaussian(deviation, len(null))
    harm = (deviation > SIGNIFICANT) * np.log1p((own - expected).clip(min=0) / ee) * model.leverage
    sigma_ratio, band, problem = float(np.exp(harm.sum())), harm.argmax(), None
    if sigma_ratio > 1 + TOLERANCE:
        problem = (
            f"its B-mode power at l = {model.edges[band]} to {model.edges[band + 1] - 1} is "
            f"{own[band] / expected[band]:.3g} times the simulations'. Check the noise of Q and U, "
            "that sky.mask_pol covers the foregrounds, and the polarisation angle."
        )
    return verdict(float(deviation.max()), sigma_ratio, problem, **model.details(own, simulated))
