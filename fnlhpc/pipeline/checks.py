"""Run the checks of a map against a run's simulations."""

from dataclasses import asdict, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fnlhpc.config.schema import Config
from fnlhpc.diagnostics.large_scales import missing_large_scales
from fnlhpc.diagnostics.ordering import is_misordered
from fnlhpc.diagnostics.regions import RegionCheck, is_patchy
from fnlhpc.diagnostics.residuals import check_residuals
from fnlhpc.diagnostics.scales import check_scales, gross_mismatch
from fnlhpc.errors import InputError
from fnlhpc.pipeline.check_models import power_model, powers, regional, regions_model
from fnlhpc.pipeline.ensemble import Ensemble
from fnlhpc.pipeline.inputs import ObservedMap
from fnlhpc.pipeline.setup import Setup
from fnlhpc.pipeline.simulator import Simulator
from fnlhpc.sky.instrument import mean_beam, mean_noise_spectrum
from fnlhpc.theory.cubic import whitening_matrix
from fnlhpc.wavelets.analyser import Record, analyse, bank_moments, build_analyser
from fnlhpc.wavelets.dipole import plan_dipole, remove_dipole
from fnlhpc.wavelets.moments import third_moments

NOTE = (
    "Passing means that the map's power, by scale and by region, matches the simulations. "
    "It does not mean that the map is free of foregrounds."
)
_GROSS_RMS_RATIO = 30.0
_FIRST_SKIES = 4
_REGION_SKIES = 500  # more would sharpen little, and slow every `estimate`


