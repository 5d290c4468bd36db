"""The difference between two analyses of one sky, judged on the simulated skies they share."""

from pathlib import Path
from typing import Any

import numpy as np

from fnlhpc.config.schema import Config
from fnlhpc.errors import InputError
from fnlhpc.pipeline.arguments import PathLike, checked
from fnlhpc.pipeline.counts import has_own_maps
from fnlhpc.pipeline.models import Models
from fnlhpc.pipeline.setup import Setup
from fnlhpc.pipeline.shared_noise import describe_shared_noise
from fnlhpc.store.directory import RunDirectory


@checked
def compare(first: PathLike, second: PathLike) -> dict[str, Any]:
    """Return second − first for each estimator that both runs have, or else for their headlines."""
    directories = [RunDirectory(Path(path)) for path in (first, second)]
    models = [directory.read_models(Models) for directory in directories]
    results = [directory.read_results() for directory in directories]
    configs = [stored.config for stored in models]
    _require_shared_skies(*configs)
    available = list(map(_available, models, results))
    pairs = {name: (name, name) for name in available[0] if name in available[1]}
    headlines = (available[0][0], available[1][0])
    estimators, skies = {}, 0
    for label, names in (pairs or {" to ".join(headlines): headlines}).items():
        simulated = [
            stored.estimators[name].summary.gaussian.estimates
            for stored, name in zip(models, names, strict=True)
        ]
        skies = min(map(len, simulated))
        measured = [r["estimators"][name]["fnl"] for r, name in zip(results, names, strict=True)]
        estimators[label] = _judge(measured, simulated[1][:skies] - simulated[0][:skies])
    sky_models = [directory.read_setup(Setup).sky for directory in directories]
    digests = [directory.read_measured_files() or {} for directory in directories]
    noise = describe_shared_noise(configs, sky_models, digests)
    return {"estimators": estimators, "shared_skies": skies, "noise": noise}


def _available(models: Models, results: dict[str, Any]) -> list[str]:
    """Return the estimators that were trained and reported, with the headline first."""
    names = [name for name in models.estimators if name in results["estimators"]]
    return sorted(names, key=lambda name: name != results["headline"])


def _require_shared_skies(first: Config, second: Config) -> None:
    def skies(config: Config) -> dict[str, Any]:
        table = config.simulations
        return {
            "seed": config.seed,
            "use of simulations.test_gaussian": table.test_gaussian > 0,
            "use of simulations.maps": table.maps is not None,
            "simulations.pairs, which take one of your own maps each": table.pairs
            * has_own_maps(config),
        }

    for (key, one), other in zip(skies(first).items(), skies(second).values(), strict=True):
        if one != other:
            raise InputError(
                f"The runs share no simulated skies, since they differ in {key} ({one} and "
                f"{other}). Run one again to match the other."
            )


def _judge(measured: list[float | None], simulated: np.ndarray) -> dict[str, float | None]:
    scatter = float(np.sqrt(np.mean(simulated**2)))
    error = float(np.std(simulated**2) / (2 * scatter * np.sqrt(len(simulated)))) if scatter else 0
    one, other = measured
    difference = None if one is None or other is None else other - one
    return {
        "difference": difference,
        "scatter": scatter,
        "scatter_error": error,
        "significance": difference / scatter if difference is not None and scatter else None,
    }
