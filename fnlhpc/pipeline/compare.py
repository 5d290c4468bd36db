"""The difference between two analyses of one sky, judged on the simulated skies they share."""

from typing import Any

from fnlhpc.config.arguments import PathLike, checked
from fnlhpc.config.schema import Config
from fnlhpc.errors import InputError
from fnlhpc.estimators.joint import judge_difference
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
        That is for the first shape that both measure, and "shapes" has the same for each.
        "shared_skies" counts the simulations behind those, and "noise" says whether they share it.
    """
    runs = Run(first), Run(second)
    _require_shared_skies(*(run.config for run in runs))
    shapes = {
        name: _compare_shape(runs, name)
        for name in runs[0].models.methods
        if name in runs[1].models.methods
    }
    if not shapes:
        raise InputError(
            "The runs measure no shape in common. Run one again with the other's analysis.shapes."
        )
    skies = min(len(run.methods()[run.headline].calibration.gaussian[1]) for run in runs)
    noise = describe_shared_noise(*runs)
    return Result(next(iter(shapes.values())), shapes=shapes, shared_skies=skies, noise=noise)


def _compare_shape(runs: tuple[Run, Run], shape: str) -> dict[str, Any]:
    one, other = (run.results.shapes[shape].estimators for run in runs)
    pairs = {name: (name, name) for name in one if name in other}
    headlines = runs[0].headline_of(shape), runs[1].headline_of(shape)
    estimators = {}
    for label, names in (pairs or {" to ".join(headlines): headlines}).items():
        own = list(zip(runs, names, strict=True))
        measured = [run.results.shapes[shape].estimators[name].fnl for run, name in own]
        simulated = [run.methods(shape)[name].calibration.gaussian[1] for run, name in own]
        estimators[label] = judge_difference(measured, simulated)
    return {"estimators": estimators}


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
