"""Check each scale's variance, and name the likely cause of a mismatch."""

from dataclasses import dataclass

import numpy as np

from fnlhpc.diagnostics.verdict import SIGNIFICANT, TOLERANCE, Verdict

_FIRST_BAND_END = 40  # below this, cosmic variance says little about the set-up
_BAND_RATIO = 1.35
_GROSS_EXCESS = 4.0  # in the first band, where no useful map is mostly noise
_UNEXPLAINED = 0.15  # a cause must leave less than this share of the squared mismatch


@dataclass(frozen=True)
class BandModel:
    """What the run expects of each band: (bands,) arrays, and the (bands + 1,) `edges`.

    Attributes
    ----------
    noise_fraction
        The noise's share of the band's power.
    white_noise_gain
        The fractional rise in its power from white noise of 1 µK².
    fisher_share
        Its share of the information on f_NL.
    """

    edges: np.ndarray
    noise_fraction: np.ndarray
    white_noise_gain: np.ndarray
    fisher_share: np.ndarray


def band_edges(lmin: int, lmax: int) -> np.ndarray:
    """Return the first l of each band, then lmax + 1."""
    first = max(min(_FIRST_BAND_END, lmax // 2), int(_BAND_RATIO * lmin) + 1)
    if first > lmax:
        return np.array([lmin, lmax + 1])
    bands = max(round(np.log((lmax + 1) / first) / np.log(_BAND_RATIO)), 1)
    return np.unique([lmin, *np.geomspace(first, lmax + 1, bands + 1).round().astype(int)])


def check_scales(power: np.ndarray, simulated: np.ndarray, model: BandModel) -> Verdict:
    """Compare a map's (bands,) power with the simulations' (skies, bands)."""
    expected = simulated.mean(axis=0)
    log_ratio, null = (np.log(np.maximum(p / expected, 1e-30)) for p in (power, simulated))
    z = (log_ratio - null.mean(axis=0)) / null.std(axis=0)
    # The variance of the estimate goes as the power on each of a triangle's three sides.
    leverage = 1.5 * model.fisher_share
    overall = leverage @ log_ratio
    overall_z = (overall - null.mean(axis=0) @ leverage) / (null @ leverage).std()
    # Bands that are off in opposite senses distort the response, however the total comes out.
    certain = np.where(np.abs(z) > SIGNIFICANT, np.abs(log_ratio), 0) @ leverage
    misleads = abs(np.expm1(overall)) > TOLERANCE and abs(overall_z) > SIGNIFICANT
    problem = None
    if misleads or np.expm1(certain) > TOLERANCE:
        worst = np.abs(z * leverage).argmax()
        problem = (
            f"its power at l = {model.edges[worst]} to {model.edges[worst + 1] - 1} is "
            f"{power[worst] / expected[worst]:.3g} times the simulations'. "
            f"{_likely_cause(log_ratio, null.std(axis=0), model)}"
        )
    details = {
        "first_l": model.edges[:-1].tolist(),
        "last_l": (model.edges[1:] - 1).tolist(),
        "ratio": (power / expected).tolist(),
        "scatter": (simulated.std(axis=0) / expected).tolist(),
    }
    return Verdict(float(max(abs(overall_z), *np.abs(z))), float(np.exp(overall)), problem, details)


def signal_mismatch(
    theirs: np.ndarray, ours: np.ndarray, model: BandModel, *, noise_is_known: bool
) -> str | None:
    """Say how users' (skies, bands) simulations differ from ours, if enough to mislead.

    Unless the noise is known, any power above the signal's may be noise, short of a gross excess.
    """
    log_ratio = np.log(np.maximum(theirs.mean(axis=0) / ours.mean(axis=0), 1e-30))
    error = ours.std(axis=0) / ours.mean(axis=0) * np.sqrt(1 / len(ours) + 1 / len(theirs))
    unexplained = log_ratio
    if not noise_is_known and log_ratio[0] < np.log(_GROSS_EXCESS):
        unexplained = np.minimum(log_ratio - np.log1p(-model.noise_fraction.clip(max=0.999)), 0)
    certain = np.where(np.abs(unexplained) > SIGNIFICANT * error, np.abs(unexplained), 0)
    if np.expm1(1.5 * model.fisher_share @ certain) <= TOLERANCE:
        return None
    band = certain.argmax()
    return (
        f"their power at l = {model.edges[band]} to {model.edges[band + 1] - 1} is "
        f"{np.exp(log_ratio[band]):.3g} times ours. {_likely_cause(log_ratio, error, model)}"
    )


def _likely_cause(log_ratio: np.ndarray, scatter: np.ndarray, model: BandModel) -> str:
    """Fit a wrong unit, beam and noise level in turn, and name the one that explains the bands."""
    noise = model.noise_fraction
    l = np.sqrt((model.edges[:-1] ** 2.0 + model.edges[1:] ** 2.0) / 2)
    weight = 1 / (scatter**2 + 0.02**2 + (0.1 * log_ratio) ** 2)
    steps = np.linspace(-3, 3, 1201)[:, None]
    gain = log_ratio @ weight / weight.sum()
    blur = np.sinh(1.5 * steps) / l[-1] ** 2
    louder = np.exp(3 * steps)
    white = np.exp(5 * steps) / model.white_noise_gain[-1]
    candidates = {
        "unit": np.full((1, l.size), gain),
        "beam": np.log(np.maximum(noise + (1 - noise) * np.exp(-blur * l**2), 1e-30)),
        "noise": np.log1p(noise * (louder - 1) if noise.any() else white * model.white_noise_gain),
    }
    misfits = {name: (curves - log_ratio) ** 2 @ weight for name, curves in candidates.items()}
    cause = min(misfits, key=lambda name: misfits[name].min())
    best = misfits[cause].argmin()
    if misfits[cause][best] > _UNEXPLAINED * (log_ratio**2 @ weight) + 2 * l.size:
        return (
            "No single unit, beam or noise level explains the pattern. Check that the map's frame "
            "is the mask's, that the mask covers the foregrounds, and that the map was not made at "
            "a finer nside with a beam too narrow for this one."
        )
    if cause == "unit":
        return (
            f"All scales are {np.exp(gain / 2):.3g} times too strong, so the unit is the likely "
            "cause. Check the unit, and then the cosmology."
        )
    if cause == "beam":
        fwhm = 60 * np.degrees(np.sqrt(8 * np.log(2) * abs(blur[best, 0])))
        sense = "wider" if blur[best] > 0 else "narrower"
        return (
            f"The beam is the likely cause: the map's looks {sense} by {fwhm:.3g}′ in quadrature. "
            "Check the channel's beam and pixel_window."
        )
    if noise.any():
        return (
            f"The noise level is the likely cause: the map's rms noise looks "
            f"{np.sqrt(louder[best, 0]):.3g} times the channel's. Correct the channel's noise."
        )
    return (
        f"The noise level is the likely cause: the run has none, and the map about "
        f"{60 * np.degrees(np.sqrt(white[best, 0])):.3g} µK·arcmin. Give the channel its noise."
    )
