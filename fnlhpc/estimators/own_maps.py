"""Train on users' own maps, which alone must set the scatter and the zero point."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fnlhpc.wavelets.banks.bank import Bank
from fnlhpc.wavelets.statistics import Statistics


def mean_moments(
    maps: Statistics, banks: Mapping[str, Bank], *, linear_term: bool
) -> dict[str, np.ndarray]:
    """Return, by bank, the (statistics,) mean third moments of the maps."""
    return {
        name: bank.third_moments(maps.of(name), linear_term=linear_term).mean(axis=0)
        for name, bank in banks.items()
    }


def lend_to_pairs(maps: Statistics, pairs: Statistics) -> tuple[Statistics, Statistics]:
    """Make the first of the maps the pairs' skies at f_NL = 0. Returns the rest, and the pairs."""
    lent, rest = maps[: len(pairs)], maps[len(pairs) :]
    arrays = {
        name: np.concatenate([lent.arrays[name], values[:, 1:]], axis=1)
        for name, values in pairs.arrays.items()
    }
    return rest, replace(pairs, arrays=arrays)
