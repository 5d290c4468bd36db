"""Tell whether a map's pixels were read in the wrong order."""

import math

import numpy as np
from ducc0.healpix import Healpix_Base

_SAMPLES = 50_000
_SMOOTHER = 0.97
_STEP_SCATTER = 0.76  # of a Gaussian's absolute value, over its mean
_ROUGHER = 1.02
# Whole base pixels look like a band in the other order, whose edge is shorter by a few of theirs.
_SLACK_BASE_EDGES = 4


def is_misordered(sky: np.ndarray, mask: np.ndarray) -> bool:
    """Return whether neighbours agree better if RING and NESTED were confused, either way."""
    to_ring = Healpix_Base(math.isqrt(sky.size // 12), "NEST").nest2ring
    # The first and last children of a pixel lie on different rings.
    first = 4 * np.arange(0, sky.size // 4, max(sky.size // (4 * _SAMPLES), 1))
    nested = np.array([first, first + 3])

    def steps(pixels: np.ndarray) -> np.ndarray:
        one, other = sky[pixels[:, mask[pixels].all(axis=0)]]
        return np.abs(one - other)

    def is_smoother(other: np.ndarray, as_read: np.ndarray) -> bool:
        """A small patch keeps few pairs in the other order, and those may agree by chance."""
        if not (other.size and as_read.size):
            return False
        chance = 3 * _STEP_SCATTER * math.sqrt(1 / other.size + 1 / as_read.size)
        return bool(other.mean() < min(_SMOOTHER, 1 - chance) * as_read.mean())

    as_read = to_ring(nested)
    return any(is_smoother(steps(other), steps(as_read)) for other in (nested, to_ring(as_read)))


def is_pattern_misordered(values: np.ndarray, ordering: str) -> bool:
    """Return whether a mask or a hit map, (npix,) in `ordering`, is plainly in the other one.

    Unlike a sky these are flat almost everywhere, so the test is the length of their edges. It
    cannot tell for lone pixels, which look the same in either order.
    """
    nside = math.isqrt(values.size // 12)
    if nside < 8:
        return False
    if _depends_on_ring_alone(values, nside):
        return ordering != "RING" and bool(np.any(values != values[0]))
    rings = Healpix_Base(nside, "RING")
    size = min(values.size, 4 * _SAMPLES)
    pixels = np.random.default_rng(0).choice(values.size, size, replace=False)
    # Each pixel, the two that share its western edges, and the next along its ring.
    around = np.array([pixels, *rings.neighbors(pixels)[:, [0, 2]].T, (pixels + 1) % values.size])
    as_ring, as_nested = _steps(values[np.array([around, rings.ring2nest(around)])])
    as_read, other = (as_ring, as_nested) if ordering == "RING" else (as_nested, as_ring)
    # A thin band is a compact block in NESTED order, but only the band is smooth along rings.
    if 2 * as_read[2].sum() < other[2].sum():
        return False
    chance = 4 * np.sqrt(np.sum(as_read[:2] ** 2 + other[:2] ** 2))
    slack = _SLACK_BASE_EDGES * nside * as_read.max() * size / values.size
    return bool(as_read[:2].sum() > _ROUGHER * other[:2].sum() + max(chance, slack))


def _depends_on_ring_alone(values: np.ndarray, nside: int) -> bool:
    """Tell whether, read in RING order, the values change with latitude only."""
    changes = values[1:] != values[:-1]
    if np.count_nonzero(changes) >= 4 * nside:
        return False
    before = np.flatnonzero(changes)
    colatitude = Healpix_Base(nside, "RING").pix2ang(np.array([before, before + 1]))[..., 0]
    return bool(np.all(colatitude[0] != colatitude[1]))


def _steps(around: np.ndarray) -> np.ndarray:
    """Return the (2, neighbours, pixels) steps, on a scale where no deep field dominates."""
    level = np.where(around > 0, around, 0).astype(np.float64)
    level /= level + (np.median(level[level > 0]) if level.any() else 1)
    return np.abs(level[:, 1:] - level[:, :1])
