"""The mistakes that change a map's spectrum, and what each does to f_NL.

The estimate's scatter follows the total power, but its response follows the signal's alone. So a
mismatch in the bands must be laid to the signal or the noise before it can be judged.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fnlhpc.diagnostics.power import PowerModel
from fnlhpc.diagnostics.verdict import gaussianised
from fnlhpc.sky.pixel_window import pixel_window

_STEPS = np.sinh(np.linspace(-5, 5, 161)) / 25  # to ±3, and finest around zero
_NO_WINDOW = "the map lacks it, as healpy.synfast's do by default, or `beam` already holds it"


@dataclass(frozen=True)
class Cause:
    """One kind of mistake, at each of the sizes that are tried.

    Attributes
    ----------
    name : "gain", "unit", "beam", "pixel window" or "noise"
    size : (sizes,)
        A factor on the amplitude; the beam's excess σ² in rad²; or the excess pixel windows.
    noise : (sizes,)
        The noise's power over the declared; or, where none is declared, white noise in µK².
    excess : (sizes, bands + 1)
        The map's power over the simulations', `gaussianised`, laid out as `PowerModel.fractions`.
    response, scatter : (sizes,)
        The factors on the estimate's response and on its scatter.
    """

    name: str
    size: np.ndarray
    noise: np.ndarray
    excess: np.ndarray
    response: np.ndarray
    scatter: np.ndarray

    @property
    def has_free_noise(self) -> bool:
        return bool(self.noise[0] != self.noise[-1])

    @property
    def mistakes(self) -> int:
        """One, or two where both the signal and the noise are wrong."""
        return 1 + (self.has_free_noise and self.name != "noise")


@lru_cache(maxsize=2)
def list_causes(model: PowerModel) -> list[Cause]:
    """Return each mistake alone, and each mistake in the signal with one in the noise."""
    l, lmax = np.arange(model.signal.size), model.edges[-1] - 1
    gain, blur = np.exp(2 * _STEPS), np.sinh(1.5 * _STEPS) / lmax**2
    windows = np.array([-1.0 if model.survey.has_pixel_window else 1.0])
    window = pixel_window(model.survey.nside, lmax=l[-1])
    signals = {
        "gain": (gain, gain[:, None] ** 2 * np.ones(l.size)),
        "beam": (blur, np.exp(np.minimum(-np.outer(blur, l * (l + 1)), 100))),
        "pixel window": (windows, window ** (2 * windows[:, None])),
        "noise": (np.ones(1), np.ones((1, l.size))),
    }
    declared, levels = np.ones(1), np.exp(3 * _STEPS)
    if not model.noise.any():
        declared = np.zeros(1)
        levels = np.geomspace(1e-3, 1e3, _STEPS.size) / model.fractions(model.noise_shape)[-2]
    causes = [
        _cause(model, name, size, factor, noise)
        for name, (size, factor) in signals.items()
        for noise in ((levels,) if name == "noise" else (declared, levels))
    ]
    if model.noise.any():
        excess = np.outer(gaussianised(gain**2), np.ones(len(model.edges)))
        causes.append(Cause("unit", gain, np.ones(gain.size), excess, gain**3, gain**3))
    return causes


def _cause(
    model: PowerModel, name: str, size: np.ndarray, factor: np.ndarray, noise: np.ndarray
) -> Cause:
    """Combine every (sizes, multipoles) factor on the signal with every level of noise."""
    declared = model.fractions(model.signal)
    signal = np.repeat(model.fractions(factor * model.signal), noise.size, axis=0)
    size, noise = np.repeat(size, noise.size), np.tile(noise, size.size)
    excess_noise = np.outer(noise - model.noise.any(), model.fractions(model.noise_shape))
    ratio = 1 + signal - declared + excess_noise
    effects = np.maximum([signal / np.maximum(declared, 1e-300), ratio], 1e-30)[..., :-1]
    response, scatter = np.exp(np.log(effects) @ model.leverage)
    return Cause(name, size, noise, gaussianised(ratio), response, scatter)


def describe(cause: Cause, index: int, model: PowerModel) -> tuple[str, str, str]:
    """Return a cause's name in a sentence, what the map shows of it, and what to check."""
    size, noise = cause.size[index], cause.noise[index]
    if model.noise.any():
        noise_finding = f"the map's rms noise looks {np.sqrt(noise):.3g} times the channel's"
    else:
        level = 60 * np.degrees(np.sqrt(noise))
        noise_finding = f"the run has no noise, and the map about {level:.3g} µK·arcmin"
    if cause.name == "noise":
        return "the noise level", noise_finding, "the channel's noise"
    if cause.name == "beam":
        fwhm = 60 * np.degrees(np.sqrt(8 * np.log(2) * abs(size)))
        sense = "wider" if size > 0 else "narrower"
        name, fix = "the beam", "the channel's beam"
        finding = f"the map's looks {sense} by {fwhm:.3g}′ in quadrature"
    elif cause.name == "pixel window":
        name, fix = "the pixel window", "whether the channel needs pixel_window = "
        fix += "true" if size > 0 else "false"
        finding = "the map has one, and the run none" if size > 0 else _NO_WINDOW
    else:
        amount = f"{max(size, 1 / size):.3g} times too {'strong' if size > 1 else 'weak'}"
        if cause.name == "unit" or not model.noise.any():
            name, finding, fix = "the unit", f"all scales are {amount}", "the unit, the calibration"
        else:
            name, finding, fix = "the gain", f"the signal is {amount}", "the calibration, the unit"
        fix += " and the cosmology"
    if cause.has_free_noise:
        name, finding = f"{name}, with the noise level,", f"{finding}, and {noise_finding}"
        fix += "; then the noise"
    return name, finding, fix
