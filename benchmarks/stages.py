"""Each stage on one thread, through the functions that `run` calls."""

import os
import tempfile
import tomllib
from collections.abc import Iterator
from copy import copy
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
from fnlhpc.files.cache import cached_theory
from fnlhpc.files.survey import SurveyFiles
from fnlhpc.harmonics.bands import open_band
from fnlhpc.sky.realisation import GAUSSIAN, PAIR, Realisation
from fnlhpc.wavelets import healpix
from fnlhpc.wavelets.analyser import Analyser
from fnlhpc.wavelets.banks.hw import HealpixBank
from fnlhpc.wavelets.dipole import plan_dipole, remove_dipole
from fnlhpc.wavelets.setup import design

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
        self.simulator, shapes = SurveyFiles(self.config).simulator()
        self.setup = design(self.simulator, shapes, self.config.analysis.banks)
        self.survey, self.banks = self.setup.survey, self.setup.banks
        self.analyser = Analyser(self.survey, self.banks)
        self.unit = unit(self.survey.nside, self.survey.lmax)
        self.pair = self.simulator.realise(PAIR, 0)
        self.sky = Realisation(self.pair.gaussian)

    def only(self, bank: str) -> Analyser:
        analyser = copy(self.analyser)
        analyser.banks = {bank: self.banks[bank]}
        return analyser

    def windows(self, bank: str) -> np.ndarray:
        return self.banks[bank].filters["windows"][:, 0]

    def rows(self, *, label: str = "", slack: float = 1.0, peers: bool = False) -> Iterator[Row]:
        """Yield the per-map and per-pair rows. `slack` multiplies their targets."""
        nside, mask, cl = self.survey.nside, self.survey.mask, self.survey.signal_cl[:, 0, 0]
        (sky,), (filled,) = self.sky.gaussian, self.analyser.sphere.fill(self.sky.gaussian)
        smhw, matched, hw = self.only("smhw"), self.only("matched"), self.banks["hw"]
        assert isinstance(hw, HealpixBank)
        pyramid = hw.pyramid(self.analyser.sphere)
        to_ring = hp.nest2ring(nside, np.arange(sky.size)) if peers else np.zeros(0, int)
        nested_mask, channel = mask[to_ring], self.survey.channels[0]
        noise_uk = np.sqrt(channel.noise_variance_uk2[0])
        work = {
            "smhw": (
                f"map to {len(self.banks['smhw'].triples)} SMHW statistics",
                lambda: smhw(self.sky),
                lambda: plain.isotropic_statistics(sky, mask, self.windows("smhw")),
            ),
            "matched": (
                f"map to matched statistics ({len(self.windows('matched'))} filters)",
                lambda: matched(self.sky),
                lambda: plain.isotropic_statistics(sky, mask, self.windows("matched")),
            ),
            "hw": (
                "inpainted map to HEALPix-wavelet statistics",
                lambda: healpix.measure(pyramid, filled, hw.noise_energy),
                lambda: plain.healpix_statistics(filled, nested_mask, to_ring, pyramid.levels),
            ),
            "pair": (
                "one (a^G, a^NG) pair",
                lambda: self.simulator.alm(PAIR, 1),
                lambda: plain.pair(cl, self.setup.factors["local"], nside),
            ),
            "sky": (
                "one observed Gaussian sky",
                lambda: self.simulator.realise(GAUSSIAN, 1),
                lambda: plain.observed_sky(cl, channel.beam[0], noise_uk, nside),
            ),
        }
        yield Row(f"{label}U", 1e3 * seconds(self.unit), "ms")
        for key, (name, ours, theirs) in work.items():
            peer = ratio(theirs, self.unit) if peers else None
            yield Row(label + name, ratio(ours, self.unit), "U", slack * TARGETS_U[key], peer)
        maps = ratio(lambda: smhw(self.pair), work["smhw"][1])
        name = "a pair's SMHW statistics for every f_NL"
        yield Row(label + name, maps, "× a map's", slack * TARGETS_U["polynomial"])

    def fourier_row(self) -> Row:
        """Time our ring transforms beside the library's, which is spared all reordering."""
        plan, fields = self.analyser.sphere.plan, len(self.windows("smhw"))
        limits = np.full(fields, plan.lmax, np.intc)
        spectra = np.ones((2 * fields, 2 * self.survey.nside + 1), np.complex64)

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
        config, survey, simulator = self.config, self.survey, copy(self.simulator)
        sizes = {"lmax": survey.lmax, "lmax_spectra": 3 * survey.nside - 1}
        options = {name: config.analysis.banks[name] for name in ("matched", "smhw")}

        def set_up() -> None:
            theory = cached_theory(config.cosmology.parameters, **sizes)
            simulator.survey = replace(survey)  # a copy has yet to work out its beam and noise
            design(simulator, theory.shapes, options)

        def set_up_cold() -> None:
            with tempfile.TemporaryDirectory() as cache:
                os.environ["FNLHPC_CACHE"] = cache
                set_up()

        yield Row("theory set-up, cached", ratio(set_up, self.unit), "U", 10)
        with mock.patch.dict(os.environ):
            yield Row("theory set-up, cold", ratio(set_up_cold, self.unit), "U", 200)

    def threads_row(self) -> Row:
        smhw = self.only("smhw")
        one, two = (partial(smhw, self.sky, nthreads=n) for n in (1, 2))
        gain = ratio(one, two, budget_s=8)
        return Row("one map, 2 threads against 1", gain, "×", 1.7, higher_is_better=True)


def main_rows() -> Iterator[Row]:
    bench = Bench(stand_in())
    yield from bench.rows(peers=True)
    yield bench.fourier_row()
    yield from bench.theory_rows()
    yield bench.threads_row()


def dipole_rows(nside: int = 512) -> Iterator[Row]:
    """The kernel is worth having only while it is 1.5 times as fast as the libraries."""
    mask = SurveyFiles(load_config(stand_in(nside, 2 * nside))).masks["T"]
    sky = np.random.default_rng(0).standard_normal(mask.size, np.float32) + 1
    ours = partial(remove_dipole, plan_dipole(mask, nside), sky)
    theirs = partial(plain.dipole_remover(mask), sky)
    np.testing.assert_allclose(theirs(), ours(), atol=1e-2)
    name = "dipole removal, kernel against BLAS with tables"
    yield Row(name, ratio(theirs, ours), "×", 1.5, higher_is_better=True)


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
