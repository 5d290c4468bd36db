"""A toy bank whose best error bar is known, and ranks that are threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fnlhpc.communicator import SERIAL, Communicator
from fnlhpc.estimators.estimator import Estimator
from fnlhpc.estimators.options import Options
from fnlhpc.theory.cubic import all_triples
from fnlhpc.wavelets.banks.matched import MatchedBank
from fnlhpc.wavelets.statistics import Statistics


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
        sigma, theory = np.linspace(1, 3, maps), ({"local": self.mean}, self.root @ self.root.T)
        self.bank = MatchedBank({}, triples, uneven, sigma, *theory)
        self.unguided_bank = MatchedBank({}, triples, uneven, sigma)
        self.bend = bend

    def pairs(self, count, rng):
        sums = np.zeros((count, 2, 3))
        sums[:, 0] = rng.standard_normal((count, 3))
        cubic = np.zeros((count, 4, len(self.mean)))
        cubic[:, 0] = rng.standard_normal((count, self.root.shape[1])) @ self.root.T
        cubic[:, 0] += sums[:, 0] @ self.bank.linear_term.T
        cubic[:, 1] = rng.normal(1, 0.15, (count, 1)) * self.mean
        cubic[:, 3] = self.bend * cubic[:, 1]
        variance = np.zeros((count, 3, len(self.bank.sigma)))
        variance[:, 0] = self.bank.sigma**2 * rng.normal(1, 0.02, variance[:, 0].shape)
        return Statistics({"cubic": cubic, "variance": variance, "noise_sums": sums})

    def gaussian(self, count, rng):
        pairs = self.pairs(count, rng)
        return Statistics({name: values[:, :1] for name, values in pairs.arrays.items()})

    def optimal_sigma(self, simulations):
        """The optimal estimator's σ on these very skies, whose luck any other estimator shares."""
        weights = np.linalg.solve(self.bank.covariance, self.mean)
        noise = [
            skies.cubic[:, 0] - skies.noise_sums[:, 0] @ self.bank.linear_term.T
            for skies in (simulations["gaussian"], simulations["pair"])
        ]
        spread = np.sqrt(np.mean((np.concatenate(noise) @ weights) ** 2))
        return spread / np.mean(simulations["pair"].cubic[:, 1] @ weights)

    def simulations(self, gaussian, pairs, *, test_sets=(), realisation=0):
        rng = np.random.default_rng([gaussian, pairs, realisation])
        sets = {"gaussian": self.gaussian(gaussian, rng), "pair": self.pairs(pairs, rng)}
        if test_sets:
            sets["test_gaussian"] = self.gaussian(test_sets[0], rng)
            sets["test_pair"] = self.pairs(test_sets[1], rng)
        return sets

    def untrained(self, simulations, *, guided=True, bound=sigma, **options):
        bank = self.bank if guided else self.unguided_bank
        return Estimator(bank, simulations, Options(**options), bound=bound)

    def trained(self, method, simulations, *, comm=SERIAL, **options):
        """Return an estimator that has only one method, and that method."""
        estimator = self.untrained(simulations, **options)
        if method == "nn":
            estimator.methods[method] = estimator.network(estimator.options, comm=comm)
        else:
            estimator.methods[method] = estimator.least_squares()
        return estimator, estimator.methods[method]


@pytest.fixture(scope="session")
def make_toy():
    return Toy


@pytest.fixture(scope="session")
def toy():
    return Toy()


class ThreadRank(Communicator):
    def __init__(self, rank, slots, barrier):
        self.rank, self.size, self._slots, self._barrier = rank, len(slots), slots, barrier

    def _exchange(self, value):
        self._slots[self.rank] = value
        self._barrier.wait()
        values = list(self._slots)
        self._barrier.wait()
        return values

    def allreduce(self, array):
        return np.sum(self._exchange(np.array(array)), axis=0)

    def bcast(self, value):
        return self._exchange(value)[0]


@pytest.fixture(scope="session")
def on_ranks():
    """Call a function of a communicator on each of `size` ranks, and list the results."""

    def run(size, function):
        slots, barrier = [None] * size, threading.Barrier(size, timeout=60)
        with ThreadPoolExecutor(size) as pool:
            return list(pool.map(function, [ThreadRank(r, slots, barrier) for r in range(size)]))

    return run
