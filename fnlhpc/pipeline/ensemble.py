"""The gathered statistics, arranged for training and for the data checks."""

from dataclasses import dataclass

import numpy as np

from fnlhpc.config.schema import Config
from fnlhpc.diagnostics.scales import BandModel, signal_mismatch
from fnlhpc.errors import InputError
from fnlhpc.estimators.data import Simulations
from fnlhpc.pipeline.counts import has_own_maps, wanted_counts
from fnlhpc.store.directory import RunDirectory
from fnlhpc.wavelets.analyser import Record, bank_moments
from fnlhpc.wavelets.moments import Layout, evaluate


@dataclass(frozen=True)
class Ensemble:
    """Each kind's records, stacked over skies."""

    kinds: dict[str, Record]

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


def read_ensemble(directory: RunDirectory, config: Config, bands: BandModel) -> Ensemble:
    """Read as many simulations as the configuration wants; statistics.h5 may hold more.

    Users' own maps alone must set the scatter, so each pair takes one as its sky at f_NL = 0.
    """
    stored = directory.read_statistics()
    kinds = {
        kind: {name: values[:count] for name, values in stored[kind].items()}
        for kind, count in wanted_counts(config).items()
    }
    if config.simulations.maps:
        theirs, ours = (kinds[kind]["checks/band_power"][:, 0] for kind in ("gaussian", "pair"))
        noise_is_known = config.simulations.noise_maps is not None
        if problem := signal_mismatch(theirs, ours, bands, noise_is_known=noise_is_known):
            raise InputError(
                "simulations.maps do not hold the signal that the configuration describes, so the "
                f"response to f_NL would be wrong: {problem}"
            )
    if has_own_maps(config):
        for name, pairs in kinds["pair"].items():
            pairs[:, :1], kinds["gaussian"][name] = np.split(kinds["gaussian"][name], [len(pairs)])
    return Ensemble(kinds)
