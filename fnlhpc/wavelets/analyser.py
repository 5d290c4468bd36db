"""The one way from a map to its statistics, which the data and every simulation share."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from fnlhpc.errors import InputError
from fnlhpc.harmonics.alm import band_edges, band_means, cross_spectrum, multipoles
from fnlhpc.sky.realisation import Realisation
from fnlhpc.sky.survey import Survey
from fnlhpc.wavelets.banks.bank import Bank
from fnlhpc.wavelets.roughness import Roughness
from fnlhpc.wavelets.sphere import MaskedSphere
from fnlhpc.wavelets.statistics import DEGREES, PAIR_MIXTURES, Statistics, polynomial

_SAMPLED_MODES = 128
_LARGE_SCALE_MULTIPOLES = 40


class Analyser:
    """Measures a survey's skies with some banks, and for the data checks. Threads may share it.

    Parameters
    ----------
    survey : Survey
    banks : dict of Bank
        By name. With none, it measures only what the checks need.
    """

    def __init__(self, survey: Survey, banks: Mapping[str, Bank]) -> None:
        self.sphere, self.banks = MaskedSphere(survey), banks
        self.roughness = Roughness(survey.mask, survey.nside)
        self._edges = band_edges(survey.lmin, survey.lmax)
        self._sampled = _sample_modes(survey.lmin, survey.lmax)

    def __call__(self, sky: Realisation, *, nthreads: int = 1) -> Statistics:
        """Return one sky's statistics.

        Parameters
        ----------
        sky : Realisation
            Its (fields, npix) RING maps in µK. Masked pixels may hold anything.
        nthreads : int

        Returns
        -------
        Statistics
            "<bank>/cubic", "<bank>/variance" and "<bank>/noise_sums" for each bank, and
            "checks/band_power", "checks/fine_variance", "checks/laplacian_variance" and
            "checks/modes".
        """
        if len(sky.parts) > 1:
            raise InputError(f"a sky may have one non-Gaussian part, not {len(sky.parts)}")
        mixtures = PAIR_MIXTURES if sky.parts else np.ones((1, 1))
        maps = sky.map(partial(self.sphere.fill, nthreads=nthreads))
        alm = maps.map(partial(self.sphere.alm, nthreads=nthreads))
        arrays = self._for_checks(maps, alm, mixtures, nthreads)
        for name, bank in self.banks.items():
            measured = bank.measure(self.sphere, maps, alm, mixtures, nthreads=nthreads)
            for key, degree in DEGREES.items():
                arrays[f"{name}/{key}"] = polynomial(measured.arrays[key][:, 0], degree)
        return Statistics({name: values[None] for name, values in arrays.items()})

    def _for_checks(
        self, maps: Realisation, alm: Realisation, mixtures: np.ndarray, nthreads: int
    ) -> dict[str, np.ndarray]:
        rough = [self.roughness(maps.mixed(shares)[0], nthreads=nthreads) for shares in mixtures]
        cells = polynomial(np.array(rough), 2).astype(np.float32)
        first, *others = terms = [temperature for (temperature,) in alm.terms]
        spectra = [cross_spectrum(first, first)]
        for other in others:
            spectra += [2 * cross_spectrum(first, other), cross_spectrum(other, other)]
        return {
            "checks/band_power": band_means(np.array(spectra), self._edges),
            "checks/fine_variance": cells[:, 0],
            "checks/laplacian_variance": cells[:, 1:].reshape(len(cells), -1),
            "checks/modes": np.array([term[self._sampled] for term in terms]).view(np.float32),
        }


def _sample_modes(lmin: int, lmax: int) -> np.ndarray:
    """Return the places of a few a_lm that tell one sky from another.

    The first half are of large scales, where the signal is. The rest are of any, as the noise is.
    """
    l = multipoles(lmax)[lmax + 1 :]  # those with m = 0 are real
    tops = (lmin + _LARGE_SCALE_MULTIPOLES, lmax)
    groups = [np.flatnonzero((l >= lmin) & (l <= top)) + lmax + 1 for top in tops]
    return np.concatenate([g[np.arange(_SAMPLED_MODES) * g.size // _SAMPLED_MODES] for g in groups])
