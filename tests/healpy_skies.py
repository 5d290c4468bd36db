"""Gaussian skies made by CAMB and healpy alone, which share no code with our simulator."""

from functools import cache

import camb
import healpy as hp
import numpy as np

from tests import runs

_LMAX = 400


def survey(nside, fwhm_arcmin, noise_uk_arcmin, **tables):
    """Return a configuration that describes these skies."""
    config = {
        "cosmology": {"preset": "wmap7", "lensed": False},
        "sky": {"nside": nside, "mask": {"f_sky": 0.75}},
        "channel": [{"beam_fwhm_arcmin": fwhm_arcmin, "noise_uk_arcmin": noise_uk_arcmin}],
        "simulations": {"gaussian": 300, "pairs": 60},
        "analysis": {"wavelets": ["matched"], "lensing_isw": False},
    }
    return runs.changed(config, **tables)


@cache
def spectrum(lmax=_LMAX):
    parameters = camb.set_params(
        H0=71.0, ombh2=0.02258, omch2=0.1109, tau=0.088, mnu=0, TCMB=2.725,
        ns=0.963, As=2.43e-9, pivot_scalar=0.002, lmax=lmax, DoLensing=False,
    )  # fmt: skip
    results = camb.get_results(parameters)
    return results.get_unlensed_scalar_cls(lmax, CMB_unit="muK", raw_cl=True)[:, 0]


def pixel_window(nside, lmax):
    """A Gaussian that follows HEALPix's tables to 1% or better; healpy would download those."""
    return hp.gauss_beam(0.71 * hp.nside2resol(nside), lmax)


def gaussian_alm(rng, cl):
    lmax = len(cl) - 1
    real, imaginary = rng.normal(size=(2, hp.Alm.getsize(lmax))) / np.sqrt(2)
    real[: lmax + 1] *= np.sqrt(2)
    imaginary[: lmax + 1] = 0
    return hp.almxfl(real + 1j * imaginary, np.sqrt(cl))


class Sky:
    """One realisation, which can be seen through any beam."""

    def __init__(self, config, seed):
        self.nside, self._channel = config["sky"]["nside"], config["channel"][0]
        self._lmax, rng = 3 * self.nside - 1, np.random.default_rng([self.nside, seed])
        self._alm = gaussian_alm(rng, spectrum(max(_LMAX, self._lmax))[: self._lmax + 1])
        self._white = rng.normal(size=12 * self.nside**2) / hp.nside2resol(self.nside, arcmin=True)

    def signal(self, fwhm_arcmin=None, *, window=True, lmax=None):
        return hp.alm2map(self.alm(fwhm_arcmin, window=window, lmax=lmax), self.nside)

    def alm(self, fwhm_arcmin=None, *, window=True, lmax=None):
        fwhm = np.radians((fwhm_arcmin or self._channel["beam_fwhm_arcmin"]) / 60)
        beam = hp.gauss_beam(fwhm, self._lmax)
        beam *= pixel_window(self.nside, self._lmax) if window else 1
        beam[(lmax or self._lmax) + 1 :] = 0
        return hp.almxfl(self._alm, beam)

    def noise(self, uk_arcmin=None):
        return self._white * (uk_arcmin or self._channel["noise_uk_arcmin"])

    def observed(self):
        return self.signal() + self.noise()


class PolarisedSkies:
    """I, Q, U skies of a `planck2018` run with one channel, a Gaussian beam and no pixel window.

    Only the noise's variance in each pixel is taken from the run.
    """

    def __init__(self, run):
        survey, (table,) = run.setup.survey, run.config.channel
        self._nside, self._lmax = survey.nside, 3 * survey.nside - 1
        self._sigma = np.sqrt(survey.channels[0].noise_variance_uk2[[0, 1, 1]])
        self._beam = hp.gauss_beam(np.radians(table.beam_fwhm_arcmin / 60), self._lmax)
        tt, ee, bb, te = planck_spectra(self._lmax).T
        covariance = np.array([[tt, te, 0 * tt], [te, ee, 0 * tt], [0 * tt, 0 * tt, bb]]).T
        self._roots = np.pad(np.linalg.cholesky(covariance[2:]), [(2, 0), (0, 0), (0, 0)])

    def sky(self, seed):
        rng, (l, m) = np.random.default_rng([self._nside, seed]), hp.Alm.getlm(self._lmax)
        real, imaginary = rng.normal(size=(2, 3, l.size))
        unit = np.where(m == 0, real, (real + 1j * imaginary) / np.sqrt(2))
        alm = np.einsum("xab,bx->ax", self._roots[l], unit, order="C") * self._beam[l]
        signal = hp.alm2map(alm, self._nside, pol=True)
        return (signal + self._sigma * rng.normal(size=signal.shape)).astype(np.float32)


@cache
def planck_spectra(lmax):
    """Return the lensed TT, EE, BB and TE."""
    parameters = camb.set_params(
        H0=67.36, ombh2=0.02237, omch2=0.12, tau=0.0544, mnu=0.06, As=2.1e-9, ns=0.9649,
        lmax=max(lmax, 1500), lens_potential_accuracy=1,
    )  # fmt: skip
    return camb.get_results(parameters).get_lensed_scalar_cls(lmax, CMB_unit="muK", raw_cl=True)


def cosine_from(nside, longitude_deg, latitude_deg):
    """Return each RING pixel's cosine of its angle from a place."""
    pixels = np.array(hp.pix2vec(nside, np.arange(12 * nside**2)))
    return hp.ang2vec(longitude_deg, latitude_deg, lonlat=True) @ pixels
