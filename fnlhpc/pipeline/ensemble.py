"""The gathered statistics, arranged for training and for the data checks."""

from dataclasses import dataclass

import numpy as np

from fnlhpc.config.schema import Config
from fnlhpc.estimators.data import Simulations
from fnlhpc.pipeline.counts import has_own_maps, wanted_counts
from fnlhpc.pipeline.own_simulations import refuse_misleading_files
from fnlhpc.pipeline.setup import Setup
from fnlhpc.store.directory import RunDirectory
from fnlhpc.wavelets.analyser import Record, bank_moments
from fnlhpc.wavelets.moments import Layout, evaluate, third_moments

_OPTIONAL = ("checks/laplacian_variance", "checks/modes")


@dataclass(frozen=True)
class Ensemble:
    """Each kind's records, stacked over skies.

    `means` holds, by bank, the (statistics,) mean third moments of users' own maps. They have been
    subtracted here, and must be from any map like those.
    """

    kinds: dict[str, Record]
    means: dict[str, np.ndarray]

    def simulations(self, bank: str, layout: Layout) -> Simulations:
        names = [name for name in self.kinds["pair"] if name.startswith(f"{bank}/")]
        orientations = [self.kinds[kind] for kind in ("pair", "rotated_pair") if kind in self.kinds]
        pairs = {name: np.concatenate([part[name] for part in orientations]) for name in names}
        tests = [self.kinds.get(kind) for kind in ("test_gaussian", "test_pair")]
        return Simulations(
            layout,
            bank_moments(self.kinds["gaussian"], bank),
            bank_moments(pairs, bank),
            np.tile(np.arange(len(self.kinds["pair"][names[0]])), len(orientations)),
            *(bank_moments(records, bank) if records else None for records in tests),
        )

    def at_fnl(self, name: str, fnl: float) -> np.ndarray:
        """Return one quantity on (skies, n) skies of this f_NL.

        Each Gaussian sky borrows the change that f_NL makes to a pair.
        """
        pairs, gaussian = self.kinds["pair"][name], self.kinds["gaussian"][name][:, 0]
        at_fnl = evaluate(pairs, fnl)
        change = (at_fnl - pairs[:, 0])[np.arange(len(gaussian)) % len(pairs)]
        return np.vstack([at_fnl, gaussian + change])


def read_ensemble(directory: RunDirectory, config: Config, setup: Setup) -> Ensemble:
    """Read as many simulations as the configuration wants; statistics.h5 may hold more.

    Users' own maps alone must set the scatter, so each pair takes one as its sky at f_NL = 0.
    """
    stored = directory.read_statistics()
    kinds = {
        kind: {name: values[:count] for name, values in stored[kind].items()}
        for kind, count in wanted_counts(config).items()
    }
    _drop_incomplete(kinds)
    refuse_misleading_files(config, setup, kinds)
    if not has_own_maps(config):
        return Ensemble(kinds, {})
    means = {}
    for name, bank in setup.banks.items():
        own = bank_moments(kinds["gaussian"], name)
        means[name] = third_moments(own, bank.layout, linear_term=config.analysis.linear_term).mean(
            0
        )
        own.cubic[:, 0] -= means[name]
    for name, pairs in kinds["pair"].items():
        lent, kinds["gaussian"][name] = np.split(kinds["gaussian"][name], [len(pairs)])
        pairs[:, :1] = lent
    return Ensemble(kinds, means)


def _drop_incomplete(kinds: dict[str, Record]) -> None:
    """Keep what the format leaves optional only if every sky has it. Absent rows are zero."""
    for name in _OPTIONAL:
        if not all(name in kind and kind[name][:, 0].any(axis=1).all() for kind in kinds.values()):
            for kind in kinds.values():
                kind.pop(name, None)
