"""From a map to its result: read it, analyse it, check it and estimate. Nothing is written."""

import os
from typing import Any

import numpy as np

from fnlhpc import contaminants
from fnlhpc.config.arguments import Skies, checked
from fnlhpc.config.values import Ordering, Unit
from fnlhpc.diagnostics.checks import MismatchError, explain_failure
from fnlhpc.diagnostics.preflight import wrong_unit
from fnlhpc.errors import InputError
from fnlhpc.estimators.calibration import NO_RESPONSE
from fnlhpc.estimators.estimator import METHODS
from fnlhpc.files.sky import ObservedMap, read_map
from fnlhpc.files.vetting import doubt_own_files
from fnlhpc.result import Result
from fnlhpc.sky.realisation import Realisation
from fnlhpc.store.run import Run
from fnlhpc.wavelets.statistics import Statistics

_FROM_THE_MAP = ("fnl", "fnl_error", "fnl_raw", "interval68", "interval95", "sigma_at_fnl")


class TrainedRun(Run):
    """The estimators of a run directory, ready for any map of the same survey. `load` makes one.

    Parameters
    ----------
    path : path
        The run directory.
    config : Config, optional
        By default, the one that it was trained under.
    comm : Communicator, optional
        By default, this process alone.
    nthreads : int, optional

    Attributes
    ----------
    results : Result
        Those of the run's own map.
    config : Config
    setup : Setup
        The survey, and the banks.
    """

    def __repr__(self) -> str:
        return f"TrainedRun({os.fspath(self)!r})"

    @checked
    def estimate(
        self,
        sky: Skies,
        *,
        unit: Unit | None = None,
        ordering: Ordering | None = None,
        lensing_isw: bool | None = None,
        key_prefix: str = "",
    ) -> Any:
        """Measure f_NL in one map, or in each of many.

        Parameters
        ----------
        sky : path, (npix,) array, list of those, or (maps, npix) array
            HEALPix maps at the run's nside or finer. A (3, npix) array is one map's I, Q and U;
            give three temperature maps as a list.
        unit : "K", "mK" or "uK"
            For an array, or a file whose header has none.
        ordering : "RING" or "NESTED"
            Likewise. An array is RING by default.
        lensing_isw : bool, optional
            Whether to subtract that shift: True for a real sky, False for most simulated ones.
        key_prefix : str
            Put before "unit" and "ordering" in messages, such as "--".

        Returns
        -------
        Result, or list of Result
            Laid out as results.json is. In a list, a map that is refused has only "map" and
            "refused", the reason, so that it costs the others nothing.

        Raises
        ------
        InputError
            If a single map cannot be read, or does not match the simulations.
        """

        def one(source: Any) -> Result:
            observed = read_map(source, self.config, self.setup.survey, unit, ordering, key_prefix)
            return measure(self, observed, lensing_isw=lensing_isw)

        def one_of_many(source: Any) -> Result:
            try:
                return one(source)
            except InputError as error:
                name = source if isinstance(source, str) else "array"
                return Result(map=name, refused=str(error))

        return list(map(one_of_many, sky)) if isinstance(sky, list) else one(sky)


def measure(run: Run, sky: ObservedMap, *, lensing_isw: bool | None = None) -> Result:
    """Return the results for a map that has been read, or raise if it fails the checks."""
    mean = contaminants.mean_to_subtract(run, is_mock=sky.is_mock)
    lensing = contaminants.lensing_to_subtract(
        run, sky.source, is_real=sky.is_real, asked=lensing_isw
    )
    if problem := wrong_unit(run.analyser.sphere, sky.values_uk):
        raise MismatchError(f"{sky.source} does not match the simulations: {problem}")

    statistics = run.analyser(Realisation(sky.values_uk), nthreads=run.nthreads).less(mean)
    cleaned, template = None, run.models.template_uk
    if template is not None:
        cleaned = run.analyser(Realisation(sky.values_uk - template), nthreads=run.nthreads)
    checks = _check(run, statistics, sky)
    results = Result(describe(run, statistics), map=sky.source, checks=checks)
    _add_estimates(run, results, statistics.less(lensing))
    contaminants.note_shifts(run, results, cleaned, mean, lensing)
    return results


def describe(run: Run, sky: Statistics | None = None) -> Result:
    """Return the results that need no map. A map's statistics serve to fit point sources."""
    survey, shifts = run.setup.survey, contaminants.expected_shifts(run, sky)
    estimators = {
        f"{bank}/{name}": {
            **dict.fromkeys(_FROM_THE_MAP),
            **method.calibration.summary(),
            "fnl_range": _finite(method.fnl_range),
            "normalisation": estimator.options.normalisation,
            "linear_term": estimator.options.linear_term,
            "shifts": shifts[f"{bank}/{name}"],
        }
        for bank, estimator in run.estimators.items()
        for name, method in estimator.methods.items()
    }
    wanted = (f"{bank}/{method}" for bank in run.setup.banks for method in METHODS)
    return Result(
        map=None,
        bound=run.setup.bound,
        headline=run.headline,
        estimators=estimators,
        unavailable={name: NO_RESPONSE for name in wanted if name not in estimators},
        checks=None,
        **{name: getattr(survey, name) for name in ("nside", "lmin", "lmax", "f_sky")},
        simulations=run.config.simulations.counts,
    )


def check_at_best_fit(run: Run, statistics: Statistics) -> dict[str, Any]:
    """Return the data checks of one map's statistics, at its best-fit f_NL."""
    bank, name = run.headline.split("/")
    estimator = run.estimators[bank]
    linear = estimator.methods.get("wls", estimator.methods[name])
    fit = linear(estimator.inputs(statistics.of(bank)))
    fnl, growth = 0.0, 1.0  # of σ, from f_NL = 0 to the best fit
    if not fit["is_saturated"][0]:
        fnl = fit["fnl"][0]
        growth = max(fit["sigma_at_fnl"][0] / linear.calibration.sigma.value, 1)
    return run.checker(statistics, fnl=float(fnl), growth=float(growth))


def _check(run: Run, statistics: Statistics, sky: ObservedMap) -> dict[str, Any]:
    """Return the data checks, or raise if the map fails them."""
    checks = check_at_best_fit(run, statistics)
    if not checks["passed"]:
        problem = explain_failure(checks, sky.values_uk, run.power) + doubt_own_files(run.config)
        raise MismatchError(f"{sky.source} does not match the simulations: {problem}", checks)
    return checks


def _add_estimates(run: Run, results: Result, statistics: Statistics) -> None:
    """Give each estimator its f_NL, or the reason that it has none. Raise if none has one."""
    for name, entry in results.estimators.items():
        bank, method = name.split("/")
        try:
            found = run.estimators[bank].estimate(statistics.of(bank), method)
            entry.update({key: _finite(values[0]) for key, values in found.items()})
        except InputError as error:
            results.unavailable[name] = str(error)
    if results.unavailable.keys() >= results.estimators.keys():
        raise MismatchError(results.unavailable[run.headline], results.checks)


def _finite(values: Any) -> Any:
    """JSON has no infinity, so an open end or an unlimited range is None."""
    return np.ma.masked_invalid(values).tolist()
