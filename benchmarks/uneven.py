"""What depth weights, Wiener steps, a second channel and lensing cost, at nside 512."""

import tomllib
from collections.abc import Iterator
from functools import partial
from typing import Any

import lenspyx
import numpy as np

from benchmarks.timing import Row, ratio, unit
from fnlhpc.config.load import load_config, preset_text
from fnlhpc.files.survey import SurveyFiles
from fnlhpc.sky.gaussian import draw_alm, filter_alm
from fnlhpc.sky.lensing import Lens
from fnlhpc.sky.realisation import GAUSSIAN
from fnlhpc.wavelets.analyser import Analyser
from fnlhpc.wavelets.setup import design
from tests import runs

NSIDE, LMAX = 512, 1024


def uneven_rows() -> Iterator[Row]:
    one = unit(NSIDE, LMAX)
    plain = runs.changed(
        tomllib.loads(preset_text("wmap7-like")), analysis={"wavelets": ["matched"]}
    )
    second = plain["channel"][0] | {"beam_fwhm_arcmin": 40}
    variants: dict[str, dict[str, Any]] = {
        "equal weights": {"analysis": {"weights": "equal"}},
        "depth weights": {},
        "6 Wiener steps": {"analysis": {"wiener_steps": 6}},
        "two channels": {"channel": [*plain["channel"], second]},
    }
    for name, tables in variants.items():
        config = load_config(runs.changed(plain, **tables))
        simulator, shapes = SurveyFiles(config).simulator()
        setup, simulate = design(simulator, shapes, config.analysis.banks), simulator.realise
        analyse = partial(Analyser(setup.survey, setup.banks), simulate(GAUSSIAN, 0))
        yield Row(f"map to matched statistics, {name}", ratio(analyse, one), "U")
        if name in ("depth weights", "two channels"):
            yield Row("  and simulating it", ratio(partial(simulate, GAUSSIAN, 1), one), "U")

    lmax, rng = 3 * NSIDE - 1, np.random.default_rng(0)
    l = np.arange(lmax + 1.0)
    alm = np.array([draw_alm(rng, (l + 1) ** -2) for _ in "TE"])
    potential = draw_alm(rng, 1e-6 / (l + 10) ** 4)
    deflection, grid = (
        filter_alm(potential, np.sqrt(l * (l + 1))),
        ("thingauss", {"lmax": lmax, "smax": 2}),
    )

    def theirs() -> None:
        maps = np.array(lenspyx.alm2lenmap(alm, deflection.astype(complex), grid, 1e-5, nthreads=1))
        for spin, rows in ((0, maps[:1]), (2, maps[1:])):
            lenspyx.get_geom(grid).adjoint_synthesis(rows, spin, lmax, lmax, 1)

    ours = partial(Lens(lmax), alm, potential=potential, lmax=lmax)
    name = "lensing T and E a_lm to l = 1535 (beside lenspyx)"
    yield Row(name, ratio(ours, one, budget_s=6), "U", peer=ratio(theirs, one, budget_s=6))
