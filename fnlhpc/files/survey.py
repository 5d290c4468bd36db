"""From a configuration and its files to its survey."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np

from fnlhpc.config.schema import MAX_NSIDE, MIN_NSIDE, Config, GeneratedMask
from fnlhpc.errors import InputError
from fnlhpc.files.cache import cached_theory
from fnlhpc.files.channels import ChannelFiles, join_fields
from fnlhpc.files.maps import read_header
from fnlhpc.files.masks import MIN_F_SKY, read_mask
from fnlhpc.files.simulations import OwnSimulator
from fnlhpc.files.sky import require_resolution
from fnlhpc.sky.simulator import design_factors
from fnlhpc.sky.standin import generate_mask
from fnlhpc.sky.survey import Survey
from fnlhpc.theory.shapes import NONLOCAL, Shape
from fnlhpc.wavelets.measured_noise import measure_noise


class SurveyFiles:
    """A configuration's files. Making this reads their headers, and no more.

    Attributes
    ----------
    nside, lmax : int
        As configured, or else as the files imply. lmax is the highest of any field.
    skies, limits, channels, mask_headers : dict
        For each observed field: [sky] with that field's values, its lmin and lmax, the channels'
        files, and the header of its mask's file or None.
    """

    def __init__(self, config: Config) -> None:
        self.config, fields = config, config.observed_fields
        tables = list(enumerate(config.channel, 1))
        self.skies = {f: config.sky if f == "T" else config.sky.for_polarisation() for f in fields}
        self.channels = {f: [ChannelFiles(table, n, f) for n, table in tables] for f in fields}
        self.mask_headers = {
            f: read_header(sky.mask) if isinstance(sky.mask, Path) else None
            for f, sky in self.skies.items()
        }
        self.nside, limits = self._resolution()
        self.limits = dict(zip(fields, limits, strict=True))
        self.lmax = max(last for _, last in limits)

    @cached_property
    def masks(self) -> dict[str, np.ndarray]:
        """Each field's (npix,) boolean RING mask."""
        masks, sky = {"T": self._mask("T")}, self.config.sky
        if "E" in self.skies:
            masks["E"] = self._mask("E") if sky.given("mask_pol", "mask_pol_column") else masks["T"]
            if (share := np.mean(masks["T"] & masks["E"])) < MIN_F_SKY:
                raise InputError(
                    f"sky.mask and sky.mask_pol keep {share:.2%} of the sky between them, and "
                    f"{MIN_F_SKY:.0%} is the least; give masks that overlap"
                )
        return masks

    @cached_property
    def instrument(self) -> Survey:
        """The survey without its sky's spectra, which is enough to read maps, and needs no CAMB."""
        nside, frame, limits = self.nside, self._frame(), np.array(list(self.limits.values()))
        loaded = [
            join_fields(
                [
                    files.load(nside, *self.limits[files.field], self.masks[files.field])
                    for files in fields
                ]
            )
            for fields in zip(*self.channels.values(), strict=True)
        ]
        names = [channel.name for channel in loaded]
        channels = (
            replace(c, name=f"{c.name} {names[:i].count(c.name)}") for i, c in enumerate(loaded)
        )
        has_window = all(
            c.table.pixel_window or c.map_nside(nside) > nside for c in self.channels["T"]
        )
        return Survey(
            nside,
            int(limits.min()),
            self.lmax,
            np.array(list(self.masks.values())),
            tuple(channels),
            frame=frame,
            has_pixel_window=has_window,
            fields=self.config.observed_fields,
            ranges=limits,
        )

    def simulator(self, measured: Sequence[str] = ()) -> tuple[OwnSimulator, dict[str, Shape]]:
        """Return the simulator of the whole survey, and all the shapes that theory knows.

        Its pairs have a part for each `measured` shape, by default those of the configuration.
        """
        measured = measured or self.config.analysis.shapes
        survey, shapes = self.survey(measured)
        return OwnSimulator(survey, design_factors(survey, shapes, measured), self.config), shapes

    def survey(self, measured: Sequence[str]) -> tuple[Survey, dict[str, Shape]]:
        """Return the whole survey, and theory's shapes: those `measured`, and contaminants."""
        survey, table = self.instrument, self.config.cosmology
        theory = cached_theory(
            table.parameters,
            lmax=self.lmax,
            lmax_spectra=3 * self.nside - 1,
            n_fields=len(survey.fields),
            nonlocal_too=not NONLOCAL.keys().isdisjoint(measured),
        )
        cl = theory.cl_lensed if table.lensed else theory.cl_unlensed
        simulated = slice(survey.last_simulated_l(cl) + 1)
        bb = table.lensed * theory.cl_lensed_bb[simulated] if "E" in survey.fields else None
        survey = replace(survey, signal_cl=cl[simulated], signal_bb=bb)
        if self.config.simulations.noise_maps:
            survey = replace(
                survey, measured_noise=measure_noise(OwnSimulator(survey, {}, self.config))
            )
        return survey, theory.shapes

    def _mask(self, field: str) -> np.ndarray:
        sky = self.skies[field]
        if header := self.mask_headers[field]:
            return read_mask(header, sky, self.nside, field)
        if isinstance(sky.mask, GeneratedMask):
            return generate_mask(self.nside, **sky.mask.model_dump())
        return np.ones(12 * self.nside**2, bool)

    def _resolution(self) -> tuple[int, list[tuple[int, int]]]:
        config, maps = self.config, [files.map for files in self.channels["T"] if files.map]
        if (nside := config.sky.nside) is not None:
            for header in maps:
                require_resolution(str(header.path), header.nside, nside)
            return nside, config.limits_at(nside)
        coarsest = min(
            maps or filter(None, [self.mask_headers["T"]]), key=lambda header: header.nside
        )
        if not MIN_NSIDE <= coarsest.nside <= MAX_NSIDE:
            raise InputError(
                f"{coarsest.path}: its nside is {coarsest.nside}, and analyses run from "
                f"{MIN_NSIDE} to {MAX_NSIDE}; set sky.nside, with a map at least as fine"
            )
        try:
            return coarsest.nside, config.limits_at(coarsest.nside)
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
        headers = [*self.mask_headers.values(), read_header(template) if template else None]
        if any(isinstance(sky.mask, GeneratedMask) for sky in self.skies.values()):
            yield "the generated sky.mask", "galactic"
        for files in chain(*self.channels.values()):
            headers += [files.map, files.pattern]
            yield f"{files.key}.frame", files.table.frame
            yield f"{files.key}.scan", "galactic" if files.table.scan else None
        yield from ((str(header.path), header.frame) for header in headers if header)
