"""Simulated skies that can be given any f_NL, and be split without separating a parent."""

from dataclasses import dataclass, replace

import numpy as np

from fnlhpc.estimators.data import Options
from fnlhpc.wavelets.moments import Layout, Moments, statistics


def normalised(
    moments: Moments, layout: Layout, options: Options, fnl: float | np.ndarray = 0.0
) -> np.ndarray:
    """Return the (skies, statistics) inputs of an estimator with these options."""
    return statistics(
        moments, layout, fnl, normalisation=options.normalisation, linear_term=options.linear_term
    )


@dataclass(frozen=True)
class Skies:
    """Pairs, then Gaussian skies.

    A Gaussian sky takes on an f_NL by borrowing the change that f_NL makes to a pair of the same
    set, its donor. To first order that change is even in the Gaussian field while the statistics
    are odd, so the two are uncorrelated in a true sky as well.

    Attributes
    ----------
    parents : (pairs,) int
        Numbered from 0 without gaps.
    noise : (pairs + gaussian, statistics)
        The statistics at f_NL = 0.
    gaussian_index : (gaussian,) int
        Each Gaussian sky's place among the simulations.
    """

    layout: Layout
    options: Options
    pairs: Moments
    parents: np.ndarray
    noise: np.ndarray
    gaussian_index: np.ndarray

    @property
    def n_gaussian(self) -> int:
        return len(self.gaussian_index)

    @property
    def n_pair_parents(self) -> int:
        return len(np.unique(self.parents))

    @property
    def n_parents(self) -> int:
        """The number of independent skies."""
        return self.n_pair_parents + self.n_gaussian

    @property
    def donors(self) -> np.ndarray:
        """The pair that gives each sky its f_NL terms."""
        return np.arange(len(self.noise)) % max(len(self.pairs), 1)

    def signal(self, fnl: float | np.ndarray) -> np.ndarray:
        """Return the (pairs, statistics) change that one f_NL, or one a pair, makes."""
        at_fnl = normalised(self.pairs, self.layout, self.options, fnl)
        return at_fnl - self.noise[: len(self.pairs)]

    def slopes(self) -> np.ndarray:
        """Return the (pairs, statistics) derivative in f_NL at zero."""
        return (self.signal(1.0) - self.signal(-1.0)) / 2

    def select(self, pairs: np.ndarray, gaussian: np.ndarray) -> "Skies":
        """Keep the skies that two boolean masks pick."""
        return replace(
            self,
            pairs=self.pairs[pairs],
            parents=np.unique(self.parents[pairs], return_inverse=True)[1],
            noise=self.noise[np.concatenate([pairs, gaussian])],
            gaussian_index=self.gaussian_index[gaussian],
        )

    def fold(self, fold: int, folds: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the masks of the pairs and the Gaussian skies in one fold."""
        return self.parents % folds == fold, np.arange(self.n_gaussian) % folds == fold

    def split(self, fold: int, folds: int) -> tuple["Skies", "Skies"]:
        """Return the skies outside a fold, and those in it."""
        pairs, gaussian = self.fold(fold, folds)
        return self.select(~pairs, ~gaussian), self.select(pairs, gaussian)

    def first(self, fraction: float) -> "Skies":
        """Keep this fraction of the parents of each kind, rounded up."""
        return self.select(
            self.parents < fraction * self.n_pair_parents,
            np.arange(self.n_gaussian) < fraction * self.n_gaussian,
        )

    def pairs_alone(self) -> "Skies":
        return self.select(np.ones(len(self.pairs), bool), np.zeros(self.n_gaussian, bool))


def collect_skies(
    gaussian: Moments, pairs: Moments, parents: np.ndarray, layout: Layout, options: Options
) -> Skies:
    """Join Gaussian skies and pairs into one set."""
    noise = np.concatenate([normalised(part, layout, options) for part in (pairs, gaussian)])
    parents = np.unique(parents, return_inverse=True)[1]
    return Skies(layout, options, pairs, parents, noise, np.arange(len(gaussian)))
