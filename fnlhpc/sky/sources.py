"""Skies of unclustered point sources."""

import numpy as np

from fnlhpc.harmonics.transforms import analysis
from fnlhpc.sky.observation import Observer, observe


def observe_sources(
    observer: Observer, rng: np.random.Generator, *, count: int, bispectrum_uk3: float
) -> np.ndarray:
    """Return a noiseless map of `count` equal sources, whose bispectrum is Σ flux³ / 4π."""
    npix = observer.instrument.npix
    flux_uk_sr = np.cbrt(4 * np.pi * bispectrum_uk3 / count)
    spikes = np.zeros(npix, np.float32)
    np.add.at(spikes, rng.integers(npix, size=count), flux_uk_sr * npix / (4 * np.pi))
    return observe(observer, analysis(observer.plan, spikes), None)
