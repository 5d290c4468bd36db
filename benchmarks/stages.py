"""Each stage on one thread, through the functions that `run` calls."""

import os
import tempfile
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any
from unittest import mock

import ducc0
import healpy as hp
import numpy as np

from benchmarks import plain
from benchmarks.timing import Row, ratio, seconds, unit
from fnlhpc.config.load import load_config, preset_text
from fnlhpc.harmonics.bands import open_band
from fnlhpc.pipeline.banks import design_windows, fisher_bound, isotropic_bank
from fnlhpc.pipeline.inputs import load_inputs
from fnlhpc.pipeline.setup import build_setup, build_survey, theory_for
from fnlhpc.pipeline.simulator import Simulator
from fnlhpc.wavelets import healpix
from fnlhpc.wavelets.analyser import Analyser, analyse, build_analyser, prepare

TARGETS_U = {"smhw": 5.5, "matched": 4.0, "hw": 0.5, "pair": 8.0, "sky": 2.5, "polynomial": 3.0}


def stand_in(nside: int = 512, lmax: int = 1024, scales: int | None = None) -> dict[str, Any]:
    """Return `wmap7-like`, with the beam and noise scaled to the pixels of another nside."""
    tables = tomllib.loads(preset_text("wmap7-like"))
    tables["sky"] |= {"nside": nside, "lmax": lmax}
    for key in ("beam_fwhm_arcmin", "noise_uk_arcmin"):
        tables["channel"][0][key] *= 512 / nside
    if scales:
        tables["analysis"] = {"smhw_scales_arcmin": np.geomspace(2.9, 767.3, scales).tolist()}
    return tables


