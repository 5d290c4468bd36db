"""Train a run's estimators, and hold all that `estimate` needs besides the set-up."""

import json
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

import numpy as np

from fnlhpc.config.load import dump_config, load_config
from fnlhpc.config.schema import Config
from fnlhpc.config.values import Wavelet
from fnlhpc.estimators.calibration import NO_RESPONSE, NoResponseError
from fnlhpc.estimators.data import Options, TheoryPrior
from fnlhpc.estimators.training import Estimator, Trainer
from fnlhpc.parallel import Communicator
from fnlhpc.pipeline.banks import Bank
from fnlhpc.pipeline.ensemble import Ensemble
from fnlhpc.pipeline.setup import Setup
from fnlhpc.progress import Progress


@dataclass(frozen=True)
class Models:
    """The estimators, named "<wavelet>/<method>", and the configuration they were trained under.

    Attributes
    ----------
    template_uk : (npix,) or None
        The foreground template.
    hw_sources : (maps, statistics) or None
        The HEALPix wavelet's third moments on maps of point sources with a bispectrum of 1 µK³.
    """

    config_toml: str
    estimators: dict[str, Estimator]
    template_uk: np.ndarray | None
    hw_sources: np.ndarray | None

    @property
    def config(self) -> Config:
        return load_config(tomllib.loads(self.config_toml))


def training_options(config: Config, bank: str) -> Options:
    network = config.network
    return Options(
        hidden_nodes=network.hidden_nodes,
        classes=network.classes,
        fnl_range=network.range_for(cast(Wavelet, bank)),
        values_per_pair=network.values_per_pair,
        stop=network.stop,
        normalisation=config.analysis.normalisation,
        linear_term=config.analysis.linear_term,
        seed=config.seed,
    )


def training_prior(config: Config, bank: Bank) -> TheoryPrior | None:
    return bank.prior if config.analysis.theory_weights else None


def training_key(config: Config) -> str:
    """Return text that changes whenever, within one run directory, the estimators would."""
    tables = tomllib.loads(dump_config(config))
    for name in ("analysis", "simulations"):
        tables[name].pop("lensing_isw", None)
    return json.dumps([tables[name] for name in ("simulations", "analysis", "network")])


def train_estimators(
    config: Config, setup: Setup, ensemble: Ensemble, *, comm: Communicator
) -> dict[str, Estimator]:
    """Train each estimator that responds to f_NL. It is an error only if none does."""
    estimators = {}
    with Progress("Training", len(setup.banks), comm=comm) as progress:
        for done, (name, bank) in enumerate(setup.banks.items(), 1):
            options, prior = training_options(config, name), training_prior(config, bank)
            simulations = ensemble.simulations(name, bank.layout)
            with suppress(NoResponseError):
                trainer = Trainer(simulations, prior, options, bound=setup.bound, comm=comm)
                with suppress(NoResponseError):
                    estimators[f"{name}/nn"] = trainer.network(options)
                estimators[f"{name}/wls"] = trainer.least_squares()
            progress.update(done)
    if not estimators:
        raise NoResponseError(NO_RESPONSE)
    return estimators
