"""Which skies each fit may see, and what the fits make of the skies that they did not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fnlhpc.estimators.data import Options, Simulations
from fnlhpc.estimators.fit import Fit
from fnlhpc.estimators.skies import Skies, collect_skies

FOLDS = 5


@dataclass(frozen=True)
class Fold:
    """Skies for fitting and for every choice made in it, and skies for calibration alone."""

    seen: Skies
    unseen: Skies


def make_folds(simulations: Simulations, options: Options) -> list[Fold]:
    """Return one fold if there are test sets, or else folds that leave each sky unseen once."""
    layout = simulations.layout
    skies = collect_skies(
        simulations.gaussian, simulations.pairs, simulations.pair_parents, layout, options
    )
    gaussian, pairs = simulations.test_gaussian, simulations.test_pairs
    if gaussian is None or pairs is None:
        return [Fold(*skies.split(fold, FOLDS)) for fold in range(FOLDS)]
    return [Fold(skies, collect_skies(gaussian, pairs, np.arange(len(pairs)), layout, options))]


class HeldOut:
    """Each fit applied to its unseen skies.

    Attributes
    ----------
    parents, donors : (skies,) int
        Labels that skies share if their Gaussian fields, or their f_NL terms, have one parent.
    gaussian : (gaussian,) int
        Where the Gaussian skies are, in the order of the simulations.
    """

    def __init__(self, fits: Sequence[Fit], folds: Sequence[Fold]) -> None:
        self._parts = [(fit, fold.unseen) for fit, fold in zip(fits, folds, strict=True)]
        parents, donors, index = [], [], []
        first = 0
        for _, skies in self._parts:
            own = np.arange(skies.n_pair_parents, skies.n_parents)
            parents.append(first + np.concatenate([skies.parents, own]))
            donors.append(first + skies.parents[skies.donors])
            index += [np.full(len(skies.pairs), -1), skies.gaussian_index]
            first += skies.n_parents
        self.parents, self.donors = np.concatenate(parents), np.concatenate(donors)
        places = np.concatenate(index)
        self.gaussian = np.argsort(places)[np.count_nonzero(places < 0) :]

    def read(self, fnl: np.ndarray) -> np.ndarray:
        """Return raw estimates and scores on a grid symmetric about zero.

        The shape is (2, 2, points, skies): raw and score, then each sky and its negation.
        """
        outputs = []
        for fit, skies in self._parts:
            signal = np.array([skies.signal(value) @ fit.weights for value in fnl])
            nodes = skies.noise @ fit.weights + signal[:, skies.donors]
            outputs.append(fit.read(np.stack([nodes, -nodes[::-1]])))
        return np.concatenate(outputs, axis=-1)
