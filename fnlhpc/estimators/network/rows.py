"""Training rows: each sky at several f_NL, labelled with its class."""

from dataclasses import dataclass

import numpy as np

from fnlhpc.communicator import Communicator
from fnlhpc.estimators.training_set import TrainingSet


@dataclass(frozen=True)
class Rows:
    """One rank's share of a set of rows.

    Attributes
    ----------
    inputs : (rows, inputs)
        Training runs in the precision of this array.
    targets : (rows,)
        f_NL over the range of the classes, in [-1, 1].
    samples : int
        The independent skies behind the rows of all ranks, which is the rows' total weight.
    """

    inputs: np.ndarray
    targets: np.ndarray
    samples: int

    def labels(self, classes: int) -> np.ndarray:
        return np.minimum((self.targets + 1) / 2 * classes, classes - 1).astype(int)

    def join(self, other: "Rows") -> "Rows":
        return Rows(
            np.concatenate([self.inputs, other.inputs]),
            np.concatenate([self.targets, other.targets]),
            self.samples + other.samples,
        )


def class_centres(classes: int) -> np.ndarray:
    """Return the middle of each class, over the range of the classes."""
    return (2 * np.arange(classes) + 1) / classes - 1


def build_rows(
    skies: TrainingSet,
    basis: np.ndarray,
    fnl_range: float,
    values: int,
    negate: bool,
    rng: np.random.Generator,
    comm: Communicator,
) -> Rows:
    """Return this rank's rows in a (statistics, inputs) basis, with `values` f_NL for each sky.

    With `negate`, half of each sky's rows are the other half negated.
    """
    draws = (values + 1) // 2 if negate else values
    # One value from each equal slice of the range leaves no chance link between a sky and f_NL.
    targets = 2 * (np.arange(draws)[:, None] + rng.random((draws, len(skies.pairs)))) / draws - 1
    mine = slice(comm.rank, None, comm.size)
    targets, pairs = targets[:, mine], skies.pairs[mine]
    served = skies.lenders % comm.size == comm.rank
    lenders = skies.lenders[served] // comm.size
    shift = (skies.noise[served] - skies.noise[skies.lenders[served]]) @ basis

    inputs = np.empty((1 + negate, draws, len(lenders), basis.shape[1]), np.float32)
    for draw, target in enumerate(targets):
        at_fnl = skies.inputs(pairs, fnl_range * target) @ basis
        inputs[0, draw] = at_fnl[lenders] + shift
    inputs[1:] = -inputs[0]
    targets = targets[:, lenders].ravel()
    targets = np.concatenate([targets, -targets]) if negate else targets
    return Rows(inputs.reshape(-1, basis.shape[1]), targets, skies.n_samples)
