"""The signal's and the noise's shares in each power that the checks follow."""

from dataclasses import dataclass

import numpy as np

from fnlhpc.wavelets.analyser import band_means
from fnlhpc.wavelets.roughness import roughness_windows

_FIRST_BAND_END = 40  # below this, cosmic variance says little about the set-up
_BAND_RATIO = 1.35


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


@dataclass(frozen=True, eq=False)
class PowerModel:
    """The map's expected power.

    Attributes
    ----------
    signal, noise : (`grid_multipoles(nside)`,)
        C_l b_l² and N_l in µK².
    has_pixel_window
        Whether b_l holds the pixel window.
    """

    nside: int
    bands: BandModel
    signal: np.ndarray
    noise: np.ndarray
    has_pixel_window: bool

    @property
    def noise_shape(self) -> np.ndarray:
        """The spectrum that an error in the noise is taken to have: its own, or else white."""
        return self.noise if self.noise.any() else np.ones(self.noise.size)

    def fractions(self, spectra: np.ndarray) -> np.ndarray:
        """Return the (..., bands + 1) power of (..., multipoles) spectra, over that expected.

        The bands come first, and then the finest detail, which also sees beyond lmax.
        """
        bands, size = self.bands, self.signal.size
        means = band_means(spectra, bands.edges) / band_means(np.ones(size), bands.edges)
        finest = self.roughness(spectra, 1) / self.roughness(self.signal + self.noise, 1)
        return np.concatenate([means * bands.white_noise_gain, finest], axis=-1)

    def roughness(self, spectra: np.ndarray, measures: int) -> np.ndarray:
        """Return the (..., measures) `roughness` in µK² of maps with these spectra."""
        l = np.arange(self.signal.size)
        windows = roughness_windows(self.nside, l, measures=measures)
        return spectra @ ((2 * l + 1) / (4 * np.pi) * windows).T


def grid_multipoles(nside: int) -> int:
    """Return how many multipoles have as many modes as the map has pixels, for white noise."""
    return round(np.sqrt(12) * nside)


def band_edges(lmin: int, lmax: int) -> np.ndarray:
    """Return the first l of each band, then lmax + 1."""
    first = max(min(_FIRST_BAND_END, lmax // 2), int(_BAND_RATIO * lmin) + 1)
    if first > lmax:
        return np.array([lmin, lmax + 1])
    bands = max(round(np.log((lmax + 1) / first) / np.log(_BAND_RATIO)), 1)
    return np.unique([lmin, *np.geomspace(first, lmax + 1, bands + 1).round().astype(int)])
