"""Each simulated sky of a run, from our own generator or the user's files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fnlhpc.config.schema import ChannelTable, Config, SimulationsTable
from fnlhpc.errors import InputError
from fnlhpc.files.alm import read_alm_uk
from fnlhpc.files.patterns import expand, expand_pairs
from fnlhpc.harmonics.alm import cross_spectrum, multipoles, resize
from fnlhpc.harmonics.plan import healpix_plan
from fnlhpc.pipeline.inputs import Inputs, read_sky
from fnlhpc.sky.gaussian import draw_alm
from fnlhpc.sky.instrument import Channel, Instrument
from fnlhpc.sky.nongaussian import build_local_model, nongaussian_alm, quarter_turn
from fnlhpc.sky.observation import build_observer, observe, simulation_lmax
from fnlhpc.sky.streams import stream
from fnlhpc.theory.model import Theory
from fnlhpc.theory.simulation import NonGaussianFactors, nongaussian_factors

_ALM_POWER_TOLERANCE = 0.07  # a larger mismatch would put σ off by over 10%


@dataclass(frozen=True)
class SkyModel:
    """All that decides the simulated skies, but for the seed and users' files.

    Attributes
    ----------
    cl : (simulation lmax + 1,)
        The spectrum of a^G in µK².
    noise_keys
        By channel, the name of its random streams. Runs that share one share that channel's noise.
    pixel_window
        Whether the beams hold the whole pixel window, so that finer maps can be averaged down.
    """

    instrument: Instrument
    lmax: int
    cl: np.ndarray
    factors: NonGaussianFactors
    t_cmb_k: float
    noise_keys: tuple[str, ...]
    frame: str | None
    pixel_window: bool


def signal_spectrum(config: Config, theory: Theory) -> np.ndarray:
    return theory.cl_lensed if config.cosmology.lensed else theory.cl_unlensed


def build_sky_model(config: Config, inputs: Inputs, theory: Theory) -> SkyModel:
    instrument, cl = inputs.instrument, signal_spectrum(config, theory)
    names = list(map(_noise_name, config.channel, instrument.channels))
    return SkyModel(
        instrument=instrument,
        lmax=inputs.lmax,
        cl=cl[: simulation_lmax(instrument, cl, inputs.lmax) + 1],
        factors=nongaussian_factors(theory, cl[: inputs.lmax + 1]),
        t_cmb_k=inputs.cosmology.t_cmb_k,
        noise_keys=tuple(f"{name} {names[:i].count(name)}" for i, name in enumerate(names)),
        frame=inputs.frame,
        pixel_window=inputs.pixel_window,
    )


def _noise_name(table: ChannelTable, channel: Channel) -> str:
    """Name a channel by what it is, not by its mask, its position or its files' names."""
    middle = channel.beam.size // 3
    spectrum = 0 if channel.noise_spectrum_uk2 is None else channel.noise_spectrum_uk2[middle]
    level = table.noise_uk_arcmin or np.median(channel.noise_variance_uk2) + spectrum
    return table.name or f"{channel.beam[middle]:.3g} {level:.3g}"


class Simulator:
    """Makes the observed maps of simulation (kind, index). Threads may share it."""

    def __init__(self, model: SkyModel, table: SimulationsTable, *, seed: int) -> None:
        self.model, self._table, self._seed = model, table, seed
        plan = healpix_plan(model.instrument.nside, len(model.cl) - 1)
        self.observer = build_observer(model.instrument, plan)
        self._local = build_local_model(model.factors)
        self._maps = expand(table.maps) if table.maps else []
        self.noise_files = expand(table.noise_maps) if table.noise_maps else []
        self._alm_files = []
        if table.alm_gaussian and table.alm_nongaussian:
            self._alm_files = expand_pairs(table.alm_gaussian, table.alm_nongaussian)

    def parts(self, kind: str, index: int, *, nthreads: int = 1) -> list[np.ndarray]:
        """Return [map] for a kind of Gaussian sky, and [G, NG] for any other kind."""
        if kind == "gaussian" and self._maps:
            sky = self._read(self._maps[index])
            return [sky + self.noise(kind, index) if self.noise_files else sky]
        if kind.endswith("gaussian"):
            return [self._observe(self._draw(kind, index), kind, index, nthreads)]
        gaussian, nongaussian = self.pair_alm(kind, index, nthreads=nthreads)
        return [
            self._observe(gaussian, kind, index, nthreads),
            observe(self.observer, nongaussian, None, nthreads=nthreads),
        ]

    def noise(self, kind: str, index: int) -> np.ndarray:
        """Return a map of noise alone."""
        if self.noise_files:
            return self._read(self.noise_files[index % len(self.noise_files)])
        return observe(self.observer, None, self._noise_streams(kind, index))

    def pair_alm(
        self, kind: str, index: int, *, nthreads: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a^G up to the simulation's lmax, and a^NG up to the analysis's."""
        gaussian, lmax = self._draw(kind, index), self.model.lmax
        is_rotated, given = kind == "rotated_pair", []
        if self._alm_files and kind in ("pair", "rotated_pair"):
            given = self._read_pair(index)
        elif is_rotated:
            given = [resize(self._draw("pair", index), lmax)]
        if is_rotated:
            given = [quarter_turn(alm) for alm in given]
        if given:  # the fresh draw still supplies the power above lmax
            gaussian[multipoles(len(self.model.cl) - 1) <= lmax] = given[0]
        if len(given) == 2:
            return gaussian, given[1]
        return gaussian, nongaussian_alm(self._local, gaussian, nthreads=nthreads)

    def _draw(self, kind: str, index: int) -> np.ndarray:
        return draw_alm(stream(self._seed, kind, index), self.model.cl)

    def _noise_streams(self, kind: str, index: int) -> list[np.random.Generator]:
        return [stream(self._seed, f"{kind} noise {key}", index) for key in self.model.noise_keys]

    def _observe(self, alm: np.ndarray, kind: str, index: int, nthreads: int) -> np.ndarray:
        if self.noise_files:
            return observe(self.observer, alm, None, nthreads=nthreads) + self.noise(kind, index)
        return observe(self.observer, alm, self._noise_streams(kind, index), nthreads=nthreads)

    def _read(self, path: Path) -> np.ndarray:
        return read_sky(
            path,
            self.model.instrument,
            unit=self._table.unit,
            ordering=self._table.ordering,
            frame=self.model.frame,
            pixel_window=self.model.pixel_window,
            key_prefix="simulations.",
        ).values_uk

    def _read_pair(self, index: int) -> list[np.ndarray]:
        model, paths = self.model, self._alm_files[index]
        alms = [read_alm_uk(path, lmax=model.lmax, t_cmb_k=model.t_cmb_k) for path in paths]
        modes = 2 * np.arange(2, model.lmax + 1) + 1
        spectrum = cross_spectrum(alms[0], alms[0])[2:] / model.cl[2 : model.lmax + 1]
        ratio = np.average(spectrum, weights=modes)
        if abs(ratio - 1) > _ALM_POWER_TOLERANCE + 6 * np.sqrt(2 / modes.sum()):
            raise InputError(
                f"{paths[0]}: its power is {ratio:.3g} times the run's. Set [cosmology] to the one "
                "these a_lm were made with, and check that alm_gaussian names the Gaussian parts."
            )
        return alms
