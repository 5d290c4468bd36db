"""Training rows: each sky at several f_NL, labelled with its class."""

from dataclasses import dataclass

import numpy as np

from fnlhpc.estimators.reduction import Reducer
from fnlhpc.estimators.skies import Skies, normalised


@dataclass(frozen=True)
class Rows:
    """One rank's share of a set of rows.

    Attributes
    ----------
    inputs : (rows, inputs)
        Training runs in the precision of this array.
    targets : (rows,)
        f_NL over the range of the classes, in [-1, 1].
    parents : int
        The independent skies behind the rows of all ranks, which is the rows' total weight.
    """

    inputs: np.ndarray
    targets: np.ndarray
    parents: int

    def labels(self, classes: int) -> np.ndarray:
        return np.minimum((self.targets + 1) / 2 * classes, classes - 1).astype(int)

    def join(self, other: "Rows") -> "Rows":
        return Rows(
            np.concatenate([self.inputs, other.inputs]),
            np.concatenate([self.targets, other.targets]),
            self.parents + other.parents,
        )


def class_centres(classes: int) -> np.ndarray:
    """Return the middle of each class, over the range of the classes."""
    return (2 * np.arange(classes) + 1) / classes - 1


def build_rows(
    skies: Skies,
    basis: np.ndarray,
    fnl_range: float,
    *,
    negate: bool,
    rng: np.random.Generator,
    comm: Reducer,
) -> Rows:
    """Return this rank's rows in a (statistics, inputs) basis.

    With `negate`, half of each sky's rows are the other half negated.
    """
    values = skies.options.values_per_pair
    draws = (values + 1) // 2 if negate else values
    # One value from each equal slice of the range leaves no chance link between a sky and f_NL.
    targets = 2 * (np.arange(draws)[:, None] + rng.random((draws, len(skies.pairs)))) / draws - 1
    mine = slice(comm.rank, None, comm.size)
    targets, pairs = targets[:, mine], skies.pairs[mine]
    served = skies.donors % comm.size == comm.rank
    donors = skies.donors[served] // comm.size
    shift = (skies.noise[served] - skies.noise[skies.donors[served]]) @ basis

    inputs = np.empty((1 + negate, draws, len(donors), basis.shape[1]), np.float32)
    for draw, target in enumerate(targets):
        at_fnl = normalised(pairs, skies.layout, skies.options, fnl_range * target) @ basis
        inputs[0, draw] = at_fnl[donors] + shift
    inputs[1:] = -inputs[0]
    targets = targets[:, donors].ravel()
    targets = np.concatenate([targets, -targets]) if negate else targets
    return Rows(inputs.reshape(-1, basis.shape[1]), targets, skies.n_parents)
