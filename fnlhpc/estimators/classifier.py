"""Fitting the network to a set of skies."""

from dataclasses import dataclass

import numpy as np

from fnlhpc.estimators.data import Options
from fnlhpc.estimators.fit import Fit, network_fit
from fnlhpc.estimators.preconditioning import guided_basis, partly_whitened_basis
from fnlhpc.estimators.reduction import Reducer, matrix_from_root
from fnlhpc.estimators.rows import build_rows
from fnlhpc.estimators.skies import Skies
from fnlhpc.estimators.trajectory import Training
from fnlhpc.sky.streams import stream


@dataclass(frozen=True)
class NetworkSetup:
    """What the networks of one estimator share.

    Attributes
    ----------
    theory
        `preconditioning.theory_basis`, or None.
    sigma
        The error bar that least squares reaches on the same skies.
    as_published
        Train as Casaponsa et al. (2011), section 4: on nine tenths of the pairs, none negated.
        Otherwise all skies serve, and the quarter that chose the stop joins the last fit.
    """

    theory: np.ndarray | None
    fnl_range: float
    sigma: float
    as_published: bool

    def split(self, skies: Skies) -> tuple[Skies, Skies]:
        """Return the skies to train on, and those that choose the stop."""
        return skies.pairs_alone().split(0, 10) if self.as_published else skies.split(0, 4)


def _basis(skies: Skies, setup: NetworkSetup) -> np.ndarray:
    """Return axes along which the training rows are nearly uncorrelated."""
    signal = skies.signal(setup.fnl_range / np.sqrt(3))
    moment = skies.noise.T @ skies.noise / len(skies.noise) + signal.T @ signal / len(signal)
    if setup.theory is None:
        return partly_whitened_basis(moment)
    return guided_basis(moment, setup.theory)


def fit_network(
    train: Skies, held_out: Skies, setup: NetworkSetup, options: Options, *, comm: Reducer
) -> tuple[Fit, Training]:
    """Train one network, with its rows shared among the ranks."""
    fnl_range, thrifty = setup.fnl_range, not setup.as_published
    basis = matrix_from_root(comm, lambda: _basis(train, setup))
    rng = stream(options.seed, "training rows")
    train_rows, held_out_rows = (
        build_rows(skies, basis, fnl_range, negate=thrifty, rng=rng, comm=comm)
        for skies in (train, held_out)
    )
    guided = setup.theory is not None
    training = Training(
        train_rows, held_out_rows, options, fnl_range=fnl_range, guided=guided, comm=comm
    )
    fit = network_fit(
        training.layers(refit=thrifty),
        basis,
        np.concatenate([train.slopes(), held_out.slopes()]).mean(axis=0),
        fnl_range=fnl_range,
        reach=3 * fnl_range + 8 * setup.sigma,
    )
    return fit, training
