"""What observes the sky: channels with their beams and noise, a mask, and how they are co-added."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Channel:
    """One map's beam and noise.

    Attributes
    ----------
    beam : (3 nside,) float64
        b_l, the pixel window included. Zero beyond the end of a measured beam.
    noise_variance_uk2 : (npix,) float32 in RING order, or (1,) where it is uniform
        Variance of the white noise in a pixel. Finite everywhere; zero for none.
    noise_spectrum_uk2 : (3 nside,) float64 or None
        N_l of isotropic, coloured noise as seen in the map, on top of the white noise.
    """

    beam: np.ndarray
    noise_variance_uk2: np.ndarray
    noise_spectrum_uk2: np.ndarray | None = None


@dataclass(frozen=True)
class Instrument:
    """The channels, and the (npix,) boolean RING mask that is true where a pixel is kept."""

    nside: int
    mask: np.ndarray
    channels: tuple[Channel, ...]

    @property
    def npix(self) -> int:
        return 12 * self.nside**2

    @property
    def f_sky(self) -> float:
        return np.count_nonzero(self.mask) / self.npix


def coadd_weights(instrument: Instrument) -> list[np.ndarray]:
    """Return each channel's float32 inverse-variance weight, (npix,) or (1,). They sum to one.

    Where some channels have no noise, those share the weight equally.
    """
    variances = np.array(np.broadcast_arrays(*map(_pixel_variance, instrument.channels)))
    if len(variances) == 1:
        return [np.ones(1, np.float32)]
    quietest = variances.min(axis=0)
    weights = np.divide(quietest, variances, out=np.ones_like(variances), where=variances > 0)
    return list((weights / weights.sum(axis=0)).astype(np.float32))


def coadd(instrument: Instrument, maps_uk: Sequence[np.ndarray]) -> np.ndarray:
    """Return the (npix,) float32 noise-weighted mean of one map a channel."""
    weights = coadd_weights(instrument)
    return np.asarray(sum(w * sky for w, sky in zip(weights, maps_uk, strict=True)), np.float32)


def white_noise_variance(instrument: Instrument) -> np.ndarray:
    """Return the co-added map's white-noise variance in µK², (npix,) or (1,) float32."""
    weighted = zip(coadd_weights(instrument), instrument.channels, strict=True)
    return np.asarray(sum(w**2 * channel.noise_variance_uk2 for w, channel in weighted), np.float32)


def mean_beam(instrument: Instrument) -> np.ndarray:
    """Return the co-added map's (3 nside,) b_l, averaged over the kept pixels."""
    weighted = zip(coadd_weights(instrument), instrument.channels, strict=True)
    return np.sum([kept_mean(w, instrument.mask) * ch.beam for w, ch in weighted], axis=0)


def mean_noise_spectrum(instrument: Instrument) -> np.ndarray:
    """Return the co-added map's (3 nside,) N_l in µK², averaged over the kept pixels."""
    white = kept_mean(white_noise_variance(instrument), instrument.mask)
    spectrum = np.full(3 * instrument.nside, white * 4 * np.pi / instrument.npix)
    for weight, channel in zip(coadd_weights(instrument), instrument.channels, strict=True):
        if channel.noise_spectrum_uk2 is not None:
            spectrum += kept_mean(weight**2, instrument.mask) * channel.noise_spectrum_uk2
    return spectrum


def kept_mean(values: np.ndarray, mask: np.ndarray) -> float:
    """Return the mean of an (npix,) or (1,) array over the kept pixels."""
    return float((values if values.size == 1 else values[mask]).mean(dtype=np.float64))


def _pixel_variance(channel: Channel) -> np.ndarray:
    if channel.noise_spectrum_uk2 is None:
        return channel.noise_variance_uk2
    modes = 2 * np.arange(channel.noise_spectrum_uk2.size) + 1
    return channel.noise_variance_uk2 + modes @ channel.noise_spectrum_uk2 / (4 * np.pi)
