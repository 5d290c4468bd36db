"""Whether a run's results are those of the maps that its configuration names today."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from fnlhpc.config.schema import Config
from fnlhpc.errors import InputError
from fnlhpc.pipeline.checks import MismatchError
from fnlhpc.pipeline.digests import file_digests
from fnlhpc.pipeline.inputs import ObservedMap, load_inputs
from fnlhpc.pipeline.trained import TrainedRun
from fnlhpc.store.directory import RunDirectory

_ROUNDING_IN_SIGMA = 0.02  # between processors, and between numbers of ranks


def measured_files(config: Config) -> dict[str, str]:
    """Return, by path, the digests of the inputs that shape the results and not the simulations."""
    paths = _measured_paths(config)
    names = list(map(str, paths))
    return dict(zip(names, file_digests(paths, listed_as=", ".join(names)), strict=True))


def refuse_stale_results(directory: RunDirectory, config: Config, *, nthreads: int = 1) -> None:
    """Refuse if a map or the template has changed since `train` ran with this configuration.

    Where the files are gone, nothing new can be taken for what was measured.
    """
    if not all(path.exists() for path in _measured_paths(config)):
        return
    if (recorded := directory.read_measured_files()) is None:
        changed = _changed_on_measuring(directory, config, nthreads)
    else:
        digests = measured_files(config)
        changed = [path for path, digest in digests.items() if recorded.get(path) != digest]
    if changed:
        raise InputError(
            f"The results in {directory.path} are not those of the present {' and '.join(changed)}"
            f", which has changed since. Run `fnlhpc train CONFIG --out {directory.path}` first."
        )


def _measured_paths(config: Config) -> list[Path]:
    paths = [*(channel.map for channel in config.channel), config.contaminants.template]
    return [path for path in paths if path]


def _changed_on_measuring(directory: RunDirectory, config: Config, nthreads: int) -> list[str]:
    """For a run that recorded no digests."""
    if not _measured_paths(config):
        return []
    inputs, trained = load_inputs(config), TrainedRun(directory.path, nthreads=nthreads)
    template, stored = inputs.template_uk, trained.models.template_uk
    if template is not None and stored is not None and not np.allclose(template, stored):
        return [str(config.contaminants.template)]
    if inputs.sky and not _gives(directory.read_results(), trained, inputs.sky):
        return [inputs.sky.source]
    return []


def _gives(results: dict[str, Any], trained: TrainedRun, sky: ObservedMap) -> bool:
    """Return whether the map gives these raw estimates, or fails the checks in the same words."""
    stored = results["estimators"]
    subtracted = any(entry["shifts"]["lensing_isw"].get("subtracted") for entry in stored.values())
    try:
        found = trained.measure(sky, is_channel=True, lensing_isw=subtracted)["estimators"]
    except MismatchError as error:
        return results["map"] is None and _problems(error.checks) == _problems(results["checks"])
    return results["map"] is not None and all(
        math.isclose(
            found[name]["fnl_raw"], entry["fnl_raw"], abs_tol=_ROUNDING_IN_SIGMA * entry["sigma"]
        )
        for name, entry in stored.items()
        if found[name]["fnl_raw"] is not None
    )


def _problems(checks: dict[str, Any] | None) -> list[str]:
    verdicts = (check for check in (checks or {}).values() if isinstance(check, dict))
    return [verdict["problem"] for verdict in verdicts if verdict.get("problem")]
