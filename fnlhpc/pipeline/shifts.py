"""The shift in each estimator from lensing, point sources and a foreground template."""

from dataclasses import replace
from typing import Any

import numpy as np

from fnlhpc.config.schema import Config
from fnlhpc.diagnostics.contaminants import amplitude_weights, mean_shift
from fnlhpc.errors import InputError
from fnlhpc.estimators.data import Simulations
from fnlhpc.estimators.estimate import Widening
from fnlhpc.estimators.training import Estimator
from fnlhpc.parallel import Communicator
from fnlhpc.pipeline.setup import Setup
from fnlhpc.pipeline.simulator import Simulator
from fnlhpc.sky.sources import observe_sources
from fnlhpc.sky.streams import stream
from fnlhpc.wavelets.analyser import analyse, build_analyser
from fnlhpc.wavelets.moments import Moments, third_moments

_SOURCE_MAPS = 100
_SOURCES_IN_A_MAP = 100
_SOURCE_BATCHES = 10
_NO_LENSING = (
    "theory gives no lensing-ISW moments for the HEALPix wavelet, so its estimates keep the shift; "
    "`fnlhpc forecast` gives the optimal estimator's"
)

Entry = dict[str, Any]


def entry(
    shift: float | None,
    *,
    error: float | None = None,
    subtracted: bool = False,
    reason: str | None = None,
) -> Entry:
    """Return one contaminant's result. A shift of None comes with its reason."""
    return {"shift": shift, "error": error, "subtracted": subtracted, "reason": reason}


def lensing_shift(
    estimator: Estimator, simulations: Simulations, template: np.ndarray | None
) -> Entry:
    if template is None:
        return entry(None, reason=_NO_LENSING)
    return entry(mean_shift(estimator, simulations, template))


def own_mean_shift(
    estimator: Estimator, simulations: Simulations, mean: np.ndarray, *, skies: int
) -> Entry:
    """Return the shift from the (statistics,) mean third moments of users' own maps."""
    error = estimator.sigma.value / skies**0.5
    return entry(mean_shift(estimator, simulations, mean), error=error)


def template_shift(
    estimator: Widening, fnl: float, cleaned: Moments, offset: np.ndarray | None
) -> Entry:
    """Return a map's estimate less that of the map with the template removed."""
    try:
        return entry(fnl - float(estimator.estimate(cleaned, offset=offset).fnl[0]))
    except InputError:
        reason = "contaminants.template is too bright to leave a measurable sky; check its unit"
        return entry(None, reason=reason)


def simulate_hw_sources(config: Config, setup: Setup, *, comm: Communicator) -> np.ndarray | None:
    """Return (batches, statistics) HEALPix-wavelet moments of sources with b = 1 µK³, if needed."""
    design = setup.design
    if config.contaminants.point_sources is None or not design.hw_levels:
        return None
    observer = Simulator(setup.sky, config.simulations, seed=config.seed).observer
    analyser = build_analyser(replace(design, windows={}))
    cubic = np.zeros((_SOURCE_MAPS, len(setup.banks["hw"].layout.triples)))
    for index in range(comm.rank, _SOURCE_MAPS, comm.size):
        rng = stream(config.seed, "sources", index)
        sky = observe_sources(observer, rng, count=_SOURCES_IN_A_MAP, bispectrum_uk3=1.0)
        cubic[index] = analyse(analyser, [sky])["hw/cubic"][0]
    return comm.allreduce(cubic).reshape(_SOURCE_BATCHES, -1, cubic.shape[1]).mean(axis=1)


def fit_point_sources(
    setup: Setup, simulations: dict[str, Simulations], moments: dict[str, Moments]
) -> tuple[float, float] | None:
    """Return a map's point-source bispectrum in µK³, fitted with f_NL, and its error.

    The SMHW spans the constant shape better than the matched bank, so it goes first.
    """
    for name in ("smhw", "matched"):
        bank = setup.banks.get(name)
        if bank and bank.prior and bank.point_sources is not None:
            weights = amplitude_weights(bank.prior, bank.point_sources)
            own, simulated = (
                third_moments(m, bank.layout) @ weights
                for m in (moments[name], simulations[name].gaussian)
            )
            return float(own[0]), float(simulated.std(ddof=1))
    return None


def point_source_shift(
    estimator: Estimator,
    simulations: Simulations,
    templates: np.ndarray,
    amplitude: tuple[float, float],
) -> Entry:
    """Return the shift for an amplitude and its error, from one or more unit templates."""
    per_unit = np.array([mean_shift(estimator, simulations, template) for template in templates])
    unit_error = per_unit.std(ddof=1) / np.sqrt(len(per_unit)) if len(per_unit) > 1 else 0.0
    value, error = amplitude
    total_error = float(np.hypot(error * per_unit.mean(), value * unit_error))
    result = entry(float(value * per_unit.mean()), error=total_error or None)
    return result | {"amplitude_uk3": value, "amplitude_error_uk3": error or None}
