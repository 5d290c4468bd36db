"""The linear term from simulations, for what a mask does and the closed form leaves out.

    S_ijk −= mean over the kept pixels of R_ij(p) w_k(p) + 2 permutations

R_ij is how ⟨w_i w_j⟩ varies over the sky, beyond what the noise pattern explains. Only its large
scales matter. So the first Gaussian skies keep the low multipoles of their own w_i w_j, every
sky keeps its low a_lm, and the term is applied afterwards.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from ducc0 import sht

from fnlhpc.harmonics.alm import alm_size, multipoles, orders
from fnlhpc.harmonics.spin import rings
from fnlhpc.sky.survey import Survey
from fnlhpc.wavelets.banks.bank import Bank
from fnlhpc.wavelets.columns import CELL_NSIDE, cell_weights
from fnlhpc.wavelets.statistics import LARGE_SCALES, PRODUCTS, Statistics

# Part of the format, and a whole number of chunks. The chance patterns of N skies add less than
# 1/N to an estimate's variance, so more would only take room.
SKIES = 288
_LMAX = 16
_SKIES_AT_A_TIME = 64


def last_multipole(survey: Survey) -> int:
    """Return the last multipole of a survey's term, or 0 where the closed form is the whole."""
    is_uneven = any(channel.noise_variance_uk2.shape[1] > 1 for channel in survey.channels)
    is_needed = survey.f_sky < 1 or bool(survey.depths)
    is_needed |= "E" in survey.fields and bool(is_uneven or survey.measured_noise)
    return min(_LMAX, int(survey.limits[:, 1].min())) if is_needed and survey.lmin <= _LMAX else 0


class LinearTerm:
    """The term of each bank that has products among the `gaussian` skies of a survey."""

    def __init__(
        self, survey: Survey, banks: Mapping[str, Bank], gaussian: Statistics, lmax: int
    ) -> None:
        self._lmax, self._banks, self._means, self._own = lmax, {}, {}, {}
        self._weighing: dict[Bank, np.ndarray] = {}
        for name, bank in banks.items():
            if (products := gaussian.arrays.get(f"{name}/{PRODUCTS}")) is None:
                continue
            products = products.reshape(len(products), -1, 2 * alm_size(lmax))
            if survey.only(bank.fields).depth:
                self._weighing[bank] = _weighing(survey.only(bank.fields), bank, lmax)
            large = gaussian.of(name).arrays[LARGE_SCALES][: len(products), 0]
            self._banks[name], self._means[name] = bank, products.mean(axis=0)
            # What leaving each of these skies out of its own mean adds to its term.
            own = self._term(bank, self._means[name], large) - self._term(bank, products, large)
            self._own[name] = own / max(len(products) - 1, 1)

    def subtract(self, skies: Statistics, *, are_its_own: bool = False) -> Statistics:
        """Return the skies less the term, and without what it is made from.

        `are_its_own` says that they start with its `gaussian` skies.
        """
        changed = {}
        for name, bank in self._banks.items():
            large, cubic = skies.of(name).arrays[LARGE_SCALES], skies.of(name).cubic.copy()
            for start in range(0, len(large), _SKIES_AT_A_TIME):
                some = slice(start, start + _SKIES_AT_A_TIME)
                cubic[some, : large.shape[1]] -= self._term(bank, self._means[name], large[some])
            if are_its_own:
                cubic[: len(self._own[name]), 0] -= self._own[name]
            changed[f"{name}/cubic"] = cubic
        kept = {k: v for k, v in skies.arrays.items() if not k.endswith((PRODUCTS, LARGE_SCALES))}
        return replace(skies, arrays=kept | changed)

    def _term(self, bank: Bank, products: np.ndarray, large: np.ndarray) -> np.ndarray:
        """Return the (..., statistics) term of (..., pairs, n) products on flattened a_lm."""
        alm = large.reshape(*large.shape[:-1], len(bank.fields), -1)
        windows = bank.filters["windows"][..., multipoles(self._lmax)]
        wavelets = np.einsum("kfx,...fx->...kx", windows.repeat(2, axis=-1).astype(np.float32), alm)
        if bank in self._weighing:
            wavelets = np.einsum("...kx,kxy->...ky", wavelets, self._weighing[bank], optimize=True)
        sums = (wavelets * _repeats(self._lmax)) @ products.mT
        pair = np.zeros((len(windows),) * 2, int)
        pair[np.triu_indices(len(windows))] = np.arange(sums.shape[-1])
        i, j, k = bank.triples.T
        return sums[..., k, pair[i, j]] + sums[..., j, pair[i, k]] + sums[..., i, pair[j, k]]


def _repeats(lmax: int) -> np.ndarray:
    """Return how often each real number of flattened a_lm counts: m > 0 stands for −m too."""
    return (1 + (orders(lmax) > 0)).repeat(2).astype(np.float32)


def _weighing(survey: Survey, bank: Bank, lmax: int) -> np.ndarray:
    """Return the (maps, n, n) matrices that multiply flattened a_lm by each map's depth weight."""
    units = np.eye(2 * alm_size(lmax), dtype=np.float32).view(np.complex64)[:, None]
    modes = sht.synthesis(alm=units, lmax=lmax, spin=0, **rings(CELL_NSIDE))[:, 0]
    back = modes.T / _repeats(lmax) * np.float32(4 * np.pi / modes.shape[1])
    weights = cell_weights(survey, bank.filters["depth_weights"]).astype(np.float32)
    return np.array([modes * each @ back for each in weights])
