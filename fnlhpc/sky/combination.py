"""Weights that combine channels at each multipole, by b_l / N_l.

Where the channels' depths vary in different ways, the best weights vary over the sky too. The sky
is then cut into *regions*, each with its own. All give the signal one and the same beam, so
nothing but the noise changes from one region to the next.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fnlhpc.harmonics.neighbours import local_mean
from fnlhpc.sky.channel import Channel

_SAME = 1e-3  # beams, or shapes of noise spectra, that differ by less
_EXCESS_NOISE = 0.04  # that the regions may leave, at a pixel's worst multipole, on average
_MOST_REGIONS = 12
_SAMPLED_PIXELS, _SAMPLED_MULTIPOLES = 5000, 24
_NO_NOISE_UK2 = 1e-30
# A quiet channel with a wide beam would otherwise drown a sharp one in what it leaks. So each has
# at least this share of C_l for noise: ten times what `Survey.floored` allows for after many steps.
_LEAKED_BY_MASK, _LEAKED_BY_GRID = 1e-3, 1e-4


@dataclass(frozen=True, eq=False)
class Combination:
    """How one field of the channels becomes one map.

    Parameters
    ----------
    gains : (regions, channels, lmax + 1) ndarray
        What multiplies each channel's a_lm. Beyond lmax, the last value does.
    regions : (npix,) uint8 ndarray, or (1,) if there is one
        Each RING pixel's.
    """

    gains: np.ndarray
    regions: np.ndarray

    def gains_up_to(self, size: int) -> np.ndarray:
        """Return the (regions, channels, size) gains from l = 0."""
        return self.gains.take(np.arange(size), axis=-1, mode="clip")


def pixels_suffice(channels: Sequence[Channel], lmax: int) -> bool:
    """Say whether the beams and the noise's colours agree, so that adding pixels is optimal."""
    beams = np.array([channel.beam[:, 2 : lmax + 1] for channel in channels])
    noise = np.array([channel.noise_cl[:, 2 : lmax + 1] for channel in channels])
    colours = (noise + _NO_NOISE_UK2) / (noise[..., :1] + _NO_NOISE_UK2)
    return all(np.allclose(each, each[0], rtol=_SAME, atol=0) for each in (beams, colours))


def design_combination(
    channels: Sequence[Channel], mask: np.ndarray, sky_cl: np.ndarray
) -> Combination:
    """Return the combination of channels that have one field, whose (lmax + 1,) C_l is in µK²."""
    beams = np.array([channel.beam[0, : sky_cl.size] for channel in channels])
    noise = np.array([channel.noise_cl[0, : sky_cl.size] for channel in channels])
    floor = (_LEAKED_BY_GRID if mask.all() else _LEAKED_BY_MASK) * sky_cl
    floor *= np.maximum.accumulate(beams.max(axis=0) ** 2)
    noise[:, :2], floor[:2] = noise[:, 2:3], floor[2]
    floor += _NO_NOISE_UK2
    patterns = (channel.pattern[0] for channel in channels)
    smooth = [each if each.size == 1 else local_mean(each, mask, radius=0) for each in patterns]
    logs = np.log(np.column_stack(np.broadcast_arrays(*smooth)))
    kept = logs[mask] if len(logs) > 1 else logs
    sample = kept[:: len(kept) // _SAMPLED_PIXELS | 1].astype(float)

    # With this beam, the combination's noise is typically that of the sum of the pixels.
    inverse_noise = 1 / (noise / np.exp(-sample).mean(axis=0)[:, None] + floor)
    beam = np.sqrt(np.sum(inverse_noise * beams**2, axis=0) / inverse_noise.sum(axis=0))
    noise *= np.exp(sample.mean())
    centres, regions = _regions(logs, sample, beams**2 / (noise + floor))
    weights = beams / (noise * np.exp(centres)[..., None] + floor)
    seen = np.sum(weights * beams, axis=1, keepdims=True)
    return Combination(beam * weights / np.where(seen > 0, seen, np.inf), regions)


def _regions(
    logs: np.ndarray, sample: np.ndarray, precision: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the fewest regions' (regions, channels) ln(noise), and the region of each pixel.

    `logs` and `sample` are the (pixels, channels) ln(noise), and `precision` is b_l² / N_l.
    """
    from scipy.cluster.vq import kmeans, vq

    multipoles = np.linspace(2**0.5, (precision.shape[1] - 1) ** 0.5, _SAMPLED_MULTIPOLES) ** 2
    precision = precision[:, multipoles.round().astype(int)]
    precision = precision[:, precision.any(axis=0)]
    precision /= precision.sum(axis=0)
    sample = sample - sample.mean(axis=1, keepdims=True)  # only the channels' ratios count
    centres = sample.mean(axis=0, keepdims=True)
    for _ in range(_MOST_REGIONS - 1):
        assumed = centres[vq(sample, centres)[0]]
        reached = np.exp(sample - 2 * assumed) @ precision / (np.exp(-assumed) @ precision) ** 2
        excess = (reached * (np.exp(-sample) @ precision)).max(axis=1) - 1
        if excess.mean() < _EXCESS_NOISE:
            break
        centres = kmeans(sample, np.vstack([centres, sample[excess.argmax()]]))[0]
    if len(centres) == 1:
        return centres, np.zeros(1, np.uint8)
    return centres, vq(logs, centres.astype(logs.dtype))[0].astype(np.uint8)
