"""Simulated skies, and the co-added map that a survey makes of one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from fnlhpc.harmonics.alm import alm_lmax, multipoles, resize
from fnlhpc.harmonics.plan import TransformPlan, healpix_plan, squaring_plan
from fnlhpc.harmonics.spin import spin_synthesis
from fnlhpc.harmonics.transforms import analysis, quadratic, synthesis
from fnlhpc.sky.gaussian import draw_alm, filter_alm
from fnlhpc.sky.realisation import Kind, Realisation
from fnlhpc.sky.streams import stream
from fnlhpc.sky.survey import ROWS, Survey
from fnlhpc.theory.first_order import first_order_factors
from fnlhpc.theory.shapes import NONLOCAL, Shape
from fnlhpc.theory.simulation import NonGaussianFactors, local_factors

NOISE_MAPS = 32  # for a noise model: their scatter adds 1/32 of the noise's variance to it


class Simulator:
    """Makes sky number `index` of each kind, the same whoever asks and when. Threads may share it.

    Parameters
    ----------
    survey : Survey
    factors : dict of NonGaussianFactors
        By shape, the recipe for its part of a sky.
    seed : int
    """

    def __init__(
        self, survey: Survey, factors: Mapping[str, NonGaussianFactors], seed: int
    ) -> None:
        self.survey, self.factors, self.seed = survey, factors, seed
        self.plan = healpix_plan(survey.nside, len(survey.signal_cl) - 1)
        self._weights = survey.coadd_weights()
        weighted = zip(self._weights, survey.channels, strict=True)
        self._white_uk = [w * np.sqrt(channel.noise_variance_uk2) for w, channel in weighted]

    def realise(self, kind: Kind, index: int, *, nthreads: int = 1) -> Realisation:
        """Return the observed sky, as (rows, npix) float32 RING maps in µK, not yet masked."""
        sky = self.alm(kind, index, nthreads=nthreads)
        gaussian = self.observe(sky.gaussian, (kind.name, index), nthreads=nthreads)
        parts = {name: self.observe(alm, nthreads=nthreads) for name, alm in sky.parts.items()}
        return Realisation(gaussian, parts)

    def alm(self, kind: Kind, index: int, *, nthreads: int = 1) -> Realisation:
        """Return the sky itself: a^G as far as it is simulated, and each a^NG up to lmax."""
        gaussian, parts = self._draw(kind, index), {}
        if given := self.given_alm(kind, index):
            given = given.map(_quarter_turn) if kind.rotates else given
            # The fresh draw still supplies the power above lmax.
            is_given = multipoles(self.plan.lmax) <= self.survey.lmax
            gaussian[: len(given.gaussian), is_given] = given.gaussian
            parts = given.parts
        if kind.has_parts:
            parts = {
                name: parts[name] if name in parts else self.part(name, gaussian, nthreads=nthreads)
                for name in self.factors
            }
        return Realisation(gaussian, parts)

    def given_alm(self, kind: Kind, index: int) -> Realisation | None:
        """Return the a_lm up to lmax that a sky starts from, where it is not drawn afresh."""
        if kind.rotates is None:
            return None
        return Realisation(resize(self._draw(kind.rotates, index), self.survey.lmax))

    def part(self, shape: str, gaussian: np.ndarray, *, nthreads: int = 1) -> np.ndarray:
        """Return a shape's (fields, n) a^NG at unit amplitude, given a^G. It has no B mode."""
        factors, plan = self.factors[shape], self._squaring_plan
        inputs, outputs = factors.input_windows, factors.output_windows
        mixing, fields = (factors.node_mixing, factors.output_mixing), gaussian[: inputs.shape[1]]
        return quadratic(plan, fields, inputs, *mixing, outputs, nthreads=nthreads)

    def observe(
        self, alm: np.ndarray | None, noise: tuple[str, int] | None = None, *, nthreads: int = 1
    ) -> np.ndarray:
        """Return the (rows, npix) co-added map of a_lm, whose absent rows are zero; or of no sky.

        `noise` is the name and index of the noise's random streams, or None for no noise.
        """
        alm = np.empty((0, 0)) if alm is None else alm
        maps = [
            self._observe(f, alm[self.survey.rows(f)], noise, nthreads) for f in self.survey.fields
        ]
        return maps[0] if len(maps) == 1 else np.concatenate(maps)

    def _observe(
        self, field: str, alm: np.ndarray, noise: tuple[str, int] | None, nthreads: int
    ) -> np.ndarray:
        # A part with no noise stops at its own lmax, which shortens its transform.
        channels = self.survey.channels
        size = 1 + (
            min(alm_lmax(alm), self.plan.lmax) if len(alm) and not noise else self.plan.lmax
        )
        place, label = self.survey.fields.index(field), "noise" if field == "T" else "QU noise"
        streams = [
            noise and stream(self.seed, f"{noise[0]} {label} {c.name}", noise[1]) for c in channels
        ]
        seen = []
        for channel, weight, rng in zip(channels, self._weights, streams, strict=True):
            own = filter_alm(resize(alm, size - 1), channel.beam[place, :size]) if len(alm) else alm
            spectra = channel.noise_spectrum_uk2
            if rng and spectra is not None and spectra[place].any():
                spectrum = spectra[place, :size]
                coloured = np.array([draw_alm(rng, spectrum) for _ in range(ROWS[field])])
                if len(own):
                    coloured[: len(own)] += own
                own = coloured
            if len(own):
                seen.append((weight[place], own))
        sky = self._weighted_sum(field, seen, nthreads)
        for rng, sigma in zip(streams, self._white_uk, strict=True):
            if rng and (sigma.shape[1] > 1 or sigma.any()):
                white = rng.standard_normal(sky.shape, np.float32)
                white *= sigma[place]
                sky += white
        return sky

    def noise_maps(self, count: int = NOISE_MAPS) -> Iterator[np.ndarray]:
        """Yield up to `count` different (rows, npix) maps of noise alone."""
        return (self.observe(None, ("setup", index)) for index in range(count))

    def point_sources(self, index: int, *, count: int) -> np.ndarray:
        """Return a map of only `count` equal sources. Its bispectrum Σ flux³ / 4π is 1 µK³."""
        npix, flux_uk_sr = self.survey.npix, np.cbrt(4 * np.pi / count)
        spikes = np.zeros(npix, np.float32)
        places = stream(self.seed, "sources", index).integers(npix, size=count)
        np.add.at(spikes, places, flux_uk_sr * npix / (4 * np.pi))
        return self.observe(analysis(self.plan, spikes)[None])

    @cached_property
    def _squaring_plan(self) -> TransformPlan:
        return squaring_plan(self.survey.lmax)

    def _draw(self, kind: Kind, index: int) -> np.ndarray:
        """The temperature has a stream of its own, so runs with and without E share it."""
        cl, bb = self.survey.signal_cl, self.survey.signal_bb
        temperature = draw_alm(stream(self.seed, kind.name, index), cl[:, 0, 0])
        if bb is None:
            return temperature[None]
        slope = cl[:, 0, 1] / np.where(cl[:, 0, 0] > 0, cl[:, 0, 0], np.inf)
        rest, curl = (
            draw_alm(stream(self.seed, f"{kind.name} {mode}", index), spectrum)
            for mode, spectrum in (("E", cl[:, 1, 1] - slope * cl[:, 0, 1]), ("B", bb))
        )
        return np.array([temperature, filter_alm(temperature, slope) + rest, curl])

    def _weighted_sum(
        self, field: str, seen: list[tuple[np.ndarray, np.ndarray]], nthreads: int
    ) -> np.ndarray:
        """Return Σ weight × the map of a_lm, with one transform where the weights are uniform."""
        if len(seen) > 1 and all(weight.size == 1 for weight, _ in seen):
            seen = [(np.ones(1), np.sum([weight * alm for weight, alm in seen], axis=0))]
        sky = None
        for weight, alm in seen:
            if field == "T":
                term = synthesis(self.plan, alm, np.ones((1, alm_lmax(alm) + 1)), nthreads=nthreads)
            else:
                term = spin_synthesis(alm, self.survey.nside, nthreads=nthreads)
            if weight.size > 1:
                term *= weight
            sky = term if sky is None else sky + term
        return np.zeros((ROWS[field], self.survey.npix), np.float32) if sky is None else sky


def design_factors(
    survey: Survey, shapes: Mapping[str, Shape], measured: Sequence[str]
) -> dict[str, NonGaussianFactors]:
    """Return the recipe for the part of each `measured` shape, from all that theory knows."""
    cl, factors = survey.signal_cl[: survey.lmax + 1], {}
    if "local" in measured:
        factors["local"] = local_factors(shapes["local"], cl)
    if any(name in NONLOCAL for name in measured):
        # A sky is non-Gaussian at every l, whichever are analysed.
        whole = replace(survey, lmin=2, ranges=None)
        gain = whole.gain(whole.weighting_covariance)
        factors |= first_order_factors([shapes[name] for name in NONLOCAL], gain, cl)
    return {name: factors[name] for name in measured}


def _quarter_turn(alm: np.ndarray) -> np.ndarray:
    """Return the sky turned by 90°, so that the poles come to the Galactic plane."""
    from ducc0.sht import rotate_alm

    lmax = alm_lmax(alm)
    return np.array([rotate_alm(row, lmax, 0.0, np.pi / 2, 0.0, nthreads=1) for row in alm])
