"""How the variance of one map of noise varies over the sky: smoothly, or in steps."""

import numpy as np
from ducc0.healpix import Healpix_Base

from fnlhpc.harmonics.neighbours import neighbourhoods
from fnlhpc.harmonics.plan import TransformPlan
from fnlhpc.harmonics.stokes import to_alm, to_maps
from fnlhpc.sky.gaussian import filter_alm

_SMOOTH_PIXELS = 8.0  # the dispersion of the Gaussian that smooths it
# In ln(likelihood): what finer cells must gain. Chance gives that in about 1 cell in 5,000.
_SPLIT_COST = 10.0
_STEP = 3.0  # a larger ratio between neighbours is a step, whose edge is then traced
_STEP_REACH = 4  # pixels
_AGREEMENT = 6.0  # in ln(odds): how strongly a pixel is on the side that all its neighbours are on
_ROUNDS = 12


def local_variance(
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

    coverage = smoothed(np.ones(1)).clip(min=1e-3)
    # The cells find any steps, which smoothing would blur, and what is left over is smooth.
    cells = _in_cells(squares, mask, independent)
    logs = np.log(cells)
    has_step = _beside_steps(cells, mask)
    near = (3 * smoothed(has_step) / coverage * _SMOOTH_PIXELS).clip(0, 1)
    variance = np.exp(np.where(mask, near * logs + (1 - near) * smoothed(logs) / coverage, 0))
    if has_step.any():
        variance = _traced(variance, squares, mask, independent, np.flatnonzero(has_step))
    variance *= (smoothed(squares / variance) / coverage).clip(0.5, 2)
    return np.where(mask, variance, variance[mask].mean()).astype(np.float32)


def _beside_steps(variance: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the (npix,) kept pixels that have a far deeper or shallower neighbour."""
    found, kept = np.zeros(mask.size, bool), np.flatnonzero(mask)
    for pixels in np.array_split(kept, kept.size // 2**18 + 1):
        ratios = variance[neighbourhoods(pixels, mask)] / variance[pixels, None]
        found[pixels] = (ratios.max(axis=1) > _STEP) | (ratios.min(axis=1) < 1 / _STEP)
    return found


def _traced(
    variance: np.ndarray,
    squares: np.ndarray,
    mask: np.ndarray,
    independent: float,
    zone: np.ndarray,
) -> np.ndarray:
    """Return the variance with its steps, at the pixels `zone`, freed from the cells' corners.

    A pixel near one has the variance of one side or of the other. Its own square and its
    neighbours give the odds, and it takes the mean.
    """
    for _ in range(_STEP_REACH // 2):
        zone = np.unique(neighbourhoods(zone, mask))
    wider = zone
    for _ in range(_STEP_REACH):
        wider = np.unique(neighbourhoods(wider, mask))
    around, low, high = neighbourhoods(wider, mask), variance.copy(), variance.copy()
    for _ in range(_STEP_REACH):
        low[wider], high[wider] = low[around].min(axis=1), high[around].max(axis=1)
    is_high, around = 1.0 * (variance**2 > low * high), neighbourhoods(zone, mask)
    evidence = independent / 2 * (squares * (1 / low - 1 / high) - np.log(high / low))[zone]
    for _ in range(_ROUNDS):
        odds = evidence + _AGREEMENT * (2 * is_high[around].mean(axis=1) - 1)
        is_high[zone] = (1 + np.tanh(odds / 2)) / 2
    traced = variance.copy()
    traced[zone] = (low + is_high * (high - low))[zone]
    return traced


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
