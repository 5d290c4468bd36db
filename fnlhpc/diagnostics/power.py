"""The signal's and the noise's shares in each power that the checks follow."""

from functools import cached_property
from typing import Any

import numpy as np

from fnlhpc.harmonics.alm import band_edges, band_means, mode_density
from fnlhpc.wavelets.check_sums import GROUPS
from fnlhpc.wavelets.roughness import Roughness, roughness_windows
from fnlhpc.wavelets.setup import Setup
from fnlhpc.wavelets.statistics import Statistics


class PowerModel:
    """The power that a set-up expects of one field of a map.

    A *power* here is (..., bands + 1): each band of l, then the finest detail's variance, which
    also sees beyond lmax.

    Attributes
    ----------
    survey : Survey
        That of the field alone.
    group, prefix : str
        The field's group among the statistics, and what starts a message about it.
    signal, noise : (multipoles,)
        C_l b_l² and N_l in µK², to the l that has as many modes as the map has pixels.
    edges : (bands + 1,)
    leverage : (bands,)
        The change in ln σ for a change in each band's ln power.
    """

    def __init__(self, setup: Setup, field: str = "T") -> None:
        survey, information = setup.survey.only(field), setup.information[field]
        self.survey, self.edges = survey, band_edges(survey.lmin, survey.lmax)
        self.group, self.prefix = GROUPS[field], "" if field == "T" else "in polarisation, "
        # The variance of the estimate goes as the power on each of a triangle's three sides.
        self.leverage = 1.5 * np.mean(information / information.sum(axis=1, keepdims=True), axis=0)
        size, cl = round(np.sqrt(12) * survey.nside), survey.signal_cl[:, 0, 0]
        self.signal = np.pad(cl * survey.beam[0, : cl.size] ** 2, (0, size - cl.size))
        if survey.measured_noise:
            known, beyond = survey.noise_cl[0], survey.noise_cl[0, self.edges[-2] :].mean()
        else:
            known, beyond = survey.declared_noise_cl[0], survey.white_noise_cl.item()
        self.noise = np.pad(known, (0, size - known.size), constant_values=beyond)
        # An error in the noise is taken to have the noise's own spectrum, or else to be white.
        self.noise_shape = self.noise if self.noise.any() else np.ones(size)
        if field == "E":  # its map is made from the a_lm
            for spectrum in (self.signal, self.noise, self.noise_shape):
                spectrum[survey.lmax + 1 :] = 0

    @cached_property
    def area(self) -> np.ndarray:
        """The (cells,) kept solid angle of the cells in which `Roughness` is measured."""
        return Roughness(self.survey.mask, self.survey.nside).area

    def measured(self, skies: Statistics) -> np.ndarray:
        """Return the (skies, bands + 1) power of skies at zero amplitude."""
        arrays = skies.of(self.group).arrays
        finest = np.average(arrays["fine_variance"][:, 0], axis=-1, weights=self.area)
        return np.column_stack([arrays["band_power"][:, 0], finest])

    def details(self, own: np.ndarray, simulated: np.ndarray) -> dict[str, Any]:
        """Return a map's (bands,) power against the simulations' (skies, bands), as JSON."""
        expected = simulated.mean(axis=0)
        return {
            "first_l": self.edges[:-1].tolist(),
            "last_l": (self.edges[1:] - 1).tolist(),
            "ratio": (own / expected).tolist(),
            "scatter": (simulated.std(axis=0) / np.abs(expected)).tolist(),
        }

    def fractions(self, spectra: np.ndarray) -> np.ndarray:
        """Return the (..., bands + 1) power of (..., multipoles) spectra, over that expected."""
        own, total = (
            np.concatenate([band_means(each, self.edges), self.roughness(each, 1)], axis=-1)
            for each in (spectra, self.signal + self.noise)
        )
        return own / total

    def roughness(self, spectra: np.ndarray, measures: int) -> np.ndarray:
        """Return the (..., measures) `Roughness` in µK² of maps with these spectra."""
        l = np.arange(self.signal.size)
        windows = roughness_windows(self.survey.nside, l, measures=measures)
        return spectra @ (mode_density(l[-1]) * windows).T
