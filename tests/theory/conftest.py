"""Theories shared by the tests, and the beams and noise that they are seen through."""

from dataclasses import dataclass

import healpy as hp
import numpy as np
import pytest

from fnlhpc.files.cache import cached_theory
from fnlhpc.theory.cosmology import PRESETS
from fnlhpc.theory.cubic import least_squares, statistic_covariance, statistic_means
from fnlhpc.theory.fisher import fisher_matrix
from fnlhpc.theory.whitening import whitening
from tests.oracles.fisher import fisher_product


@pytest.fixture(scope="session")
def wmap7():
    return cached_theory(PRESETS["wmap7"], lmax=1024, lmax_spectra=1535)


@pytest.fixture(scope="session")
def planck():
    return cached_theory(PRESETS["planck2018"], lmax=2000, lmax_spectra=6143)


@pytest.fixture(scope="session")
def small():
    return cached_theory(PRESETS["wmap7"], lmax=32, lmax_spectra=47)


@dataclass(frozen=True)
class Observation:
    """A (fields, lmax + 1) beam, and the (lmax + 1, fields, fields) power of the map."""

    beam: np.ndarray
    spectra: np.ndarray

    def whitened(self, shape, lmin=2):
        return shape.seen_through(whitening(self.spectra, lmin=lmin) * self.beam.T[:, None])

    def product(self, first, second, lmin=2):
        return fisher_product(self.whitened(first, lmin), self.whitened(second, lmin))

    def bound(self, shape):
        return fisher_matrix([self.whitened(shape)]).item() ** -0.5

    def sigma(self, shape, windows):
        """The error on the shape's amplitude from the third moments of a bank."""
        (mean,) = statistic_means([shape], windows * self.beam)
        return least_squares(mean, statistic_covariance(windows, self.spectra))[1]


@pytest.fixture(scope="session")
def observe():
    """Return a function that gives the observation with a Gaussian beam and white noise."""

    def observation(cl, lmax, *, fwhm_arcmin=0.0, noise_uk_arcmin=0.0, pixel_window=1.0):
        beam = hp.gauss_beam(np.radians(fwhm_arcmin / 60), lmax) * pixel_window
        noise = np.radians(noise_uk_arcmin / 60) ** 2
        return Observation(beam[None], cl[: lmax + 1] * beam[:, None, None] ** 2 + noise)

    return observation


@pytest.fixture(scope="session")
def stand_in(wmap7, observe, shared_data):
    """The beam and noise of the WMAP7 stand-in."""
    window = hp.read_cl(shared_data / "pixel_windows" / "pixel_window_n0512.fits")[0][:1025]
    return observe(
        wmap7.cl_unlensed, 1024, fwhm_arcmin=20, noise_uk_arcmin=300, pixel_window=window
    )


@pytest.fixture(scope="session")
def noiseless(wmap7, observe):
    return observe(wmap7.cl_unlensed, 1024)


@pytest.fixture(scope="session")
def blurred(small, observe):
    """A beam and noise that both matter below l = 32."""
    return observe(small.cl_lensed, 32, fwhm_arcmin=400, noise_uk_arcmin=3000)


@pytest.fixture(scope="session")
def two_fields():
    """Two fields with different beams, whose correlation changes with l and reaches ±0.8."""
    l = np.arange(33)
    first, second = 1 / (l + 1.0), 0.1 + 0.01 * l
    cross = 0.8 * np.cos(l / 3) * np.sqrt(first * second)
    beam = np.exp(-np.outer([1e-3, 3e-3], l**2))
    return Observation(beam, np.array([[first, cross], [cross, second]]).T)
