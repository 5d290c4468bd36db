"""A trained run, applied to maps. Nothing here writes to its directory."""

import os
from contextlib import suppress
from typing import Any

import numpy as np

from fnlhpc.config.arguments import Skies, checked
from fnlhpc.config.lensing import subtracts_lensing
from fnlhpc.config.values import Ordering, Unit
from fnlhpc.diagnostics import shifts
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

Means = dict[str, np.ndarray]

_FROM_THE_MAP = ("fnl", "fnl_error", "fnl_raw", "interval68", "interval95", "sigma_at_fnl")
_TOO_BRIGHT = "contaminants.template is too bright to leave a measurable sky; check its unit"


class TrainedRun(Run):
    """The estimators of a run directory, ready for any map of the same survey. `load` makes one.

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
                return Result(
                    map=source if isinstance(source, str) else "array", refused=str(error)
                )

        return list(map(one_of_many, sky)) if isinstance(sky, list) else one(sky)


def measure(run: Run, sky: ObservedMap, *, lensing_isw: bool | None = None) -> Result:
    """Return the results for a map that has been read, or raise if it fails the checks."""
    subtracted = _to_subtract(run, sky, lensing_isw)
    if problem := wrong_unit(run.analyser.sphere, sky.values_uk):
        raise MismatchError(f"{sky.source} does not match the simulations: {problem}")
    statistics = _analyse(run, sky.values_uk, subtracted[:-1])
    checks = _check(run, statistics, sky)
    results = describe(run, statistics)
    results.update(map=sky.source, checks=Result(checks))
    template = run.models.template_uk
    cleaned = None if template is None else _analyse(run, sky.values_uk - template, subtracted)
    statistics = statistics.less(subtracted[-1])
    for name, entry in results.estimators.items():
        bank, method = name.split("/")
        try:
            found = run.estimators[bank].estimate(statistics.of(bank), method)
        except InputError as error:
            results.unavailable[name] = str(error)
            continue
        entry.update({key: _finite(values[0]) for key, values in found.items()})
        for key, means in zip(("simulation_mean", "lensing_isw"), subtracted, strict=True):
            if f"{bank}/cubic" in means:
                entry.shifts[key]["subtracted"] = True
        if cleaned:
            entry.shifts["template"] = Result(shifts.entry(reason=_TOO_BRIGHT))
            with suppress(InputError):
                without = run.estimators[bank].estimate(cleaned.of(bank), method)["fnl"][0]
                entry.shifts["template"] = Result(shifts.entry(entry.fnl - float(without)))
    if results.unavailable.keys() >= results.estimators.keys():
        raise MismatchError(results.unavailable[run.headline], checks)
    return results


def describe(run: Run, sky: Statistics | None = None) -> Result:
    """Return the results that need no map. A map's statistics serve to fit point sources."""
    survey, template = run.setup.survey, run.models.template_uk
    foreground = None if template is None or sky else _analyse(run, template, ())
    amplitude = _source_amplitude(run, sky)
    estimators = {
        f"{bank}/{name}": {
            **dict.fromkeys(_FROM_THE_MAP),
            **method.calibration.summary(),
            "fnl_range": _finite(method.fnl_range),
            "normalisation": estimator.options.normalisation,
            "linear_term": estimator.options.linear_term,
            "shifts": _shifts(run, bank, name, amplitude, foreground),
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


def _analyse(run: Run, sky_uk: np.ndarray, subtracted: tuple[Means, ...]) -> Statistics:
    statistics = run.analyser(Realisation(sky_uk), nthreads=run.nthreads)
    for means in subtracted:
        statistics = statistics.less(means)
    return statistics


def _to_subtract(run: Run, sky: ObservedMap, asked: bool | None) -> tuple[Means, Means]:
    """Return the third moments to take from a map: its simulations' mean, and lensing's."""
    bank, method = run.headline.split("/")
    estimator, banks = run.estimators[bank], run.setup.banks
    shift = shifts.lensing_shift(estimator, method)["shift"] or 0.0
    sigma = estimator.methods[method].calibration.sigma.value
    is_lensed = subtracts_lensing(
        run.config, sky.source, is_real=sky.is_real, asked=asked, shift=shift, sigma=sigma
    )
    lensing = {
        f"{k}/cubic": v.means["lensing_isw"] for k, v in banks.items() if v.means and is_lensed
    }
    # Our mocks have the noise of users' files, but not the signal.
    own = {} if sky.is_mock and run.config.simulations.maps else _own_means(run)
    return {f"{name}/cubic": mean for name, mean in own.items()}, lensing


def _own_means(run: Run) -> Means:
    """Return, by bank, the mean of users' own maps, less any lensing-ISW: that is told apart."""
    is_lensed, banks = bool(run.config.simulations.lensing_isw), run.setup.banks
    return {
        k: v - is_lensed * banks[k].means.get("lensing_isw", 0) for k, v in run.own_means.items()
    }


def _check(run: Run, statistics: Statistics, sky: ObservedMap) -> dict[str, Any]:
    """Return the data checks at the map's best-fit f_NL, or raise if it fails them."""
    bank, name = run.headline.split("/")
    estimator = run.estimators[bank]
    linear = estimator.methods.get("wls", estimator.methods[name])
    fit, fnl, growth = linear(estimator.inputs(statistics.of(bank))), 0.0, 1.0
    if not fit["is_saturated"][0]:
        fnl, growth = fit["fnl"][0], max(fit["sigma_at_fnl"][0] / linear.calibration.sigma.value, 1)
    checks = run.checker(statistics, fnl=float(fnl), growth=float(growth))
    if not checks["passed"]:
        problem = explain_failure(checks, sky.values_uk, run.power) + doubt_own_files(run.config)
        raise MismatchError(f"{sky.source} does not match the simulations: {problem}", checks)
    return checks


def _source_amplitude(run: Run, sky: Statistics | None) -> tuple[float, float] | str:
    """Return the point sources' bispectrum and its error, or the reason that there is none."""
    setting = run.config.contaminants.point_sources
    if setting == "fit":
        fitted = shifts.fit_sources(run.estimators, sky) if sky else None
        return fitted or "fitting point sources needs a map, and a bank that theory knows"
    return "contaminants.point_sources is not set" if setting is None else (float(setting), 0.0)


def _shifts(
    run: Run,
    bank: str,
    method: str,
    amplitude: tuple[float, float] | str,
    foreground: Statistics | None,
) -> dict[str, Any]:
    estimator = run.estimators[bank]
    found = {"lensing_isw": shifts.lensing_shift(estimator, method)}
    if isinstance(amplitude, str):
        found["point_sources"] = shifts.entry(reason=amplitude)
    else:
        theory = estimator.bank.means
        means = theory["point_sources"][None] if theory else run.models.source_means[bank]
        found["point_sources"] = shifts.source_shift(estimator, method, means, amplitude)
    found["template"] = shifts.entry(reason="contaminants.template is not set")
    if foreground:
        found["template"] = shifts.entry(estimator.shift(foreground.of(bank).cubic[0, 0], method))
    if run.own_means:
        error = (
            estimator.methods[method].calibration.sigma.value / run.config.simulations.gaussian**0.5
        )
        found["simulation_mean"] = shifts.entry(
            estimator.shift(_own_means(run)[bank], method), error=error
        )
    return found


def _finite(values: Any) -> Any:
    """JSON has no infinity, so an open end or an unlimited range is None."""
    return np.ma.masked_invalid(values).tolist()
