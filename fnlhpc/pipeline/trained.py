"""A trained run, applied to maps. Nothing here writes to its directory."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fnlhpc.diagnostics.contaminants import mean_shift
from fnlhpc.errors import InputError
from fnlhpc.estimators.calibration import NO_RESPONSE
from fnlhpc.estimators.estimate import Widening, estimate
from fnlhpc.pipeline import shifts
from fnlhpc.pipeline.arguments import Sky, checked
from fnlhpc.pipeline.checks import Checker, MismatchError, refuse_mismatch, refuse_wrong_unit
from fnlhpc.pipeline.counts import wanted_counts
from fnlhpc.pipeline.ensemble import read_ensemble
from fnlhpc.pipeline.inputs import ObservedMap, read_sky
from fnlhpc.pipeline.lensing import subtracts_lensing
from fnlhpc.pipeline.models import Models, training_prior
from fnlhpc.pipeline.results import describe_estimate, describe_estimator
from fnlhpc.pipeline.setup import Setup
from fnlhpc.store.directory import RunDirectory
from fnlhpc.wavelets.analyser import Analyser, Record, analyse, bank_moments, build_analyser
from fnlhpc.wavelets.moments import Moments


class TrainedRun:
    """The estimators of a run directory, ready for any map from the same instrument."""

    def __init__(self, path: str | os.PathLike[str], *, nthreads: int = 1) -> None:
        self.path, self._nthreads = Path(path), nthreads
        directory = RunDirectory(self.path)
        self.models = directory.read_models(Models)
        self.setup = directory.read_setup(Setup)
        self.config = self.models.config
        self.headline = min(self.models.estimators, key=lambda name: not name.endswith("/nn"))
        self.ensemble = read_ensemble(directory, self.config, self.setup)
        self.simulations = {
            name: self.ensemble.simulations(name, bank.layout)
            for name, bank in self.setup.banks.items()
        }
        self.estimators: dict[str, Widening] = {}
        self._lensing = {}
        for name, estimator in self.models.estimators.items():
            bank, simulations = self.setup.banks[_bank(name)], self.simulations[_bank(name)]
            prior = training_prior(self.config, bank)
            self.estimators[name] = Widening(estimator, simulations, prior)
            self._lensing[name] = shifts.lensing_shift(estimator, simulations, bank.lensing_isw)

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    @cached_property
    def analyser(self) -> Analyser:
        return build_analyser(self.setup.design)

    @cached_property
    def _checker(self) -> Checker:
        return Checker(self.config, self.setup, self.ensemble, _bank(self.headline))

    @checked
    def estimate(
        self,
        sky: Sky,
        *,
        unit: str | None = None,
        ordering: str | None = None,
        lensing_isw: bool | None = None,
        key_prefix: str = "",
    ) -> dict[str, Any]:
        """Return the results for a FITS file or an array, laid out as results.json is.

        An array needs `unit`, and is RING unless `ordering` says otherwise. `lensing_isw` says
        whether to subtract that shift: True for a real sky, False for most simulated ones.
        """
        model, channels = self.setup.sky, self.config.channel
        path = Path(sky).resolve() if isinstance(sky, str | os.PathLike) else None
        own = [channel for channel in channels if channel.map and channel.map.resolve() == path]
        if own and len(channels) == 1:
            unit, ordering = unit or own[0].unit, ordering or own[0].ordering
        observed = read_sky(
            sky,
            model.instrument,
            unit=unit,
            ordering=ordering,
            column=own[0].column if own else None,
            frame=model.frame,
            pixel_window=model.pixel_window,
            key_prefix=key_prefix,
        )
        return self.measure(observed, is_channel=bool(own), lensing_isw=lensing_isw)

    def measure(
        self, sky: ObservedMap, *, is_channel: bool, lensing_isw: bool | None = None
    ) -> dict[str, Any]:
        """Return the results for a map that has been read, or raise if it fails the checks."""
        subtract = subtracts_lensing(
            self.config,
            sky,
            is_channel=is_channel,
            asked=lensing_isw,
            shift=self._lensing[self.headline]["shift"],
            sigma=self.models.estimators[self.headline].sigma.value,
        )
        refuse_wrong_unit(self.setup, sky)
        # Our mocks have the noise of users' files, but not the signal.
        means = {} if sky.is_mock and self.config.simulations.maps else self._own_means
        record = self._analyse(sky.values_uk, means)
        moments = self._by_bank(record)
        checks = self.check(record)
        refuse_mismatch(self.config, self.setup, sky, checks)
        template = self.models.template_uk
        cleaned = (
            None
            if template is None
            else self._by_bank(self._analyse(sky.values_uk - template, means))
        )
        results = self.describe(moments)
        results.update(map=sky.source, checks=checks)
        for name, result in results["estimators"].items():
            bank, widening = _bank(name), self.estimators[name]
            offset = self.setup.banks[bank].lensing_isw if subtract else None
            try:
                result |= describe_estimate(widening.estimate(moments[bank], offset=offset))
            except InputError as error:
                results["unavailable"][name] = str(error)
                continue
            result["shifts"]["lensing_isw"]["subtracted"] = offset is not None
            if means:
                result["shifts"]["simulation_mean"]["subtracted"] = True
            if cleaned:
                result["shifts"]["template"] = shifts.template_shift(
                    widening, result["fnl"], cleaned[bank], offset
                )
        if results["unavailable"].keys() >= self.estimators.keys():
            raise MismatchError(results["unavailable"][self.headline], checks)
        return results

    def check(self, record: Record) -> dict[str, Any]:
        """Return the data checks of a map's statistics, at its best-fit f_NL if it has one."""
        bank, estimators = _bank(self.headline), self.models.estimators
        linear = estimators.get(f"{bank}/wls", estimators[self.headline])
        fit = estimate(linear, self._by_bank(record)[bank], self.setup.banks[bank].layout)
        if fit.near_edge[0]:
            return self._checker.check(record, fnl=0.0, growth=1.0)
        growth = max(float(fit.sigma_at_fnl[0] / fit.sigma[0]), 1.0)
        return self._checker.check(record, fnl=float(fit.fnl[0]), growth=growth)

    def describe(self, moments: dict[str, Moments] | None = None) -> dict[str, Any]:
        """Return the results that need no map. A map's `moments` serve to fit point sources."""
        design, template = self.setup.design, self.models.template_uk
        foreground = None if template is None or moments else self._analyse(template, {})
        sources = self._point_source_shifts(moments)
        estimators = {}
        for name, estimator in self.models.estimators.items():
            by_template = shifts.entry(None, reason="contaminants.template is not set")
            if foreground:
                cubic = foreground[f"{_bank(name)}/cubic"][0]
                by_template = shifts.entry(
                    mean_shift(estimator, self.simulations[_bank(name)], cubic)
                )
            estimators[name] = describe_estimator(estimator) | {
                "shifts": {
                    "lensing_isw": dict(self._lensing[name]),
                    "point_sources": sources[name],
                    "template": by_template,
                    **{key: dict(entry) for key, entry in self._own_mean_shifts[name].items()},
                }
            }
        wanted = (f"{bank}/{method}" for bank in self.setup.banks for method in ("nn", "wls"))
        return {
            "map": None,
            "bound": self.setup.bound,
            "headline": self.headline,
            "estimators": estimators,
            "unavailable": {name: NO_RESPONSE for name in wanted if name not in estimators},
            "checks": None,
            "nside": design.nside,
            "lmin": self.setup.lmin,
            "lmax": design.lmax,
            "f_sky": self.setup.sky.instrument.f_sky,
            "simulations": wanted_counts(self.config),
        }

    @cached_property
    def _own_means(self) -> dict[str, np.ndarray]:
        """By bank, the mean of users' own maps, less any lensing-ISW: that is accounted apart."""
        means = dict(self.ensemble.means)
        for name, bank in self.setup.banks.items():
            if self.config.simulations.lensing_isw and bank.lensing_isw is not None:
                means[name] = means[name] - bank.lensing_isw
        return means

    @cached_property
    def _own_mean_shifts(self) -> dict[str, dict[str, shifts.Entry]]:
        skies, means = self.config.simulations.gaussian, self._own_means
        return {
            name: {
                "simulation_mean": shifts.own_mean_shift(
                    estimator, self.simulations[_bank(name)], means[_bank(name)], skies=skies
                )
            }
            if means
            else {}
            for name, estimator in self.models.estimators.items()
        }

    def _analyse(self, sky: np.ndarray, means: dict[str, np.ndarray]) -> Record:
        record = analyse(self.analyser, [sky], nthreads=self._nthreads)
        for bank, mean in means.items():
            record[f"{bank}/cubic"] -= mean
        return record

    def _by_bank(self, record: Record) -> dict[str, Moments]:
        stacked = {name: values[None] for name, values in record.items()}
        return {bank: bank_moments(stacked, bank) for bank in self.setup.banks}

    def _point_source_shifts(self, moments: dict[str, Moments] | None) -> dict[str, shifts.Entry]:
        setting, estimators = self.config.contaminants.point_sources, self.models.estimators
        amplitude, reason = None, "contaminants.point_sources is not set"
        if setting == "fit":
            reason = "fitting point sources needs a map, and the smhw or matched wavelets"
            amplitude = (
                shifts.fit_point_sources(self.setup, self.simulations, moments) if moments else None
            )
        elif setting is not None:
            amplitude = (float(setting), 0.0)
        if amplitude is None:
            return {name: shifts.entry(None, reason=reason) for name in estimators}
        results = {}
        for name, estimator in estimators.items():
            theory = self.setup.banks[_bank(name)].point_sources
            templates = np.asarray(self.models.hw_sources) if theory is None else theory[None]
            simulations = self.simulations[_bank(name)]
            results[name] = shifts.point_source_shift(estimator, simulations, templates, amplitude)
        return results


def _bank(estimator_name: str) -> str:
    return estimator_name.partition("/")[0]
