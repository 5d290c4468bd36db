"""Check the power at each scale, judging the signal's and the noise's apart.

Powers are laid out as `PowerModel.fractions`: the bands, then the finest detail's variance.
"""

from typing import Any

import numpy as np

from fnlhpc.diagnostics.fitting import Fit, Mismatch, advise, fit_causes, likely_cause
from fnlhpc.diagnostics.power import PowerModel
from fnlhpc.diagnostics.verdict import CLEARLY_WORSE, SIGNIFICANT, TOLERANCE, gaussianised, verdict

# A mismatch is real if some cause lowers χ² by this much with one mistake or two. Each is 4σ.
_REAL = {1: 16.0, 2: 19.3}
_AS_GOOD = 4.0  # in χ²
_GROSS_EXCESS = 4.0  # in the first band, where no useful map is mostly noise
# A sky's f_NL changes its power. Ten times the bound changes ln σ by up to this much of the bound.
_FROM_FNL = 2e-3


def check_scales(power: np.ndarray, simulated: np.ndarray, model: PowerModel) -> dict[str, Any]:
    """Compare a map's (bands + 1,) power with the simulations' (skies, bands + 1)."""
    expected, skies = simulated.mean(axis=0), len(simulated)
    ratio, null = power / expected, gaussianised(simulated / expected)
    # A covariance that is measured on so few skies would make χ² too large by this factor.
    covariance = np.cov(null.T) * (skies + 1) / (skies - len(power) - 2)
    mismatch = Mismatch(gaussianised(ratio) - null.mean(axis=0), covariance)
    significance, sigma_ratio, is_off = _total_power(ratio, mismatch, model)
    fit = _misleading_cause(mismatch, model)
    problem = None
    if is_off or fit:
        problem = f"its {_worst_band(ratio, mismatch, model)} times the simulations'. "
        problem += likely_cause(mismatch, model)
    elif fit := _missing_pixel_window(mismatch, model):
        problem = f"its finest detail has {ratio[-1]:.3g} times their variance. "
        problem += advise(fit, [], model)
    details = model.details(power[:-1], simulated[:, :-1])
    details["response_ratio"] = fit.response if fit else None
    return verdict(significance, sigma_ratio, problem, **details)


def gross_mismatch(
    power: np.ndarray, few: np.ndarray, model: PowerModel, bound: float
) -> str | None:
    """Say how a map differs from a few (skies, bands + 1), if by more than any f_NL could explain.

    The skies give the mean, which the mask distorts. The scatter comes from counting modes.
    """
    ratio, f_sky = power / few.mean(axis=0), model.survey.f_sky
    modes = f_sky * np.diff(model.edges.astype(float) ** 2)
    # Doubled, since the mask couples the modes; the finest detail is given no weight.
    variance = np.append(2 * 2 / modes * (1 + 1 / len(few)), 1e6)
    variance = np.maximum(variance, (few / few.mean(axis=0)).var(axis=0, ddof=1))
    mismatch = Mismatch(gaussianised(ratio), np.diag(variance))
    # On a patch σ exceeds the bound, and modes wider than the patch change all its power.
    from_fnl = _FROM_FNL * bound / f_sky**0.25
    if _certain_harm(ratio, mismatch, model) < 2 * TOLERANCE + from_fnl:
        return None
    cause = likely_cause(mismatch, model)
    return f"its {_worst_band(ratio, mismatch, model)} times that expected. {cause}"


def signal_mismatch(
    theirs: np.ndarray, ours: np.ndarray, model: PowerModel, *, noise_is_known: bool
) -> str | None:
    """Say how users' (skies, bands + 1) simulations differ from ours, if enough to mislead.

    Unless the noise is known, power above the signal's may be noise: it counts only if it is
    gross, or if it has just the shape that a mistake in the signal gives.
    """
    ratio = theirs.mean(axis=0) / ours.mean(axis=0)
    covariance = np.cov((ours / ours.mean(axis=0)).T) * (1 / len(ours) + 1 / len(theirs))
    mismatch = Mismatch(gaussianised(ratio), np.diag(np.diag(covariance)))
    unexplained, fit = ratio, _misleading_cause(mismatch, model, judge_scatter=False)
    if not noise_is_known and ratio[0] < _GROSS_EXCESS:
        signal_share = 1 - model.fractions(model.noise).clip(max=0.999)
        unexplained = np.minimum(ratio / signal_share, 1)
        fit = fit if _is_signal_alone(mismatch, model) else None
    doubted = Mismatch(gaussianised(unexplained), mismatch.covariance)
    if not fit and np.expm1(_certain_harm(unexplained, doubted, model)) <= TOLERANCE:
        return None
    cause = likely_cause(mismatch, model)
    return f"their {_worst_band(ratio, mismatch, model)} times ours. {cause}"


