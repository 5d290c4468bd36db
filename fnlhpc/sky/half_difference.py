"""A channel's noise model from one map of its noise, such as half the difference of two splits."""

import numpy as np
from ducc0.healpix import Healpix_Base

from fnlhpc.harmonics.alm import cross_spectrum, mode_density
from fnlhpc.harmonics.plan import TransformPlan, healpix_plan
from fnlhpc.harmonics.stokes import to_alm, to_maps
from fnlhpc.sky.channel import relative
from fnlhpc.sky.gaussian import filter_alm

_FEWEST_MODES = 200  # in a band of the spectrum, which is then good to 10%
_BAND_RATIO = 1.15
_FLAT = 0.7  # a spectrum that falls by less over the grid's last third ends in white noise
_SMOOTH_PIXELS = 8.0  # the dispersion of the Gaussian that smooths the pattern
# In ln(likelihood): what finer cells must gain. Chance gives that in about 1 cell in 5,000.
_SPLIT_COST = 10.0


def measure_half_difference(
    filled: np.ndarray, mask: np.ndarray, nside: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a `Channel`'s noise: the (npix,) variance, and the (3 nside,) spectrum and window.

    `filled` is I, or Q and U, as (rows, npix) float32 in µK with holes filled.
    """
    plan = healpix_plan(nside, 3 * nside - 1)
    alm = to_alm(plan, filled)
    measured = np.mean([cross_spectrum(row, row) for row in alm], axis=0) / mask.mean()
    spectrum = _smooth_spectrum(measured, mask.mean())
    is_flat = spectrum[-1] > _FLAT * spectrum[2 * nside]
    white = spectrum[nside:].min() if is_flat else spectrum[nside]
    window = np.ones(spectrum.size) if is_flat else np.sqrt(np.minimum(spectrum / white, 1))

    # Large scales have few modes, so they are turned down before the local power is measured.
    gain = np.sqrt(white / np.maximum(spectrum, white))
    even = filled + to_maps(plan, filter_alm(alm, gain - 1), "TE"[len(filled) - 1])
    independent = len(filled) * (1.0 if is_flat else _modes(window**2) / mask.size)
    pattern = _pattern(np.mean(even**2, axis=0), mask, independent, plan)
    variance = relative(pattern, mask) * np.float32(white * mask.size / (4 * np.pi))
    return variance, np.maximum(spectrum - white, 0), window


def _modes(power: np.ndarray) -> float:
    """Return how many independent values a map with this spectrum holds."""
    modes = 4 * np.pi * mode_density(power.size - 1)
    return float((modes @ power) ** 2 / (modes @ power**2))


def _smooth_spectrum(measured: np.ndarray, f_sky: float) -> np.ndarray:
    """Return power laws, joined at the centres of bands, that hold each band's power."""
    edges, l = [2], np.arange(measured.size).clip(2)
    while (
        end := max(np.hypot(edges[-1], (_FEWEST_MODES / f_sky) ** 0.5), _BAND_RATIO * edges[-1])
    ) < l[-1] / _BAND_RATIO**0.5:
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


def _pattern(
    squares: np.ndarray, mask: np.ndarray, independent: float, plan: TransformPlan
) -> np.ndarray:
    """Return the (npix,) local mean of squares that hold `independent` values a pixel.

    It is smooth, but for the cells in which the squares clearly say otherwise, as at a step.
    """
    spread = _SMOOTH_PIXELS * np.sqrt(4 * np.pi / mask.size / min(independent, 1))
    kernel = np.exp(-0.5 * (np.arange(plan.lmax + 1) * spread) ** 2)

    def smoothed(values: np.ndarray) -> np.ndarray:
        alm = to_alm(plan, (values * mask).astype(np.float32)[None])
        return to_maps(plan, filter_alm(alm, kernel), "T")[0]

    # Logarithms keep a shallow region from swamping a deep one beside it.
    cells = _in_cells(squares, mask, independent)
    mean = np.exp(smoothed(np.log(cells)) / smoothed(np.ones(1)).clip(min=1e-3)) * mask + ~mask
    mean *= (smoothed(squares / cells) / smoothed(np.ones(1)).clip(min=1e-3)).clip(0.5, 2)
    pattern = mean * _in_cells(squares / mean, mask, independent)
    return np.where(mask, pattern, pattern[mask].mean()).astype(np.float32)


def _in_cells(squares: np.ndarray, mask: np.ndarray, independent: float) -> np.ndarray:
    """Return the (npix,) RING means of the squares in the NESTED cells that fit them best."""
    to_ring = Healpix_Base(round((mask.size / 12) ** 0.5), "NEST").nest2ring(np.arange(mask.size))
    sums, counts = (squares * mask)[to_ring].astype(float), mask[to_ring].astype(float)
    levels, cost = [], None
    while sums.size >= 12:
        mean = np.where(counts > 0, sums / counts.clip(min=1), 1).clip(min=1e-30)
        # With one or two values, a mean may be near zero by chance. So a cell needs a few.
        whole = independent / 2 * counts * np.log(mean)
        whole[(counts > 0) & (counts * independent < 2)] = np.inf
        split = np.inf if cost is None else cost.reshape(-1, 4).sum(axis=1) + _SPLIT_COST
        levels.append((mean, split < whole))
        cost = np.minimum(whole, split)
        sums, counts = (each.reshape(-1, 4).sum(axis=1) for each in (sums, counts))
    means, is_open = levels.pop()
    for finer, is_split in reversed(levels):
        is_open = is_open.repeat(4)
        means, is_open = np.where(is_open, finer, means.repeat(4)), is_open & is_split
    result = np.empty(mask.size, np.float32)
    result[to_ring] = means
    return result
