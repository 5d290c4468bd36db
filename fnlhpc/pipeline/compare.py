"""The difference between two analyses of one sky, judged on the simulated skies they share."""

from typing import Any

import numpy as np

from fnlhpc.config.arguments import PathLike, checked
from fnlhpc.config.schema import Config
from fnlhpc.errors import InputError
from fnlhpc.result import Result
from fnlhpc.store.run import Run
from fnlhpc.store.shared_noise import describe_shared_noise


@checked
def compare(first: PathLike, second: PathLike) -> Result:
    """Compare two analyses of one sky.

    Parameters
    ----------
    first, second : path or TrainedRun
        Trained runs with the same seed.

    Returns
    -------
    Result
        "estimators" has each that both runs have, or else their headlines, with "difference",
        second − first in f_NL, and its "scatter", "scatter_error" and "significance".
        "shared_skies" counts the simulations behind those, and "noise" says whether they share it.
    """
    runs = Run(first), Run(second)
    _require_shared_skies(*(run.config for run in runs))
    one, other = map(_gaussian_estimates, runs)
    pairs = {name: (name, name) for name in one if name in other}
    headlines = runs[0].headline, runs[1].headline
    estimators, skies = {}, 0
    for label, names in (pairs or {" to ".join(headlines): headlines}).items():
        skies = min(len(one[names[0]]), len(other[names[1]]))
        measured = [run.results.estimators[name].fnl for run, name in zip(runs, names, strict=True)]
        estimators[label] = _judge(measured, other[names[1]][:skies] - one[names[0]][:skies])
    return Result(estimators=estimators, shared_skies=skies, noise=describe_shared_noise(*runs))


def _gaussian_estimates(run: Run) -> dict[str, np.ndarray]:
    return {
        f"{bank}/{name}": method.calibration.gaussian[1]
        for bank, methods in run.models.methods.items()
        for name, method in methods.items()
        if f"{bank}/{name}" in run.results.estimators
    }


def _require_shared_skies(first: Config, second: Config) -> None:
    def skies(config: Config) -> dict[str, Any]:
        table = config.simulations
        lent = table.pairs if table.has_own_maps else 0
        return {
            "seed": config.seed,
            "use of simulations.test_gaussian": table.test_gaussian > 0,
            "use of simulations.maps": table.maps is not None,
            "simulations.pairs, which take one of your own maps each": lent,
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
