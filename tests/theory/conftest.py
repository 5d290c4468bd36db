"""Theories shared by the tests, and brute-force sums over triangles to judge the integrals by."""

from dataclasses import dataclass

import healpy as hp
import numpy as np
import pytest
from ducc0.misc import wigner3j_int

from fnlhpc.files.cache import cached_theory
from fnlhpc.theory.bispectrum import evaluate
from fnlhpc.theory.cosmology import PRESETS


@pytest.fixture(scope="session")
def wmap7():
    return cached_theory(PRESETS["wmap7"], lmax=1024, lmax_spectra=1535)


@pytest.fixture(scope="session")
def planck():
    return cached_theory(PRESETS["planck2018"], lmax=2000, lmax_spectra=6143)


@pytest.fixture(scope="session")
def small():
    return cached_theory(PRESETS["wmap7"], lmax=32, lmax_spectra=47)


@pytest.fixture(scope="session")
def observe():
    """Return a function that gives the `beam` and `observed_cl` of a Gaussian beam and noise."""

    def observation(cl, lmax, *, fwhm_arcmin=0.0, noise_uk_arcmin=0.0, pixel_window=1.0):
        beam = hp.gauss_beam(np.radians(fwhm_arcmin / 60), lmax) * pixel_window
        noise = np.radians(noise_uk_arcmin / 60) ** 2
        return {"beam": beam, "observed_cl": cl[: lmax + 1] * beam**2 + noise}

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


@dataclass(frozen=True)
class Triangles:
    """Every ordered (l1, l2, l3) up to 32, with h² = Π (2l + 1)/(4π) × (l1 l2 l3; 0 0 0)²."""

    sides: np.ndarray
    h2: np.ndarray

    def values(self, b):
        return evaluate(b, *self.sides)

    def fisher_terms(self, first, second, *, beam, observed_cl, lmin):
        weight = (beam**2 / observed_cl)[self.sides].prod(axis=0) * (self.sides.min(axis=0) >= lmin)
        return self.h2 * first * second * weight / 6


@pytest.fixture(scope="session")
def triangles():
    squares = np.zeros((65, 33, 33))
    for l2, l3 in np.ndindex(33, 33):
        lowest, symbols = wigner3j_int(l2, l3, 0, 0)
        squares[lowest : lowest + symbols.size, l2, l3] = symbols**2
    sides = np.indices((33, 33, 33)).reshape(3, -1)
    return Triangles(sides, squares[:33].ravel() * (2 * sides + 1).prod(axis=0) / (4 * np.pi))
