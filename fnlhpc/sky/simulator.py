"""Simulated skies, and the co-added map that a survey makes of one."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from fnlhpc.harmonics.alm import alm_lmax, multipoles, resize
from fnlhpc.harmonics.plan import TransformPlan, healpix_plan, squaring_plan
from fnlhpc.harmonics.transforms import analysis, quadratic, synthesis
from fnlhpc.sky.gaussian import draw_alm, filter_alm
from fnlhpc.sky.realisation import Kind, Realisation
from fnlhpc.sky.streams import stream
from fnlhpc.sky.survey import Survey
from fnlhpc.theory.simulation import NonGaussianFactors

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
        """Return the observed sky, as (fields, npix) float32 RING maps in µK, not yet masked."""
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
            gaussian[:, multipoles(self.plan.lmax) <= self.survey.lmax] = given.gaussian
            parts = given.parts
        if kind.has_parts and not parts:
            parts = {name: self.part(name, gaussian, nthreads=nthreads) for name in self.factors}
        return Realisation(gaussian, parts)

    def given_alm(self, kind: Kind, index: int) -> Realisation | None:
        """Return the a_lm up to lmax that a sky starts from, where it is not drawn afresh."""
        if kind.rotates is None:
            return None
        return Realisation(resize(self._draw(kind.rotates, index), self.survey.lmax))

    def part(self, shape: str, gaussian: np.ndarray, *, nthreads: int = 1) -> np.ndarray:
        """Return a shape's a^NG at unit amplitude (Casaponsa et al. 2011, eq. 7), given a^G."""
        factors, (temperature,) = self.factors[shape], gaussian
        inputs, outputs = factors.input_windows[:, 0], factors.output_windows[:, 0]
        mixing = factors.node_mixing, factors.output_mixing
        plan = self._squaring_plan
        return quadratic(plan, temperature, inputs, *mixing, outputs, nthreads=nthreads)[None]

    def observe(
        self, alm: np.ndarray | None, noise: tuple[str, int] | None = None, *, nthreads: int = 1
    ) -> np.ndarray:
        """Return the (fields, npix) co-added map of (fields, n) a_lm, or of no sky if None.

        `noise` is the name and index of the noise's random streams, or None for no noise.
        """
        channels, size = self.survey.channels, self.plan.lmax + 1
        streams = [
            noise and stream(self.seed, f"{noise[0]} noise {c.name}", noise[1]) for c in channels
        ]
        seen = []
        for channel, weight, rng in zip(channels, self._weights, streams, strict=True):
            terms = []
            if alm is not None:
                terms.append(filter_alm(resize(alm, size - 1), channel.beam[:, :size]))
            if rng and channel.noise_spectrum_uk2 is not None:
                terms.append(draw_alm(rng, channel.noise_spectrum_uk2[0, :size])[None])
            if terms:
                seen.append((weight, sum(terms[1:], terms[0])))
        sky = self._weighted_sum(seen, nthreads)
        for rng, sigma in zip(streams, self._white_uk, strict=True):
            if rng and (sigma.shape[1] > 1 or sigma.any()):
                white = rng.standard_normal(sky.shape, np.float32)
                white *= sigma
                sky += white
        return sky

    def noise_maps(self, count: int = NOISE_MAPS) -> Iterator[np.ndarray]:
        """Yield up to `count` different (fields, npix) maps of noise alone."""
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
        return draw_alm(stream(self.seed, kind.name, index), self.survey.signal_cl[:, 0, 0])[None]

    def _weighted_sum(self, seen: list[tuple[np.ndarray, np.ndarray]], nthreads: int) -> np.ndarray:
        """Return Σ weight × the map of a_lm, with one transform where the weights are uniform."""
        if len(seen) > 1 and all(weight.shape[1] == 1 for weight, _ in seen):
            seen = [(np.ones((1, 1)), np.sum([weight * alm for weight, alm in seen], axis=0))]
        sky, unfiltered = None, np.ones((1, self.plan.lmax + 1))
        for weight, (temperature,) in seen:
            term = synthesis(self.plan, temperature, unfiltered, nthreads=nthreads)
            if weight.shape[1] > 1:
                term *= weight
            sky = term if sky is None else sky + term
        return np.zeros((1, self.survey.npix), np.float32) if sky is None else sky


def _quarter_turn(alm: np.ndarray) -> np.ndarray:
    """Return the sky turned by 90°, so that the poles come to the Galactic plane."""
    from ducc0.sht import rotate_alm

    lmax = alm_lmax(alm)
    return np.array([rotate_alm(row, lmax, 0.0, np.pi / 2, 0.0, nthreads=1) for row in alm])
