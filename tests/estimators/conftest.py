"""A toy bank whose best error bar is known, and ranks that are threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fnlhpc.estimators.data import Simulations, TheoryPrior
from fnlhpc.theory.cubic import all_triples
from fnlhpc.wavelets.moments import Layout, Moments


class Toy:
    """Collinear Gaussian statistics with an optimal σ of 20 and a response that scatters by 15%.

    Uneven noise adds three strong modes, which the linear term removes. The response is
    f_NL + `bend` f_NL³.
    """

    sigma = 20.0

    def __init__(self, maps=4, *, bend=0.0, rank=None):
        rng = np.random.default_rng(maps)
        triples = all_triples(maps)
        size = len(triples)
        strengths = np.geomspace(1, 0.05, rank or size)
        self.root = np.linalg.qr(rng.standard_normal((size, len(strengths)))).Q * strengths
        direction = rng.standard_normal(len(strengths)) * np.sqrt(strengths)
        self.mean = self.root @ direction / np.linalg.norm(direction) / self.sigma
        uneven = self.root @ rng.standard_normal((len(strengths), 3)) + 40 * self.mean[:, None]
        self.layout = Layout(triples, uneven, np.linspace(1, 3, maps))
        self.prior = TheoryPrior(self.mean, self.root @ self.root.T)
        self.bend = bend

    def pairs(self, count, rng):
        sums = np.zeros((count, 2, 3))
        sums[:, 0] = rng.standard_normal((count, 3))
        cubic = np.zeros((count, 4, len(self.mean)))
        cubic[:, 0] = rng.standard_normal((count, self.root.shape[1])) @ self.root.T
        cubic[:, 0] += sums[:, 0] @ self.layout.linear_term.T
        cubic[:, 1] = rng.normal(1, 0.15, (count, 1)) * self.mean
        cubic[:, 3] = self.bend * cubic[:, 1]
        variance = np.zeros((count, 3, len(self.layout.model_sigma)))
        variance[:, 0] = self.layout.model_sigma**2 * rng.normal(1, 0.02, variance[:, 0].shape)
        return Moments(cubic, variance, sums)

    def gaussian(self, count, rng):
        pairs = self.pairs(count, rng)
        return Moments(pairs.cubic[:, :1], pairs.variance[:, :1], pairs.noise_sums[:, :1])

    def optimal_sigma(self, simulations):
        """The optimal estimator's σ on these very skies, whose luck any other estimator shares."""
        weights = np.linalg.solve(self.prior.covariance, self.mean)
        noise = [
            skies.cubic[:, 0] - skies.noise_sums[:, 0] @ self.layout.linear_term.T
            for skies in (simulations.gaussian, simulations.pairs)
        ]
        spread = np.sqrt(np.mean((np.concatenate(noise) @ weights) ** 2))
        return spread / np.mean(simulations.pairs.cubic[:, 1] @ weights)

    def simulations(self, gaussian, pairs, *, test_sets=(), realisation=0):
        rng = np.random.default_rng([gaussian, pairs, realisation])
        sets = [self.gaussian(gaussian, rng), self.pairs(pairs, rng), np.arange(pairs)]
        if test_sets:
            sets += [self.gaussian(test_sets[0], rng), self.pairs(test_sets[1], rng)]
        return Simulations(self.layout, *sets)


@pytest.fixture(scope="session")
def make_toy():
    return Toy


@pytest.fixture(scope="session")
def toy():
    return Toy()


class ThreadRank:
    def __init__(self, rank, slots, barrier):
        self.rank, self.size, self._slots, self._barrier = rank, len(slots), slots, barrier

    def allreduce(self, array):
        self._slots[self.rank] = array
        self._barrier.wait()
        total = np.sum(self._slots, axis=0)
        self._barrier.wait()
        return total


@pytest.fixture(scope="session")
def on_ranks():
    """Call a function of a communicator on each of `size` ranks, and list the results."""

    def run(size, function):
        slots, barrier = [None] * size, threading.Barrier(size, timeout=60)
        with ThreadPoolExecutor(size) as pool:
            return list(pool.map(function, [ThreadRank(r, slots, barrier) for r in range(size)]))

    return run
