"""One map's beam and noise."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Channel:
    """One map's beam and noise.

    The noise is white noise plus coloured noise, which both follow one pattern over the sky. Their
    sum may then be smoothed.

    Parameters
    ----------
    name : str
        The key of its random streams. Runs that share one share that channel's simulated noise.
    beam : (fields, 3 nside) ndarray
        b_l, with the pixel window and any transfer function. Zero beyond the end of a measured one.
    noise_variance_uk2 : (fields, npix) float32 ndarray, or (fields, 1) where it is uniform
        The variance of the white noise in each RING pixel. Finite everywhere; zero for none.
    noise_spectrum_uk2 : (fields, 3 nside) ndarray or None
        N_l of the coloured noise, where the white noise has its mean over the kept pixels.
    noise_window : (fields, 3 nside) ndarray or None
        What smoothing multiplies the noise's a_lm by.
    is_resampled : bool
        Whether its map reached the grid by a transform. No noise is then confined to a pixel.
    """

    name: str
    beam: np.ndarray
    noise_variance_uk2: np.ndarray
    noise_spectrum_uk2: np.ndarray | None = None
    noise_window: np.ndarray | None = None
    is_resampled: bool = False

    @property
    def is_white(self) -> bool:
        """Whether its noise is independent from pixel to pixel."""
        return self.noise_spectrum_uk2 is None and self.noise_window is None

    def only(self, fields: slice) -> "Channel":
        """Return the channel of some places on the field axis."""
        arrays = self.noise_spectrum_uk2, self.noise_window
        spectrum, window = (None if each is None else each[fields] for each in arrays)
        variance = self.noise_variance_uk2[fields]
        return Channel(self.name, self.beam[fields], variance, spectrum, window, self.is_resampled)

    def noise_cl(self, mask: np.ndarray) -> np.ndarray:
        """Return the (fields, 3 nside) N_l in µK², averaged over the pixels of an (npix,) mask."""
        white = kept_mean(self.noise_variance_uk2, mask) * 4 * np.pi / mask.size
        coloured = 0 * self.beam if self.noise_spectrum_uk2 is None else self.noise_spectrum_uk2
        return (white + coloured) * (1 if self.noise_window is None else self.noise_window**2)

    def pattern(self, mask: np.ndarray) -> np.ndarray:
        """Return the (fields, npix or 1) noise power in each pixel, over `noise_cl`."""
        return relative(self.noise_variance_uk2, mask)


def kept_mean(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the (..., 1) mean of (..., npix or 1) values over the pixels of an (npix,) mask."""
    kept = values if values.shape[-1] == 1 else values[..., mask]
    return kept.mean(axis=-1, dtype=np.float64, keepdims=True)


def relative(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return (..., npix or 1) values over their `kept_mean`, or ones where that is zero."""
    mean = kept_mean(values, mask).astype(np.float32)
    return np.divide(values, mean, out=np.ones_like(values), where=mean > 0)
