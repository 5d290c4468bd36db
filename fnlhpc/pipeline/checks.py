"""Run the checks of a map against a run's simulations."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np

from fnlhpc.diagnostics.ordering import is_misordered
from fnlhpc.diagnostics.pattern import check_pattern, is_patchy
from fnlhpc.diagnostics.residuals import check_residuals
from fnlhpc.diagnostics.scales import check_scales
from fnlhpc.errors import InputError
from fnlhpc.pipeline.ensemble import Ensemble
from fnlhpc.pipeline.inputs import ObservedMap
from fnlhpc.pipeline.setup import Setup
from fnlhpc.sky.instrument import mean_beam, mean_noise_spectrum
from fnlhpc.theory.cubic import whitening_matrix
from fnlhpc.wavelets.analyser import Record
from fnlhpc.wavelets.dipole import plan_dipole, remove_dipole
from fnlhpc.wavelets.moments import Moments

NOTE = (
    "Passing means that the map's power and noise pattern match the simulations. "
    "It does not mean that the map is free of foregrounds."
)
_GROSS_RMS_RATIO = 30.0


class MismatchError(InputError):
    """A map that the simulations do not describe. `checks` holds the figures."""

    def __init__(self, message: str, checks: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.checks = checks


class Checker:
    """Compares maps with the simulations of one run."""

    def __init__(self, setup: Setup, ensemble: Ensemble) -> None:
        self._setup, self._ensemble = setup, ensemble
        name = self._name = setup.headline_bank
        prior = setup.banks[name].prior
        if prior is None:
            self._whitening = np.diag(1 / self._simulated_cubic(0.0).std(axis=0))
        else:
            self._whitening = whitening_matrix(prior.covariance)
        self._slope = ensemble.kinds["pair"][f"{name}/cubic"][:, 1].mean(axis=0)

    def check(self, record: Record, *, fnl: float) -> dict[str, Any]:
        """Return the verdicts on a map whose best fit is `fnl`."""
        setup, at_fnl = self._setup, self._ensemble.at_fnl
        power, fine = "checks/band_power", "checks/fine_variance"
        own = self._cubic(*(record[f"{self._name}/{field.name}"] for field in fields(Moments)))
        verdicts = {
            "scales": check_scales(record[power][0], at_fnl(power, fnl), setup.bands),
            "noise_pattern": check_pattern(record[fine][0], at_fnl(fine, fnl), setup.pattern),
            "chi2": check_residuals(own, self._simulated_cubic(fnl), self._slope, self._whitening),
        }
        passed = not any(verdict.problem for verdict in verdicts.values())
        return {"passed": passed, "note": NOTE} | {k: asdict(v) for k, v in verdicts.items()}

    def _simulated_cubic(self, fnl: float) -> np.ndarray:
        parts = (self._ensemble.at_fnl(f"{self._name}/{f.name}", fnl) for f in fields(Moments))
        return self._cubic(*parts)

    def _cubic(self, cubic: np.ndarray, _: np.ndarray, noise_sums: np.ndarray) -> np.ndarray:
        return cubic - noise_sums @ self._setup.banks[self._name].layout.linear_term.T


def refuse_mismatch(setup: Setup, sky: ObservedMap, checks: dict[str, Any]) -> None:
    """Refuse a map that failed a check, with the likeliest cause."""
    if checks["passed"]:
        return
    failed = next(v for v in checks.values() if isinstance(v, dict) and v["problem"])
    if is_misordered(sky.values_uk, setup.design.mask):
        failed["problem"] = (
            "it is smoother when its pixels are read in the other order, so the ordering (RING "
            "or NESTED) is the likely cause. Correct the header's ORDERING, or `ordering`."
        )
    elif is_patchy(**checks["noise_pattern"]["details"]):
        failed["problem"] = (
            "a small part of the kept sky holds most of its small-scale power. Foregrounds outside "
            "the mask are the likely cause: check that the map's frame is the mask's, or widen it."
        )
    raise MismatchError(f"{sky.source} does not match the simulations: {failed['problem']}", checks)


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
