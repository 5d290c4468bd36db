"""What the weights and the linear term assume of the noise."""

from dataclasses import dataclass

import numpy as np

from fnlhpc.sky.instrument import Instrument, kept_mean, mean_noise_spectrum, white_noise_variance


@dataclass(frozen=True)
class NoiseModel:
    """Noise whose spectrum at pixel p is spectrum + uneven_spectrum × pattern(p).

    Attributes
    ----------
    spectrum, uneven_spectrum : (lmax + 1,) in µK²
    pattern : (npix,) float32 with zero mean over the kept pixels, or (1,) where the noise is even
    """

    spectrum: np.ndarray
    uneven_spectrum: np.ndarray
    pattern: np.ndarray


def declared_noise(instrument: Instrument, lmax: int) -> NoiseModel:
    """Return the model of the noise that the channels declare."""
    variance = white_noise_variance(instrument)
    white = kept_mean(variance, instrument.mask) * 4 * np.pi / instrument.npix
    spectrum = mean_noise_spectrum(instrument)[: lmax + 1]
    return NoiseModel(spectrum, np.full(lmax + 1, white), noise_pattern(variance, instrument.mask))


def noise_pattern(variance: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return v(p)/v̄ − 1 on the kept pixels and zero elsewhere, for an (npix,) or (1,) variance."""
    mean = kept_mean(variance, mask)
    if variance.size == 1 or mean == 0:
        return np.zeros(1, np.float32)
    return np.where(mask, variance / np.float32(mean) - 1, 0).astype(np.float32, copy=False)
