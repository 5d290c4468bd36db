"""The last stage: write the figures, the tables and, last, the page."""

import math

import numpy as np

from fnlhpc.config.load import dump_config
from fnlhpc.diagnostics.checks import MismatchError
from fnlhpc.errors import InputError
from fnlhpc.estimators.architecture import learning_curve
from fnlhpc.files.observed import read_template
from fnlhpc.files.sky import ObservedMap
from fnlhpc.pipeline.estimate import measure
from fnlhpc.progress import announce
from fnlhpc.result import verdicts_of
from fnlhpc.store.run import Run

# What may differ between processors, and between numbers of ranks.
_ROUNDING_IN_SIGMA, _ROUNDING_IN_POWER = 0.02, 0.02


def report(run: Run, *, is_fresh: bool = False) -> None:
    """Write the report of a trained run. `is_fresh` says that `run` has just measured its map."""
    comm, directory = run.comm, run.directory
    if not is_fresh:
        comm.on_root(lambda: _require_own_results(run))
    announce("Writing the report", comm=comm)
    if not comm.on_root(lambda: run.stored_lines(directory.learning_curve)):
        run.share("setup", "simulations", "training_id")
        curves = {
            name: list(learning_curve(run.untrained(name), comm)) for name in run.setup.main_banks
        }
        stored = {"training": run.training_id, "wavelets": curves}
        comm.on_root(lambda: directory.write_json(directory.learning_curve, stored))

    def write() -> None:
        from fnlhpc.report.page import build_report  # matplotlib, on root alone

        directory.write_report(*build_report(run, directory.write_config(run.config_toml)))

    comm.on_root(write)


def _require_own_results(run: Run) -> None:
    """Refuse to show a configuration, a map or a template under the results of another."""
    directory, config = run.directory, run.config
    fix = f"Run `fnlhpc train CONFIG --out {directory.path}` first."
    for needed in (directory.models, directory.results):
        if not needed.is_file():
            raise InputError(f"{needed} does not exist, so there is nothing to report. {fix}")
    if dump_config(run.trained_config) != dump_config(config):
        raise InputError(f"The results in {directory.path} are from another configuration. {fix}")
    if run.own_means and run.results.map and "simulation_mean" not in run.results.shifts:
        raise InputError(f"Those results still hold the mean of your own simulations. {fix}")
    path, stored, changed = config.contaminants.template, run.models.template_uk, None
    template = read_template(config, run.setup.survey) if path and path.exists() else None
    if template is not None and stored is not None and not np.allclose(template, stored):
        changed = str(path)
    elif run.observed and not _gives_the_results(run, run.observed):
        changed = run.observed.source
    if changed:
        raise InputError(
            f"The results in {directory.path} are not those of the present {changed}, which has "
            f"changed since. {fix}"
        )


def _gives_the_results(run: Run, sky: ObservedMap) -> bool:
    """Measure the map again. It is the one that is then drawn, so it cannot change in between."""
    stored = run.results
    subtracted = any(entry.shifts.lensing_isw.subtracted for entry in stored.estimators.values())
    try:
        found = measure(run, sky, lensing_isw=subtracted)
    except MismatchError as error:
        found = {"map": None, "checks": error.checks, "shapes": {}}  # type: ignore[assignment]
    if bool(found["map"]) != bool(stored.map) or not (found["checks"] and stored.checks):
        return not (found["map"] or stored.map or found["checks"] or stored.checks)
    names = [name for name in verdicts_of(stored.checks) if name.startswith("scales")]
    now, then = (
        np.hstack([each["checks"][name]["details"]["ratio"] for name in names])
        for each in (found, stored)
    )
    estimates = (
        (entry.fnl_raw, stored.shapes[shape].estimators[name].fnl_raw, entry.sigma)
        for shape, own in found["shapes"].items()
        for name, entry in own.estimators.items()
    )
    return np.allclose(now, then, rtol=_ROUNDING_IN_POWER) and all(
        None in (one, other) or math.isclose(one, other, abs_tol=_ROUNDING_IN_SIGMA * sigma)
        for one, other, sigma in estimates
    )
