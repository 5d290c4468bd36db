"""A channel's noise model from one map of its noise, such as half the difference of two splits."""

import math

import numpy as np

from fnlhpc.harmonics.alm import cross_spectrum, mode_density
from fnlhpc.harmonics.plan import healpix_plan
from fnlhpc.harmonics.stokes import to_alm, to_maps
from fnlhpc.sky.channel import kept_mean
from fnlhpc.sky.gaussian import filter_alm
from fnlhpc.sky.local_variance import local_variance

_FEWEST_MODES = 200  # in a band of the spectrum, which is then good to 10%
_BAND_RATIO = 1.15
_FLAT = 0.7  # a spectrum that falls by less over the grid's last third ends in white noise


def measure_half_difference(
    filled: np.ndarray, mask: np.ndarray, pattern: np.ndarray | None, *, is_resampled: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a `Channel`'s noise: the (npix,) variance, and the (3 nside,) spectrum and window.

    The spectrum is the mean over the kept pixels.

    `filled` is I, or Q and U, as (rows, npix) float32 in µK with holes filled. `pattern` is the
    (npix,) variance up to a factor, if hits give it.
    """
    nside = math.isqrt(mask.size // 12)
    plan = healpix_plan(nside, 3 * nside - 1)
    alm = to_alm(plan, filled)
    measured = np.mean([cross_spectrum(row, row) for row in alm], axis=0) / mask.mean()
    spectrum = _smooth_spectrum(measured, mask.mean())
    if is_resampled:  # the grid folds its last multipoles onto each other
        spectrum[2 * nside :] = spectrum[2 * nside :].clip(max=spectrum[2 * nside])
    is_flat = spectrum[-1] > _FLAT * spectrum[2 * nside]
    white = spectrum[nside:].min() if is_flat else spectrum[nside]
    window = np.ones(spectrum.size) if is_flat else np.sqrt(np.minimum(spectrum / white, 1))

    if pattern is None:
        # Large scales have few modes, so they are turned down before the local power is measured.
        gain = np.sqrt(white / np.maximum(spectrum, white))
        even = filled + to_maps(plan, filter_alm(alm, gain - 1), "TE"[len(filled) - 1])
        is_white = is_flat and not is_resampled
        independent = len(filled) * (1.0 if is_white else _modes(window**2) / mask.size)
        pattern = local_variance(np.mean(even**2, axis=0), mask, independent, plan)
    variance = pattern * (white * mask.size / (4 * np.pi) / kept_mean(pattern, mask))
    return variance.astype(np.float32), np.maximum(spectrum - white, 0), window


def _modes(power: np.ndarray) -> float:
    """Return how many independent values a map with this spectrum holds."""
    modes = 4 * np.pi * mode_density(power.size - 1)
    return float((modes @ power) ** 2 / (modes @ power**2))


def _smooth_spectrum(measured: np.ndarray, f_sky: float) -> np.ndarray:
    """Return power laws, joined at the centres of bands, that hold each band's power."""
    edges, l = [2], np.arange(measured.size).clip(2)
    while True:
        end = max(np.hypot(edges[-1], np.sqrt(_FEWEST_MODES / f_sky)), _BAND_RATIO * edges[-1])
        if end * np.sqrt(_BAND_RATIO) > l[-1]:
            break
        edges.append(round(end))

    def band_means(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(l * values, edges) / np.add.reduceat(l, edges)

    centres, model = band_means(np.log(l)), np.ones(l.size)
    for _ in range(4):
        change = np.log(band_means(measured / model).clip(min=1e-30))
        slope = (change[1] - change[0]) / (centres[1] - centres[0]) if len(edges) > 1 else 0.0
        below = slope * np.minimum(np.log(l) - centres[0], 0)
        model *= np.exp(np.interp(np.log(l), centres, change) + below)
    return model
