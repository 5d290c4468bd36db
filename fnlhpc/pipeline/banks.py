"""The filter banks of a run, and what theory expects of their statistics."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from fnlhpc.config.schema import SMHW_SCALES_ARCMIN, AnalysisTable
from fnlhpc.errors import InputError
from fnlhpc.estimators.data import TheoryPrior
from fnlhpc.sky.noise import NoiseModel
from fnlhpc.theory import bispectrum
from fnlhpc.theory.cubic import (
    least_squares_sigma,
    statistic_covariance,
    statistic_mean,
    whitening_matrix,
)
from fnlhpc.theory.fisher import fisher_sigma
from fnlhpc.theory.matched import matched_windows
from fnlhpc.theory.model import Theory
from fnlhpc.wavelets import healpix, isotropic
from fnlhpc.wavelets.moments import Layout
from fnlhpc.wavelets.smhw import smhw_windows

# Best first. The headline is the network on the first of these that the run has.
PREFERENCE = ("matched", "smhw", "hw")

# Far down a beam, with no noise, a map's a_lm are mostly power leaked by the mask or the grid.
# So the weights take the power to be at least this share of C_l.
_LEAKED_BY_MASK, _LEAKED_BY_GRID = 1e-2, 1e-5


@dataclass(frozen=True)
class Survey:
    """The sky as the co-added map sees it. Arrays are (lmax + 1,), and `cl` has no beam."""

    lmin: int
    f_sky: float
    cl: np.ndarray
    beam: np.ndarray
    noise: NoiseModel

    @property
    def observed_cl(self) -> np.ndarray:
        return self.cl * self.beam**2 + self.noise.spectrum

    @property
    def weighting_cl(self) -> np.ndarray:
        leaked = _LEAKED_BY_MASK if self.f_sky < 1 else _LEAKED_BY_GRID
        return np.maximum(self.observed_cl, leaked * self.cl)


@dataclass(frozen=True)
class Bank:
    """One wavelet's statistics. All but the layout is None for the HEALPix wavelet.

    Attributes
    ----------
    point_sources, lensing_isw : (statistics,)
        The unnormalised third moments from a point-source bispectrum of 1 µK³, and from lensing.
    """

    layout: Layout
    prior: TheoryPrior | None = None
    point_sources: np.ndarray | None = None
    lensing_isw: np.ndarray | None = None

    @property
    def expected_sigma(self) -> float | None:
        prior = self.prior
        return None if prior is None else least_squares_sigma(prior.mean, prior.covariance)

    @property
    def weights(self) -> np.ndarray | None:
        """Theory's (statistics,) weights, which take the third moments to f_NL."""
        if self.prior is None:
            return None
        whitening = whitening_matrix(self.prior.covariance)
        weights = whitening.T @ (whitening @ self.prior.mean)
        return weights / (weights @ self.prior.mean)


def in_order(table: AnalysisTable) -> list[str]:
    return [name for name in PREFERENCE if name in table.wavelets]


def fisher_bound(theory: Theory, survey: Survey) -> float:
    """Return the Fisher σ with the run's beam and mean noise, over √f_sky."""
    full_sky = fisher_sigma(
        bispectrum.local(theory), beam=survey.beam, observed_cl=survey.observed_cl, lmin=survey.lmin
    )
    return float(full_sky / np.sqrt(survey.f_sky))


def design_windows(table: AnalysisTable, theory: Theory, survey: Survey) -> dict[str, np.ndarray]:
    """Return the (filters, lmax + 1) windows of each isotropic bank that the run asks for."""
    windows = {}
    if "matched" in table.wavelets:
        windows["matched"] = matched_windows(
            theory,
            beam=survey.beam,
            observed_cl=survey.weighting_cl,
            lmin=survey.lmin,
            n_filters=table.matched_filters,
        )
    if "smhw" in table.wavelets:
        scales = table.smhw_scales_arcmin
        windows["smhw"] = smhw_windows(scales, lmin=survey.lmin, lmax=survey.beam.size - 1)
        is_empty = np.array([not window.any() for window in windows["smhw"]])
        if scales == SMHW_SCALES_ARCMIN:
            windows["smhw"] = windows["smhw"][~is_empty]
        elif empty := list(compress(scales, is_empty[1:])):
            raise InputError(
                f"analysis.smhw_scales_arcmin: {', '.join(f'{scale:g}' for scale in empty)} see "
                f"nothing from sky.lmin = {survey.lmin} up; remove them, or lower lmin"
            )
    return windows


def isotropic_bank(windows: np.ndarray, theory: Theory, survey: Survey) -> Bank:
    def mean(shape: bispectrum.Bispectrum) -> np.ndarray:
        return statistic_mean(shape, windows, beam=survey.beam)

    observed_cl = survey.weighting_cl
    covariance = statistic_covariance(windows, observed_cl=observed_cl) / survey.f_sky
    return Bank(
        layout=isotropic.layout(
            windows, observed_cl=observed_cl, uneven_noise_cl=survey.noise.uneven_spectrum
        ),
        prior=TheoryPrior(mean(bispectrum.local(theory)), covariance),
        point_sources=mean(bispectrum.point_sources(survey.beam.size - 1)),
        lensing_isw=mean(bispectrum.lensing_isw(theory)),
    )


def hw_levels(table: AnalysisTable, nside: int, mask: np.ndarray) -> int:
    """Return the HEALPix wavelet's steps, or 0 if it is not used.

    By default they go down to nside 4, or as far as the mask allows.
    """
    if "hw" not in table.wavelets:
        return 0
    return table.hw_levels or healpix.most_levels(mask, nside, limit=nside.bit_length() - 3)
