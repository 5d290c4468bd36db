"""The noise model of users' own noise maps."""

from collections.abc import Iterable

import numpy as np
from ducc0.healpix import Healpix_Base

from fnlhpc.harmonics.alm import cross_spectrum
from fnlhpc.harmonics.plan import healpix_plan
from fnlhpc.harmonics.transforms import analysis
from fnlhpc.sky.instrument import Instrument
from fnlhpc.sky.noise import NoiseModel, noise_pattern
from fnlhpc.wavelets import healpix

_PATTERN_NSIDE = 64


def measure_noise(instrument: Instrument, maps: Iterable[np.ndarray], lmax: int) -> NoiseModel:
    """Return the mean spectrum of noise maps that are zero under the mask, and where it is loud.

    The pattern is that of the finest scale, taken to modulate every scale alike.
    """
    nside, coarse = instrument.nside, min(_PATTERN_NSIDE, instrument.nside // 4)
    plan, pyramid = (
        healpix_plan(nside, lmax),
        healpix.plan_pyramid(instrument.mask, nside, levels=1),
    )
    spectra, variances = [], []
    for noise in maps:
        alm = analysis(plan, noise)
        spectra.append(cross_spectrum(alm, alm) / instrument.f_sky)
        variances.append(healpix.fine_variance(pyramid, noise, nside_out=coarse))
    nested = Healpix_Base(nside, "RING").ring2nest(np.arange(instrument.npix))
    variance = np.array(variances, np.float32).mean(axis=0)[nested // (nside // coarse) ** 2]
    spectrum = np.mean(spectra, axis=0)
    return NoiseModel(spectrum, spectrum, noise_pattern(variance, instrument.mask))
