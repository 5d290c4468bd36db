"""Simulated skies that can be given any f_NL, and be split without separating a sample."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fnlhpc.wavelets.statistics import Statistics

# Takes skies, and one f_NL or one a sky, to an estimator's (skies, statistics) inputs.
Inputs = Callable[[Statistics, float | np.ndarray], np.ndarray]


@dataclass(frozen=True)
class TrainingSet:
    """Pairs, then Gaussian skies.

    A Gaussian sky takes on an f_NL by borrowing the change that f_NL makes to a pair of the same
    set. To first order that change is even in the Gaussian field while the statistics are odd, so
    the two are uncorrelated in a true sky as well.

    Attributes
    ----------
    noise : (pairs + gaussian, statistics)
        The inputs at f_NL = 0.
    gaussian_index : (gaussian,) int
        Each Gaussian sky's place among the simulations.
    """

    inputs: Inputs
    pairs: Statistics
    noise: np.ndarray
    gaussian_index: np.ndarray

    @classmethod
    def of(cls, gaussian: Statistics, pairs: Statistics, inputs: Inputs) -> "TrainingSet":
        """Join Gaussian skies and pairs into one set."""
        noise = np.concatenate([inputs(pairs, 0.0), inputs(gaussian, 0.0)])
        return cls(inputs, pairs, noise, np.arange(len(gaussian)))

    @property
    def samples(self) -> np.ndarray:
        """Each sky's independent sample, numbered from 0 without gaps."""
        of_pairs = np.unique(self.pairs.samples, return_inverse=True)[1]
        first_gaussian = of_pairs.max(initial=-1) + 1
        return np.append(of_pairs, first_gaussian + np.arange(self.gaussian_index.size))

    @property
    def n_samples(self) -> int:
        """The number of independent skies."""
        return int(self.samples.max()) + 1

    @property
    def lenders(self) -> np.ndarray:
        """The pair that gives each sky its f_NL terms."""
        return np.arange(len(self.noise)) % max(len(self.pairs), 1)

    def signal(self, fnl: float | np.ndarray) -> np.ndarray:
        """Return the (pairs, statistics) change that one f_NL, or one a pair, makes."""
        return self.inputs(self.pairs, fnl) - self.noise[: len(self.pairs)]

    def slopes(self) -> np.ndarray:
        """Return the (pairs, statistics) derivative in f_NL at zero."""
        return (self.signal(1.0) - self.signal(-1.0)) / 2

    def select(self, is_kept: np.ndarray) -> "TrainingSet":
        """Keep the skies that a (skies,) boolean mask picks."""
        pairs, gaussian = np.split(is_kept, [len(self.pairs)])
        index = self.gaussian_index[gaussian]
        return replace(
            self, pairs=self.pairs[pairs], noise=self.noise[is_kept], gaussian_index=index
        )

    def in_fold(self, fold: int, folds: int) -> np.ndarray:
        """Return the (skies,) mask of one fold, which has its share of each kind."""
        return self._ranks()[0] % folds == fold

    def split(self, fold: int, folds: int) -> tuple["TrainingSet", "TrainingSet"]:
        """Return the skies outside a fold, and those in it."""
        return self.select(~self.in_fold(fold, folds)), self.select(self.in_fold(fold, folds))

    def first(self, fraction: float) -> "TrainingSet":
        """Keep this fraction of the samples of each kind, rounded up."""
        rank, count = self._ranks()
        return self.select(rank < fraction * count)

    def pairs_alone(self) -> "TrainingSet":
        """Leave out the Gaussian skies."""
        return self.select(np.arange(len(self.noise)) < len(self.pairs))

    def _ranks(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each sky's sample, counted within its kind, and that kind's number of samples."""
        is_gaussian = np.arange(len(self.noise)) >= len(self.pairs)
        gaussian = self.gaussian_index.size
        pairs = self.n_samples - gaussian
        return self.samples - is_gaussian * pairs, np.where(is_gaussian, gaussian, pairs)
