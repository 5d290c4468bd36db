"""Run the checks of a map against a run's simulations."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from fnlhpc.diagnostics.large_scales import missing_large_scales
from fnlhpc.diagnostics.ordering import is_misordered
from fnlhpc.diagnostics.power import PowerModel
from fnlhpc.diagnostics.region_model import RegionModel
from fnlhpc.diagnostics.regions import RegionCheck, is_patchy
from fnlhpc.diagnostics.residuals import check_residuals
from fnlhpc.diagnostics.scales import check_scales
from fnlhpc.errors import InputError
from fnlhpc.theory.cubic import whitening_matrix
from fnlhpc.wavelets.setup import Setup
from fnlhpc.wavelets.statistics import Statistics, join

NOTE = (
    "Passing means that the map's power, by scale and by region, matches the simulations. "
    "It does not mean that the map is free of foregrounds."
)
_REGION_SKIES = 500  # more would sharpen little, and slow every `estimate`


class MismatchError(InputError):
    """A map that the simulations do not describe. `checks` holds the figures."""

    def __init__(self, message: str, checks: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.checks = checks


class Checker:
    """Compares maps with the "gaussian" and "pair" simulations of one run, and with one `bank`'s.

    With `expects_spots`, the user has declared a contaminant, so no compact excess is refused.
    """

    def __init__(
        self,
        setup: Setup,
        power: PowerModel,
        simulations: Mapping[str, Statistics],
        bank: str,
        *,
        expects_spots: bool,
    ) -> None:
        self._setup, self._power, self._bank = setup, power, bank
        self._expects_spots = expects_spots
        self._gaussian, self._pairs = (_needed(simulations[k], bank) for k in ("gaussian", "pair"))
        self._measures = _roughness(self._pairs).shape[1]
        self._regions = RegionModel(setup, power, self._measures)
        self._at = lru_cache(maxsize=8)(self._simulated)
        covariance = setup.banks[bank].covariance
        if covariance is None:
            self._whitening = np.diag(1 / self._cubic(self._at(0.0)[0]).std(axis=0))
        else:
            self._whitening = whitening_matrix(covariance)

    def __call__(self, sky: Statistics, *, fnl: float, growth: float) -> dict[str, Any]:
        """Return the verdicts on a map whose best fit is `fnl`, where σ is `growth` times wider."""
        skies, regions = self._at(round(fnl / self._setup.bound) * self._setup.bound)
        (power,), simulated = self._power.measured(sky), self._power.measured(skies)
        scales = check_scales(power, simulated, self._power)
        (own,), others = (each.of(self._bank).variance[:, 0] for each in (sky, skies))
        if not scales["problem"]:
            scales["problem"] = missing_large_scales(own, others, first_band=simulated[:, 0])
        slope = self._pairs.of(self._bank).cubic[:, 1].mean(axis=0)
        rough = _roughness(sky)[0, : self._measures]
        verdicts = {
            "scales": scales,
            "noise_pattern": regions.check(rough, growth=growth, expects_spots=self._expects_spots),
            "chi2": check_residuals(self._cubic(sky), self._cubic(skies), slope, self._whitening),
        }
        passed = not any(verdict["problem"] for verdict in verdicts.values())
        return {"passed": passed, "note": NOTE} | verdicts

    def _simulated(self, fnl: float) -> tuple[Statistics, RegionCheck]:
        """Return skies with this f_NL. A Gaussian one borrows the change it makes to a pair."""
        pairs, lenders = self._pairs.at(fnl), np.arange(len(self._gaussian)) % len(self._pairs)
        borrowed = {
            name: values + (pairs.arrays[name] - self._pairs.arrays[name][:, :1])[lenders]
            for name, values in self._gaussian.arrays.items()
        }
        skies = join([pairs, Statistics(borrowed)])
        return skies, RegionCheck(_roughness(skies[:_REGION_SKIES]), self._regions)

    def _cubic(self, skies: Statistics) -> np.ndarray:
        return self._setup.banks[self._bank].third_moments(skies.of(self._bank))


def explain_failure(checks: dict[str, Any], sky_uk: np.ndarray, power: PowerModel) -> str:
    """Return what is wrong with a map that failed, and put any plainer cause into its `checks`."""
    failed = [checks[key] for key in ("scales", "noise_pattern", "chi2") if checks[key]["problem"]]
    if cause := plain_cause(sky_uk, np.array(checks["noise_pattern"]["details"]["ratio"]), power):
        failed[0]["problem"] = cause
        return cause
    # A fault in one region also changes the whole sky's power, and the reverse, so both are told.
    told = [verdict for verdict in failed if verdict is not checks["chi2"]] or failed
    return " Also, ".join(verdict["problem"] for verdict in told)


def plain_cause(sky_uk: np.ndarray, cell_ratio: np.ndarray, power: PowerModel) -> str | None:
    """Return a cause that would trip any check, and that the checks themselves cannot name."""
    if is_misordered(sky_uk[0], power.survey.mask):
        return (
            "it is smoother when its pixels are read in the other order, so the ordering (RING "
            "or NESTED) is the likely cause. Correct the header's ORDERING, or `ordering`."
        )
    if is_patchy(cell_ratio, power.area):
        return (
            "a small part of the kept sky holds most of its small-scale power. Foregrounds outside "
            "the mask are the likely cause: check that the map's frame is the mask's, or widen it."
        )
    return None


def _needed(skies: Statistics, bank: str) -> Statistics:
    names = [name for name in skies.arrays if name.startswith(("checks/", f"{bank}/"))]
    return replace(skies, arrays={name: skies.arrays[name] for name in names})


def _roughness(skies: Statistics) -> np.ndarray:
    """Return the (skies, measures, cells) roughness. The format leaves the Laplacians optional."""
    finest = skies.arrays["checks/fine_variance"][:, :1]
    others = skies.arrays.get("checks/laplacian_variance", finest[..., :0])[:, 0]
    others = others.reshape(len(finest), others.shape[1] // finest.shape[2], finest.shape[2])
    return np.concatenate([finest, others], axis=1, dtype=np.float32)
