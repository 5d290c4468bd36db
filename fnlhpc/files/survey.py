"""From a configuration and its files to its survey."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from fnlhpc.config.schema import MAX_NSIDE, MIN_NSIDE, Config, GeneratedMask
from fnlhpc.errors import InputError
from fnlhpc.files.cache import cached_theory
from fnlhpc.files.channels import ChannelFiles
from fnlhpc.files.maps import read_header
from fnlhpc.files.masks import read_mask
from fnlhpc.files.simulations import OwnSimulator
from fnlhpc.files.sky import require_resolution
from fnlhpc.sky.standin import generate_mask
from fnlhpc.sky.survey import Survey
from fnlhpc.theory.shapes import Shape
from fnlhpc.theory.simulation import nongaussian_factors
from fnlhpc.wavelets.measured_noise import measure_noise


class SurveyFiles:
    """A configuration's files. Making this reads their headers, and no more.

    Attributes
    ----------
    nside, lmax : int
        As configured, or else as the files imply.
    """

    def __init__(self, config: Config) -> None:
        self.config, mask = config, config.sky.mask
        self.channels = [ChannelFiles(table, n) for n, table in enumerate(config.channel, 1)]
        self.mask_header = read_header(mask) if isinstance(mask, Path) else None
        self.nside, self.lmax = self._resolution()

    @cached_property
    def mask(self) -> np.ndarray:
        """The (npix,) boolean RING mask."""
        sky = self.config.sky
        if self.mask_header:
            return read_mask(self.mask_header, sky, self.nside)
        if isinstance(sky.mask, GeneratedMask):
            return generate_mask(self.nside, **sky.mask.model_dump())
        return np.ones(12 * self.nside**2, bool)

    @cached_property
    def instrument(self) -> Survey:
        """The survey without its sky's spectra, which is enough to read maps, and needs no CAMB."""
        nside, lmin, frame = self.nside, self.config.sky.lmin, self._frame()
        loaded = [files.load(nside, lmin, self.lmax, self.mask) for files in self.channels]
        names = [channel.name for channel in loaded]
        channels = (
            replace(c, name=f"{c.name} {names[:i].count(c.name)}") for i, c in enumerate(loaded)
        )
        has_window = all(c.table.pixel_window or c.map_nside(nside) > nside for c in self.channels)
        survey = Survey(nside, lmin, self.lmax, self.mask[None], tuple(channels))
        return replace(survey, frame=frame, has_pixel_window=has_window)

    def simulator(self) -> tuple[OwnSimulator, dict[str, Shape]]:
        """Return the simulator of the whole survey, and all the shapes that theory knows."""
        survey, table = self.instrument, self.config.cosmology
        theory = cached_theory(table.parameters, lmax=self.lmax, lmax_spectra=3 * self.nside - 1)
        cl = theory.cl_lensed if table.lensed else theory.cl_unlensed
        survey = replace(survey, signal_cl=cl[: survey.last_simulated_l(cl) + 1])
        factors = {"local": nongaussian_factors(theory.shapes["local"], cl)}
        simulator = OwnSimulator(survey, factors, self.config)
        if self.config.simulations.noise_maps:
            simulator.survey = replace(survey, measured_noise=measure_noise(simulator))
        return simulator, theory.shapes

    def _resolution(self) -> tuple[int, int]:
        config, maps = self.config, [files.map for files in self.channels if files.map]
        if (nside := config.sky.nside) is not None:
            for header in maps:
                require_resolution(str(header.path), header.nside, nside)
            return nside, config.lmax_at(nside)
        coarsest = min(maps or filter(None, [self.mask_header]), key=lambda header: header.nside)
        if not MIN_NSIDE <= coarsest.nside <= MAX_NSIDE:
            raise InputError(
                f"{coarsest.path}: its nside is {coarsest.nside}, and analyses run from "
                f"{MIN_NSIDE} to {MAX_NSIDE}; set sky.nside, with a map at least as fine"
            )
        try:
            return coarsest.nside, config.lmax_at(coarsest.nside)
        except ValueError as error:
            raise InputError(f"{error} (nside is that of {coarsest.path})") from None

    def _frame(self) -> str | None:
        sources = {frame: name for name, frame in self._stated_frames() if frame}
        if len(sources) > 1:
            stated = ", but ".join(f"{name} is {frame}" for frame, name in sources.items())
            raise InputError(f"frames differ: {stated}; rotate the files to one frame")
        return next(iter(sources), None)

    def _stated_frames(self) -> Iterator[tuple[str, str | None]]:
        template = self.config.contaminants.template
        headers = [self.mask_header, read_header(template) if template else None]
        if isinstance(self.config.sky.mask, GeneratedMask):
            yield "the generated sky.mask", "galactic"
        for files in self.channels:
            headers += [files.map, files.pattern]
            yield f"{files.key}.frame", files.table.frame
            yield f"{files.key}.scan", "galactic" if files.table.scan else None
        yield from ((str(header.path), header.frame) for header in headers if header)
