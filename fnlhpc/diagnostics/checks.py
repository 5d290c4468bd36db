"""Run the checks of a map against a run's simulations."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from fnlhpc.diagnostics.large_scales import missing_large_scales
from fnlhpc.diagnostics.ordering import is_misordered
from fnlhpc.diagnostics.polarisation import check_bb, check_te
from fnlhpc.diagnostics.power import PowerModel
from fnlhpc.diagnostics.region_model import RegionModel
from fnlhpc.diagnostics.regions import RegionCheck, is_patchy
from fnlhpc.diagnostics.residuals import check_residuals
from fnlhpc.diagnostics.scales import check_scales
from fnlhpc.errors import InputError
from fnlhpc.result import verdicts_of
from fnlhpc.theory.cubic import whitening_matrix
from fnlhpc.wavelets.check_sums import GROUPS
from fnlhpc.wavelets.setup import Setup
from fnlhpc.wavelets.statistics import EXACT_SHAPE, Statistics, join

NOTE = (
    "Passing means that the map's power, by scale and by region, matches the simulations. "
    "It does not mean that the map is free of foregrounds."
)
_REGION_SKIES = 500  # more would sharpen little, and slow every `estimate`
# What each field adds to the names of its checks.
SUFFIXES = {"T": "", "E": "_E"}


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
        powers: Mapping[str, PowerModel],
        simulations: Mapping[str, Statistics],
        bank: str,
        *,
        expects_spots: bool,
    ) -> None:
        self._setup, self._powers, self._bank = setup, powers, bank
        self._expects_spots = expects_spots
        # Each field's large scales are judged on its own bank, or else with the last field's.
        own_banks = {
            field: f"{bank}-{field}" for field in powers if f"{bank}-{field}" in setup.banks
        }
        self._large_scale_banks = own_banks or {setup.fields[-1]: bank}
        needed = [bank, *own_banks.values()]
        self._gaussian, self._pairs = (
            _needed(simulations[k], needed) for k in ("gaussian", "pair")
        )
        self._measures = _roughness(self._pairs, next(iter(powers.values()))).shape[1]
        self._regions = {
            f: RegionModel(setup, power, self._measures) for f, power in powers.items()
        }
        self._at = lru_cache(maxsize=8)(self._simulated)
        covariance = setup.banks[bank].covariance
        if covariance is None:
            self._whitening = np.diag(1 / self._cubic(self._at(0.0)[0]).std(axis=0))
        else:
            self._whitening = whitening_matrix(covariance)

    def __call__(self, sky: Statistics, *, fnl: float, growth: float) -> dict[str, Any]:
        """Return the verdicts on a map whose best fit is `fnl`, where σ is `growth` times wider.

        That is the local fit: no other shape changes a sky's power.
        """
        step = self._setup.bounds.get(EXACT_SHAPE, 1.0)
        (skies, regions), verdicts = self._at(round(fnl / step) * step), dict[str, Any]()
        if "E" in self._powers:  # first, since a wrong TE also changes the wavelet maps' power
            verdicts["te"] = check_te(sky, skies, self._powers["E"])
        for field, model in self._powers.items():
            (power,), simulated = model.measured(sky), model.measured(skies)
            scales = check_scales(power, simulated, model)
            bank = self._large_scale_banks.get(field)
            if bank and not (scales["problem"] or any(v["problem"] for v in verdicts.values())):
                (own,), others = (each.of(bank).variance[:, 0] for each in (sky, skies))
                first_band = simulated[:, 0]
                scales["problem"] = missing_large_scales(
                    own, others, first_band=first_band, fields=self._setup.banks[bank].fields
                )
            rough = _roughness(sky, model)[0, : self._measures]
            pattern = regions[field].check(rough, growth=growth, expects_spots=self._expects_spots)
            if warning := pattern["details"]["warning"]:
                pattern["details"]["warning"] = model.prefix + warning
            for name, found in (("scales", scales), ("noise_pattern", pattern)):
                found["problem"] = found["problem"] and model.prefix + found["problem"]
                verdicts[name + SUFFIXES[field]] = found
        if "E" in self._powers:
            verdicts["bb"] = check_bb(sky, skies, self._powers["E"])
        slopes = self._pairs.of(self._bank).cubic[:, 1 : 1 + len(self._pairs.shapes)].mean(axis=0)
        verdicts["chi2"] = check_residuals(
            self._cubic(sky), self._cubic(skies), slopes, self._whitening
        )
        passed = not any(verdict["problem"] for verdict in verdicts.values())
        return {"passed": passed, "note": NOTE} | verdicts

    def _simulated(self, fnl: float) -> tuple[Statistics, dict[str, RegionCheck]]:
        """Return skies with this f_NL. A Gaussian one borrows the change it makes to a pair."""
        pairs = self._pairs.at([fnl * (name == EXACT_SHAPE) for name in self._pairs.shapes])
        lenders = np.arange(len(self._gaussian)) % len(self._pairs)
        borrowed = {
            name: values + (pairs.arrays[name] - self._pairs.arrays[name][:, :1])[lenders]
            for name, values in self._gaussian.arrays.items()
        }
        skies = join([pairs, Statistics(borrowed)])
        return skies, {
            field: RegionCheck(_roughness(skies[:_REGION_SKIES], power), self._regions[field])
            for field, power in self._powers.items()
        }

    def _cubic(self, skies: Statistics) -> np.ndarray:
        return self._setup.banks[self._bank].third_moments(skies.of(self._bank))


def explain_failure(
    checks: dict[str, Any], sky_uk: np.ndarray, powers: Mapping[str, PowerModel]
) -> str:
    """Return what is wrong with a map that failed, and put any plainer cause into its `checks`."""
    failed = [verdict for verdict in verdicts_of(checks).values() if verdict["problem"]]
    for field, power in powers.items():
        cell_ratio = np.array(checks[f"noise_pattern{SUFFIXES[field]}"]["details"]["ratio"])
        if cause := plain_cause(sky_uk, cell_ratio, power):
            failed[0]["problem"] = power.prefix + cause
            return failed[0]["problem"]
    # A fault in one region also changes the whole sky's power, and the reverse, so both are told.
    told = [verdict for verdict in failed if verdict is not checks["chi2"]] or failed
    return " Also, ".join(verdict["problem"] for verdict in told)


def plain_cause(sky_uk: np.ndarray, cell_ratio: np.ndarray, power: PowerModel) -> str | None:
    """Return a cause that would trip any check, and that the checks themselves cannot name."""
    if is_misordered(sky_uk["TE".index(power.survey.fields)], power.survey.mask):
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


def _needed(skies: Statistics, banks: list[str]) -> Statistics:
    groups = [*GROUPS.values(), *banks]
    names = [name for name in skies.arrays if name.partition("/")[0] in groups]
    return replace(skies, arrays={name: skies.arrays[name] for name in names})


def _roughness(skies: Statistics, power: PowerModel) -> np.ndarray:
    """Return a field's (skies, measures, cells) roughness. The Laplacians are optional."""
    arrays = skies.of(power.group).arrays
    finest = arrays["fine_variance"][:, :1]
    others = arrays.get("laplacian_variance", finest[..., :0])[:, 0]
    others = others.reshape(len(finest), others.shape[1] // finest.shape[2], finest.shape[2])
    return np.concatenate([finest, others], axis=1, dtype=np.float32)