class Bench:
    """One configuration, ready to time."""

    def __init__(self, tables: dict[str, Any]) -> None:
        self.config = load_config(tables)
        self.setup = build_setup(self.config, load_inputs(self.config))
        self.simulator = Simulator(self.setup.sky, self.config.simulations, seed=0)
        self.analyser = build_analyser(self.setup.design)
        self.unit = unit(self.setup.design.nside, self.setup.design.lmax)
        self.parts = self.simulator.parts("pair", 0)

    def only(self, bank: str) -> Analyser:
        design = replace(self.setup.design, hw_levels=0)
        return replace(self.analyser, design=design, filters={bank: self.analyser.filters[bank]})

    def rows(self, *, label: str = "", slack: float = 1.0, peers: bool = False) -> Iterator[Row]:
        """Yield the per-map and per-pair rows. `slack` multiplies their targets."""
        design, model, sky = self.setup.design, self.setup.sky, self.parts[0]
        nside, mask, analyser = design.nside, design.mask, self.analyser
        filled, smhw, matched = prepare(analyser, sky), self.only("smhw"), self.only("matched")
        to_ring = hp.nest2ring(nside, np.arange(sky.size)) if peers else np.zeros(0, int)
        nested_mask, noise_uk = mask[to_ring], self.simulator.observer.white_noise_uk[0]
        statistics = len(self.setup.banks["smhw"].layout.triples)
        work = {
            "smhw": (
                f"map to {statistics} SMHW statistics",
                lambda: analyse(smhw, [sky]),
                lambda: plain.isotropic_statistics(sky, mask, design.windows["smhw"]),
            ),
            "matched": (
                f"map to matched statistics ({len(design.windows['matched'])} filters)",
                lambda: analyse(matched, [sky]),
                lambda: plain.isotropic_statistics(sky, mask, design.windows["matched"]),
            ),
            "hw": (
                "inpainted map to HEALPix-wavelet statistics",
                lambda: healpix.measure(analyser.pyramid, filled, design.noise_energy),
                lambda: plain.healpix_statistics(filled, nested_mask, to_ring, design.hw_levels),
            ),
            "pair": (
                "one (a^G, a^NG) pair",
                lambda: self.simulator.pair_alm("pair", 1),
                lambda: plain.pair(model.cl, model.factors, nside),
            ),
            "sky": (
                "one observed Gaussian sky",
                lambda: self.simulator.parts("gaussian", 1),
                lambda: plain.observed_sky(
                    model.cl, model.instrument.channels[0].beam, noise_uk, nside
                ),
            ),
        }
        yield Row(f"{label}U", 1e3 * seconds(self.unit), "ms")
        for key, (name, ours, theirs) in work.items():
            peer = ratio(theirs, self.unit) if peers else None
            yield Row(label + name, ratio(ours, self.unit), "U", slack * TARGETS_U[key], peer)
        maps = ratio(lambda: analyse(smhw, self.parts), work["smhw"][1])
        name = "a pair's SMHW statistics for every f_NL"
        yield Row(label + name, maps, "× a map's", slack * TARGETS_U["polynomial"])

    def fourier_row(self) -> Row:
        """Time our ring transforms beside the library's, which is spared all reordering."""
        plan, fields = self.analyser.plan, len(self.analyser.filters["smhw"])
        limits = np.full(fields, plan.lmax, np.intc)
        spectra = np.ones((2 * fields, 2 * self.setup.design.nside + 1), np.complex64)

        def ours() -> None:
            for index, block in enumerate(plan.blocks):
                with open_band(plan, range(index, index + 1), fields) as band:
                    band.phases[:] = 1
                    block.synthesize(band.phases[0], limits, band.pixels, band.work)

        def theirs() -> None:
            for length in plan.lengths[:, 0].ravel().tolist():
                half = spectra[:, : length // 2 + 1]
                ducc0.fft.c2r(half, axes=(1,), lastsize=length, forward=False, nthreads=1)

        name = f"ring FFTs of {fields} maps (beside ducc0.fft, batched)"
        return Row(name, ratio(ours, self.unit), "U", peer=ratio(theirs, self.unit))

    def theory_rows(self) -> Iterator[Row]:
        """Time transfer functions, nodes, the bound, both banks' filters, means and covariances."""
        config, inputs = self.config, load_inputs(self.config)

        def set_up() -> None:
            theory = theory_for(inputs)
            survey = build_survey(config, inputs, theory)
            fisher_bound(theory, survey)
            for windows in design_windows(config.analysis, theory, survey).values():
                isotropic_bank(windows, theory, survey)

        def set_up_cold() -> None:
            with tempfile.TemporaryDirectory() as cache:
                os.environ["FNLHPC_CACHE"] = cache
                set_up()

        yield Row("theory set-up, cached", ratio(set_up, self.unit), "U", 10)
        with mock.patch.dict(os.environ):
            yield Row("theory set-up, cold", ratio(set_up_cold, self.unit), "U", 200)

    def threads_row(self) -> Row:
        smhw = self.only("smhw")
        one, two = (partial(analyse, smhw, self.parts[:1], nthreads=n) for n in (1, 2))
        gain = ratio(one, two, budget_s=8)
        return Row("one map, 2 threads against 1", gain, "×", 1.7, higher_is_better=True)


def main_rows() -> Iterator[Row]:
    bench = Bench(stand_in())
    yield from bench.rows(peers=True)
    yield bench.fourier_row()
    yield from bench.theory_rows()
    yield bench.threads_row()


def avx2_rows() -> Iterator[Row]:
    """U stays whatever ducc0 makes of this processor."""
    with mock.patch.dict(os.environ, FNLHPC_ISA="avx2"):
        yield from Bench(stand_in()).rows(label="AVX2: ")


def size_rows() -> Iterator[Row]:
    sizes = [(128, 256, None), (256, 700, None), (512, 700, None), (512, 1024, 7), (512, 1024, 20)]
    for nside, lmax, scales in sizes:
        label = f"{nside}/{lmax}: " if scales is None else f"{scales} scales: "
        rows = Bench(stand_in(nside, lmax, scales)).rows(label=label, slack=1.5)
        yield from (row for row in rows if scales is None or "SMHW" in row.work)
    yield from Bench(tomllib.loads(preset_text("planck-like"))).rows(
        label="planck-like: ", slack=1.5
    )
