"""Fitting the network to a set of skies."""

import numpy as np

from fnlhpc.communicator import Communicator
from fnlhpc.estimators.bases import guided_basis, partly_whitened_basis
from fnlhpc.estimators.fit import Fit, network_fit
from fnlhpc.estimators.network.rows import build_rows
from fnlhpc.estimators.network.trajectory import Training
from fnlhpc.estimators.options import Options
from fnlhpc.estimators.training_set import TrainingSet
from fnlhpc.sky.streams import stream


def fit_network(
    train: TrainingSet,
    stopping: TrainingSet,
    options: Options,
    theory: np.ndarray | None,
    sigma: float,
    as_published: bool,
    comm: Communicator,
) -> tuple[Fit, Training]:
    """Train one network, with its rows shared among the ranks.

    `theory` is `bases.theory_basis` or None, and `sigma` the error bar of least squares. As
    published (Casaponsa et al. 2011, section 4), no sky is negated, and the `stopping` skies only
    choose the stop. Otherwise they join the last fit.
    """
    assert options.fnl_range is not None
    fnl_range, rng = options.fnl_range, stream(options.seed, "training rows")
    # Root decides, since eigenvectors differ between processors.
    basis = comm.on_root(lambda: _basis(train, theory, fnl_range))
    rows = (
        build_rows(skies, basis, fnl_range, options.values_per_pair, not as_published, rng, comm)
        for skies in (train, stopping)
    )
    training = Training(next(rows), next(rows), options, fnl_range, theory is not None, comm)
    slope = np.concatenate([train.slopes(), stopping.slopes()]).mean(axis=0)
    layers, reach = training.layers(refit=not as_published), 3 * fnl_range + 8 * sigma
    return network_fit(layers, basis, slope, fnl_range=fnl_range, reach=reach), training


def _basis(skies: TrainingSet, theory: np.ndarray | None, fnl_range: float) -> np.ndarray:
    """Return axes along which the training rows are nearly uncorrelated."""
    signal = skies.signal(fnl_range / np.sqrt(3))
    moment = skies.noise.T @ skies.noise / len(skies.noise) + signal.T @ signal / len(signal)
    return partly_whitened_basis(moment) if theory is None else guided_basis(moment, theory)