class MismatchError(InputError):
    """A map that the simulations do not describe. `checks` holds the figures."""

    def __init__(self, message: str, checks: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.checks = checks


class Checker:
    """Compares maps with the simulations of one run."""

    def __init__(self, config: Config, setup: Setup, ensemble: Ensemble, bank: str) -> None:
        self._setup, self._ensemble, self._bank = setup, ensemble, bank
        self._expects_spots = bool(config.contaminants.given("point_sources", "template"))
        self._power = power_model(config, setup)
        self._measures = regional(ensemble.kinds["pair"]).shape[-2]
        self._regions = regions_model(setup, self._power, self._measures)
        self._at = lru_cache(maxsize=8)(self._simulated)
        prior = setup.banks[bank].prior
        if prior is None:
            self._whitening = np.diag(1 / self._at(0.0)[2].std(axis=0))
        else:
            self._whitening = whitening_matrix(prior.covariance)
        self._slope = ensemble.kinds["pair"][f"{bank}/cubic"][:, 1].mean(axis=0)

    def check(self, record: Record, *, fnl: float, growth: float) -> dict[str, Any]:
        """Return the verdicts on a map whose best fit is `fnl`, where σ is `growth` times wider."""
        setup = self._setup
        power, regions, cubic, variance = self._at(round(fnl / setup.bound) * setup.bound)
        own = {name: values[None] for name, values in record.items()}
        scales = check_scales(powers(setup, record)[0], power, self._power)
        problem = scales.problem or missing_large_scales(
            record[f"{self._bank}/variance"][0], variance, first_band=power[:, 0]
        )
        verdicts = {
            "scales": replace(scales, problem=problem),
            "noise_pattern": regions.check(
                regional(record)[0, : self._measures],
                growth=growth,
                expects_spots=self._expects_spots,
            ),
            "chi2": check_residuals(self._cubic(own), cubic, self._slope, self._whitening),
        }
        passed = not any(verdict.problem for verdict in verdicts.values())
        return {"passed": passed, "note": NOTE} | {k: asdict(v) for k, v in verdicts.items()}

    def _simulated(self, fnl: float) -> tuple[np.ndarray, RegionCheck, np.ndarray, np.ndarray]:
        """Return what each check expects of skies with this f_NL."""
        names = [n for n in self._ensemble.kinds["pair"] if n.startswith(("checks", self._bank))]
        skies = {name: self._ensemble.at_fnl(name, fnl)[:, None] for name in names}
        regions = RegionCheck(regional(skies)[:_REGION_SKIES, 0].astype(np.float32), self._regions)
        variance = skies[f"{self._bank}/variance"][:, 0]
        return powers(self._setup, skies)[:, 0], regions, self._cubic(skies), variance

    def _cubic(self, skies: Record) -> np.ndarray:
        return third_moments(bank_moments(skies, self._bank), self._setup.banks[self._bank].layout)


def refuse_mismatch(config: Config, setup: Setup, sky: ObservedMap, checks: dict[str, Any]) -> None:
    """Refuse a map that failed a check, with the likeliest cause."""
    if checks["passed"]:
        return
    failed = [v for v in checks.values() if isinstance(v, dict) and v["problem"]]
    if cause := _plain_cause(setup, sky, checks["noise_pattern"]["details"]["ratio"]):
        failed[0]["problem"] = cause
    # A fault in one region also changes the whole sky's power, and the reverse, so both are told.
    told = failed[:1] if cause else [v for v in failed if v is not checks["chi2"]] or failed
    message = " Also, ".join(verdict["problem"] for verdict in told)
    message += _doubt_own_files(config)
    raise MismatchError(f"{sky.source} does not match the simulations: {message}", checks)


def refuse_gross_mismatch(config: Config, setup: Setup, sky: ObservedMap) -> None:
    """Refuse a map whose spectrum is plainly wrong, before any simulation is spent on it."""
    refuse_wrong_unit(setup, sky)
    if config.simulations.gaussian < _FIRST_SKIES:
        return
    analyser = build_analyser(replace(setup.design, windows={}, hw_levels=0))
    simulator = Simulator(setup.sky, config.simulations, seed=config.seed)
    own = analyse(analyser, [sky.values_uk])
    few = [analyse(analyser, simulator.parts("gaussian", index)) for index in range(_FIRST_SKIES)]
    problem = gross_mismatch(
        powers(setup, own)[0],
        np.concatenate([powers(setup, record) for record in few]),
        power_model(config, setup),
        f_sky=setup.sky.instrument.f_sky,
        bound=setup.bound,
    )
    if problem:
        expected = np.mean([record["checks/fine_variance"][0] for record in few], axis=0)
        ratio = own["checks/fine_variance"][0] / np.where(expected > 0, expected, 1)
        problem = (_plain_cause(setup, sky, ratio) or problem) + _doubt_own_files(config)
        raise MismatchError(f"{sky.source} does not match the configuration: {problem}")


def _doubt_own_files(config: Config) -> str:
    """Return a sentence for a run on users' own maps, which are as likely wrong as the data."""
    table = config.simulations
    if table.maps and table.noise_maps:
        rule = "simulations.maps hold the signal alone, and noise_maps the noise alone"
    elif table.maps:
        rule = "simulations.maps hold both signal and noise"
    elif table.noise_maps:
        rule = "simulations.noise_maps hold the noise alone"
    else:
        return ""
    return f" The fault may instead be in your simulations: check their unit, and that {rule}."


def _plain_cause(setup: Setup, sky: ObservedMap, cell_ratio: ArrayLike) -> str | None:
    """Return a cause that would trip any check, and that the checks themselves cannot name."""
    if is_misordered(sky.values_uk, setup.design.mask):
        return (
            "it is smoother when its pixels are read in the other order, so the ordering (RING "
            "or NESTED) is the likely cause. Correct the header's ORDERING, or `ordering`."
        )
    if is_patchy(np.asarray(cell_ratio), setup.cell_area):
        return (
            "a small part of the kept sky holds most of its small-scale power. Foregrounds outside "
            "the mask are the likely cause: check that the map's frame is the mask's, or widen it."
        )
    return None


def refuse_wrong_unit(setup: Setup, sky: ObservedMap) -> None:
    """Refuse a map whose rms is absurd, which needs no simulations and so wastes none."""
    instrument, cl = setup.sky.instrument, setup.sky.cl
    spectrum = (
        cl * mean_beam(instrument)[: cl.size] ** 2 + mean_noise_spectrum(instrument)[: cl.size]
    )
    expected = np.sqrt((2 * np.arange(cl.size) + 1) @ spectrum / (4 * np.pi))
    flattened = remove_dipole(plan_dipole(instrument.mask, instrument.nside), sky.values_uk)
    rms = flattened[instrument.mask].std(dtype=np.float64)
    if not 1 / _GROSS_RMS_RATIO < rms / expected < _GROSS_RMS_RATIO:
        raise MismatchError(
            f"{sky.source} has an rms of {rms:.3g} µK outside the mask, where {expected:.3g} is "
            "expected. The unit is the likely cause: check it, and that the map is not blank."
        )
