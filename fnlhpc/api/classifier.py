"""The maximum-entropy classifier on its own, for plain arrays."""

import numpy as np
from pydantic import ValidationError

from fnlhpc.config.arguments import Array, FiniteArray, Seed, checked
from fnlhpc.config.messages import explain_invalid
from fnlhpc.config.schema import NetworkTable
from fnlhpc.config.values import Integer
from fnlhpc.errors import InputError
from fnlhpc.estimators.bases import partly_whitened_basis
from fnlhpc.estimators.network.likelihood import probabilities
from fnlhpc.estimators.network.rows import Rows, class_centres
from fnlhpc.estimators.network.trajectory import Training
from fnlhpc.estimators.options import Options

_HELD_OUT_ONE_IN = 10


class Classifier:
    """The maximum-entropy network, trained on any statistics.

    Parameters
    ----------
    statistics : (rows, inputs) array
    fnl : (rows,) array
        The true f_NL of each row.
    skies : (rows,) array
        Labels that rows share if they come from one realisation. One in ten is held out, whole, to
        choose where training stops.
    classes, hidden_nodes : int
        As under [network].
    seed : int

    Attributes
    ----------
    centres : (classes,)
        The f_NL of each class. The classes span ± the largest f_NL in size.
    trajectory
        The course of training.
    """

    @checked
    def __init__(
        self,
        statistics: FiniteArray,
        fnl: FiniteArray,
        *,
        skies: Array,
        classes: Integer = 9,
        hidden_nodes: Integer = 0,
        seed: Seed = 0,
    ) -> None:
        if statistics.ndim != 2 or not fnl.shape == skies.shape == statistics.shape[:1]:
            raise InputError(
                f"statistics, fnl and skies have shapes {statistics.shape}, {fnl.shape} and "
                f"{skies.shape}; give (rows, inputs), (rows,) and (rows,)"
            )
        if not np.ptp(fnl):
            raise InputError("fnl is the same in every row, so there is nothing to learn")
        try:
            NetworkTable(classes=classes, hidden_nodes=hidden_nodes)
        except ValidationError as error:
            raise InputError(explain_invalid(error)) from None

        parents = _number_skies(skies)
        held, extent = parents % _HELD_OUT_ONE_IN == 0, float(np.abs(fnl).max())
        if not np.ptp(statistics[~held], axis=0).any():
            raise InputError("statistics are the same in every row, so there is nothing to learn")
        self._mean = statistics[~held].mean(axis=0)
        self._basis = partly_whitened_basis(np.atleast_2d(np.cov(statistics[~held].T)))
        train, held_out = (
            Rows(self._project(statistics[rows]), fnl[rows] / extent, len(np.unique(parents[rows])))
            for rows in (~held, held)
        )
        options = Options(hidden_nodes=hidden_nodes, classes=classes, seed=seed)
        training = Training(train, held_out, options, fnl_range=extent)
        self._layers, self.trajectory = training.layers(), training.trajectory
        self.centres = extent * class_centres(classes)

    @checked
    def probabilities(self, statistics: FiniteArray) -> np.ndarray:
        """Return each class's probability (Casaponsa et al. 2011, eq. 4).

        Parameters
        ----------
        statistics : (rows, inputs) or (inputs,) array

        Returns
        -------
        (rows, classes) ndarray
        """
        rows = np.atleast_2d(statistics)
        if rows.shape[1:] != self._mean.shape:
            raise InputError(
                f"statistics has shape {statistics.shape}; give (rows, {self._mean.size}), as in "
                "training"
            )
        return probabilities(self._layers, self._project(rows))

    def raw_fnl(self, statistics: FiniteArray) -> np.ndarray:
        """Return the posterior mean of f_NL (eq. 6). It shrinks towards zero, so calibrate it.

        Parameters
        ----------
        statistics : (rows, inputs) or (inputs,) array

        Returns
        -------
        (rows,) ndarray
        """
        return self.probabilities(statistics) @ self.centres

    def _project(self, inputs: np.ndarray) -> np.ndarray:
        return ((inputs - self._mean) @ self._basis).astype(np.float32)


def _number_skies(skies: np.ndarray) -> np.ndarray:
    """Return each row's sky, counted from 0."""
    if not all(isinstance(s, str | int | float) and s == s for s in skies.tolist()):
        raise InputError("skies should label every row with a number or a string")
    labels, parents = np.unique(np.array(skies.tolist()), return_inverse=True)
    if len(labels) < 2 * _HELD_OUT_ONE_IN:
        raise InputError(f"skies names {len(labels)} skies; give at least {2 * _HELD_OUT_ONE_IN}")
    return parents