def _log(ratio: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(ratio[:-1], 1e-30))


def _certain_harm(ratio: np.ndarray, mismatch: Mismatch, model: PowerModel) -> float:
    """Return the change in ln σ from the bands that are surely off, each counted by its size.

    Bands that are off in opposite senses distort the response, however the total comes out.
    """
    return float((mismatch.deviations > SIGNIFICANT) * np.abs(_log(ratio)) @ model.leverage)


def _total_power(
    ratio: np.ndarray, mismatch: Mismatch, model: PowerModel
) -> tuple[float, float, bool]:
    """Return the significance, the factor on σ and whether they refuse, whatever the cause."""
    weights = model.leverage
    sigma_ratio = float(np.exp(weights @ _log(ratio)))
    overall = abs(weights @ mismatch.excess[:-1])
    overall /= np.sqrt(weights @ mismatch.covariance[:-1, :-1] @ weights)
    is_off = abs(sigma_ratio - 1) > TOLERANCE and overall > SIGNIFICANT
    is_off |= np.expm1(_certain_harm(ratio, mismatch, model)) > TOLERANCE
    return float(max(overall, *mismatch.deviations)), sigma_ratio, bool(is_off)


def _misleading_cause(
    mismatch: Mismatch, model: PowerModel, *, judge_scatter: bool = True
) -> Fit | None:
    """Return a cause that explains a real mismatch as well as any does, and that would mislead."""
    as_declared = mismatch.chi2()[0]
    if as_declared < _REAL[1]:
        return None
    fits = fit_causes(mismatch, model)
    if not any(as_declared - fit.chi2 > _REAL[fit.cause.mistakes] for fit in fits):
        return None
    fits = fit_causes(mismatch.loosened(), model)
    for fit in fits:
        harm = fit.harm if judge_scatter else abs(fit.response - 1)
        if fit.cost < fits[0].cost + _AS_GOOD and harm > TOLERANCE:
            return fit
    return None


def _is_signal_alone(mismatch: Mismatch, model: PowerModel) -> bool:
    """Tell whether a mistake in the signal fits closely, and far better than any noise."""
    fits = fit_causes(mismatch.loosened(), model)
    noise = next(fit for fit in fits if fit.cause.name == "noise")
    best = fits[0]
    is_close = best.chi2 < 3 * mismatch.excess.size
    return is_close and not best.cause.has_free_noise and best.cost + CLEARLY_WORSE < noise.cost


def _missing_pixel_window(mismatch: Mismatch, model: PowerModel) -> Fit | None:
    """Find a map with no pixel window whose noise has been overstated to make up for it.

    Up to lmax the two can look the same. Beyond, they differ, but so does a map that is merely cut
    there, so this cause must beat every usual cut.
    """
    mismatch = mismatch.loosened()
    if mismatch.chi2()[1] < SIGNIFICANT**2:
        return None
    fits = fit_causes(mismatch, model, trust_beyond=True)
    fit = next(f for f in fits if f.cause.name == "pixel window" and f.cause.has_free_noise)
    noise = next(f for f in fits if f.cause.name == "noise")
    l, total = np.arange(model.signal.size), model.signal + model.noise
    ends = (model.edges[-1], 2 * model.survey.nside + 1, 3 * model.survey.nside)
    cuts = [(l >= end) * part for end in ends for part in (model.signal, total)]
    harmless = np.add(*mismatch.chi2(gaussianised(1 - model.fractions(np.array(cuts)))))
    rival = min(noise.chi2 + noise.beyond, *harmless)
    is_clear = fit.chi2 + fit.beyond + CLEARLY_WORSE < rival
    fits_the_bands = fit.chi2 < mismatch.chi2()[0] + _AS_GOOD
    return fit if is_clear and fits_the_bands and fit.response > 1 + TOLERANCE else None


def _worst_band(ratio: np.ndarray, mismatch: Mismatch, model: PowerModel) -> str:
    band, edges = np.argmax(mismatch.deviations * model.leverage**0.25), model.edges
    return f"power at l = {edges[band]} to {edges[band + 1] - 1} is {ratio[band]:.3g}"
