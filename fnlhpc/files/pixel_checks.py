"""Refusals that a file's pixels show by themselves, with no theory or simulation."""

import math

import numpy as np
from ducc0.healpix import Healpix_Base, vec2ang

from fnlhpc.diagnostics.ordering import is_pattern_misordered
from fnlhpc.errors import InputError

_SAMPLES = 200_000
# With fewer levels than this, rounding alone can crowd one of them.
_FEWEST_LEVELS = 16
_LEAST_FILLED_SHARE = 5e-4
# Over pixels of a few degrees, Q and U vary by under 1% of I's variance, foregrounds included.
_COARSE_NSIDE = 16
_MOST_POLARISED_VARIANCE = 0.2


def require_ordering(values: np.ndarray, ordering: str, name: str, *, key: str) -> None:
    """Refuse a mask, hit map or variance map, (npix,) in `ordering`, that is in the other one."""
    if is_pattern_misordered(values, ordering):
        other = "NESTED" if ordering == "RING" else "RING"
        raise InputError(
            f"{name}: it is labelled {ordering}, but is ragged in that ordering and smooth as "
            f"{other}; correct the header's ORDERING, or {key}"
        )


def refuse_filled_regions(
    values: np.ndarray, ordering: str, mask: np.ndarray, name: str, *, key: str = "sky.mask"
) -> None:
    """Refuse a map, (npix,) in `ordering`, with a region of one value outside the RING `mask`.

    Rounding repeats values too, but neighbouring levels about equally often.
    """
    nested, in_file = _kept_sample(values.size, ordering, mask)
    sample = values[in_file]
    levels, counts = np.unique(sample[np.isfinite(sample)], return_counts=True)
    if levels.size < _FEWEST_LEVELS:
        return
    beside = np.pad(counts, 1)
    filled = np.where(counts > 5 * np.maximum(beside[:-2], beside[2:]) + 10, counts, 0)
    if (share := filled.sum() / sample.size) < _LEAST_FILLED_SHARE:
        return
    value = levels[filled.argmax()]
    what = "zeros" if value == 0 else f"the constant {value:g}"
    raise InputError(
        f"{name}: {100 * share * mask.mean():.2g}% of the sky, outside the mask, is filled with "
        f"{what}{' and others' if np.count_nonzero(filled) > 1 else ''}, around "
        f"{_place(nested[sample == value], mask.size)}; cover it with {key}"
    )


def refuse_temperature_stack(stack: list[np.ndarray], ordering: str, mask: np.ndarray) -> None:
    """Refuse three (npix,) maps in `ordering` unless the last two could be Q and U.

    Noise can make Q and U as large as I in a pixel, so only larger structure is compared.
    """
    nested, in_file = _kept_sample(stack[0].size, ordering, mask)
    cells = nested // max(mask.size // (12 * _COARSE_NSIDE**2), 16)
    first, *others = (_structure_variance(row[in_file], cells) for row in stack)
    if max(others) > _MOST_POLARISED_VARIANCE * first:
        raise InputError(
            "an array of three maps is read as I, Q and U, but the second or third varies over "
            "the sky as a temperature does; give one map of shape (npix,), or a list of them"
        )


def _kept_sample(npix: int, ordering: str, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return kept pixels spread over the sky, as NESTED numbers, and a child of each in a file."""
    step = int(np.count_nonzero(mask)) // _SAMPLES | 1  # odd, so as not to follow meridians
    nested = _grid(mask.size).ring2nest(step * np.flatnonzero(mask[::step]))
    child = nested * (npix // mask.size)
    return nested, _grid(npix).nest2ring(child) if ordering == "RING" else child


def _structure_variance(values: np.ndarray, cells: np.ndarray) -> float:
    """Return the variance between cells, or zero where white noise within them could explain it."""
    known = np.isfinite(values)
    _, cell, counts = np.unique(cells[known], return_inverse=True, return_counts=True)
    if not 1 < counts.size < cell.size:
        return 0.0
    means = (np.bincount(cell, values[known]) / counts)[cell]
    white = np.var(values[known] - means) * (counts.size - 1) / (cell.size - counts.size)
    is_significant = means.var() > white * (1.5 + 6 * np.sqrt(2 / counts.size))
    return float(means.var() - white) if is_significant else 0.0


def _place(nested: np.ndarray, npix: int) -> str:
    """Name the most central of these pixels."""
    vectors = _grid(npix).pix2vec(nested)
    colatitude, longitude = np.degrees(vec2ang(vectors[np.argmax(vectors @ vectors.mean(axis=0))]))
    return f"longitude {round(longitude) % 360}°, latitude {round(90 - colatitude)}°"


def _grid(npix: int) -> Healpix_Base:
    return Healpix_Base(math.isqrt(npix // 12), "NEST")
