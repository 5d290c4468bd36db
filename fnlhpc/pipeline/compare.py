"""The difference between two analyses of one sky, judged on the simulated skies they share."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from fnlhpc.config.schema import Config
from fnlhpc.errors import InputError
from fnlhpc.pipeline.counts import has_own_maps
from fnlhpc.pipeline.models import Models
from fnlhpc.pipeline.setup import Setup
from fnlhpc.store.directory import RunDirectory


def compare(first: str | os.PathLike[str], second: str | os.PathLike[str]) -> dict[str, Any]:
    """Return second − first for each estimator that both runs have, or else for their headlines."""
    directories = [RunDirectory(Path(path)) for path in (first, second)]
    models = [directory.read_models(Models) for directory in directories]
    results = [_read_results(directory) for directory in directories]
    _require_shared_skies(*(stored.config for stored in models))
    pairs = {name: (name, name) for name in models[0].estimators if name in models[1].estimators}
    headlines = (results[0]["headline"], results[1]["headline"])
    estimators, skies = {}, 0
    for label, names in (pairs or {" to ".join(headlines): headlines}).items():
        simulated = [
            stored.estimators[name].summary.gaussian.estimates
            for stored, name in zip(models, names, strict=True)
        ]
        skies = min(map(len, simulated))
        measured = [r["estimators"][name]["fnl"] for r, name in zip(results, names, strict=True)]
        estimators[label] = _judge(measured, simulated[1][:skies] - simulated[0][:skies])
    noise = _describe_noise(*(directory.read_setup(Setup) for directory in directories))
    if any(has_own_maps(stored.config) for stored in models):
        noise = "Your own maps are matched in sorted order."
    return {"estimators": estimators, "shared_skies": skies, "noise": noise}


def _read_results(directory: RunDirectory) -> dict[str, Any]:
    if not directory.results.is_file():
        raise InputError(f"{directory.results} does not exist. Finish the run with `fnlhpc train`.")
    return json.loads(directory.results.read_bytes())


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


def _describe_noise(first: Setup, second: Setup) -> str:
    shared = set(first.sky.noise_keys) & set(second.sky.noise_keys)
    if first.design.nside != second.design.nside:
        return (
            "The runs differ in nside, so their simulated noise is independent. If both read the "
            "same data, the scatter is an upper limit."
        )
    if not shared:
        return "The runs have no channel in common, so their simulated noise is independent."
    return (
        f"The runs share the noise of {len(shared)} of their channels. If those are different "
        "measurements, give them different names."
    )
