"""From a sky's a_lm to the co-added map that the instrument would deliver."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fnlhpc.harmonics.alm import resize
from fnlhpc.harmonics.plan import TransformPlan
from fnlhpc.harmonics.transforms import synthesis
from fnlhpc.sky.gaussian import draw_alm, filter_alm
from fnlhpc.sky.instrument import Instrument, coadd_weights, mean_beam, mean_noise_spectrum

# Simulation stops at the l that leaves out this share of the variance that the finest pixels see.
_OMITTED_VARIANCE = 1e-3


@dataclass(frozen=True)
class Observer:
    """An instrument ready to observe.

    Attributes
    ----------
    weights, white_noise_uk
        By channel: its co-adding weight, and its white noise's dispersion times that weight.
    """

    instrument: Instrument
    plan: TransformPlan
    weights: list[np.ndarray]
    white_noise_uk: list[np.ndarray]


def simulation_lmax(instrument: Instrument, cl: np.ndarray, lmax: int) -> int:
    """Return where the beam or the grid ends the sky. Power above the analysis lmax aliases."""
    modes = 2 * np.arange(3 * instrument.nside) + 1
    signal = modes * cl * mean_beam(instrument) ** 2
    noise = modes * mean_noise_spectrum(instrument)
    coloured = any(channel.noise_spectrum_uk2 is not None for channel in instrument.channels)
    from_l_up = np.cumsum((signal + coloured * noise)[::-1])[::-1]
    allowed = _OMITTED_VARIANCE * (signal + noise)[instrument.nside :].sum()
    return max(lmax, int(np.count_nonzero(from_l_up > allowed)) - 1)


def build_observer(instrument: Instrument, plan: TransformPlan) -> Observer:
    weights = coadd_weights(instrument)
    weighted = zip(weights, instrument.channels, strict=True)
    white = [weight * np.sqrt(channel.noise_variance_uk2) for weight, channel in weighted]
    return Observer(instrument, plan, weights, white)


def observe(
    observer: Observer,
    alm: np.ndarray | None,
    noise_streams: Sequence[np.random.Generator] | None,
    *,
    nthreads: int = 1,
) -> np.ndarray:
    """Return the (npix,) float32 co-added map in µK, not yet masked.

    `alm` is the sky, or None for noise alone. `noise_streams` has one generator a channel, or is
    None for the signal alone.
    """
    size = observer.plan.lmax + 1
    parts = []
    for index, channel in enumerate(observer.instrument.channels):
        terms = [] if alm is None else [filter_alm(resize(alm, size - 1), channel.beam[:size])]
        if noise_streams is not None and channel.noise_spectrum_uk2 is not None:
            terms.append(draw_alm(noise_streams[index], channel.noise_spectrum_uk2[:size]))
        parts += [(observer.weights[index], sum(terms[1:], terms[0]))] if terms else []
    sky = _synthesize_weighted(observer.plan, parts, nthreads)
    for rng, sigma in zip(noise_streams or [], observer.white_noise_uk, strict=False):
        if sigma.size > 1 or sigma[0] > 0:
            noise = rng.standard_normal(sky.size, np.float32)
            noise *= sigma
            sky += noise
    return sky


def _synthesize_weighted(
    plan: TransformPlan, parts: list[tuple[np.ndarray, np.ndarray]], nthreads: int
) -> np.ndarray:
    """Return Σ weight × the map of a_lm, with one transform where the weights are uniform."""
    unfiltered = np.ones((1, plan.lmax + 1))
    if parts and all(weight.size == 1 for weight, _ in parts):
        total = parts[0][1] if parts[0][0] == 1 else np.sum([w * alm for w, alm in parts], axis=0)
        return synthesis(plan, total, unfiltered, nthreads=nthreads)[0]
    sky = np.zeros(plan.npix, np.float32)
    for weight, alm in parts:
        sky += weight * synthesis(plan, alm, unfiltered, nthreads=nthreads)[0]
    return sky
