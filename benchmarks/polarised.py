"""What polarisation, further shapes and each field alone cost: `planck-te` at half its size."""

import tomllib
from collections.abc import Iterator
from functools import partial

from benchmarks.timing import Row, ratio, unit
from fnlhpc.config.load import load_config, preset_text
from fnlhpc.files.survey import SurveyFiles
from fnlhpc.sky.realisation import GAUSSIAN, PAIR
from fnlhpc.wavelets.analyser import Analyser
from fnlhpc.wavelets.setup import design


def polarised_rows(nside: int = 512, lmax: int = 1024) -> Iterator[Row]:
    tables = tomllib.loads(preset_text("planck-te"))
    tables["sky"] |= {"nside": nside, "lmax": lmax, "lmax_pol": lmax}
    tables["analysis"]["each_field"] = True
    config, one = load_config(tables), unit(nside, lmax)
    simulator, shapes = SurveyFiles(config).simulator()
    setup = design(simulator, shapes, config.analysis.banks, "TE")
    sky = simulator.realise(GAUSSIAN, 0)
    for label, banks in (("T+E", setup.main_banks), ("T+E, T and E", setup.banks)):
        filters = " + ".join(str(len(bank.sigma)) for bank in banks.values())
        analyse = partial(Analyser(setup.survey, banks, setup.linear_lmax), sky)
        yield Row(f"I, Q, U map to three shapes in {label} ({filters})", ratio(analyse, one), "U")
    work = {
        "one observed Gaussian I, Q, U sky": partial(simulator.realise, GAUSSIAN, 1),
        "a^G and the three a^NG of a T+E pair": partial(simulator.alm, PAIR, 1),
    }
    yield from (Row(name, ratio(each, one), "U") for name, each in work.items())
