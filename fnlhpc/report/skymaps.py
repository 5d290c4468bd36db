"""Mollweide views of a sky and its wavelet maps. Only one whole wavelet map exists at a time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from ducc0.healpix import Healpix_Base

from fnlhpc.harmonics.plan import TransformPlan
from fnlhpc.harmonics.transforms import synthesis

_SKY_WIDTH = 1200
_WAVELET_WIDTH = 520
MAPS_PER_WAVELET = 3
_RANGE_IN_RMS = 3.0


@dataclass(frozen=True)
class SkyImage:
    """A (rows, 2 rows) Mollweide view, NaN where masked, whose colours span ±`limit` `unit`."""

    title: str
    values: np.ndarray
    limit: float
    unit: str


@lru_cache(maxsize=2)
def mollweide(width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return which of (width / 2, width) pixels are on the sky, and their (n, 2) θ and φ.

    North is up, longitude 0 is at the centre, and longitude grows to the left.
    """
    x, y = np.meshgrid(*(1 - (2 * np.arange(n) + 1) / n for n in (width, width // 2)))
    inside = x**2 + y**2 < 1
    angle = np.arcsin(y[inside])
    theta = np.arccos((2 * angle + np.sin(2 * angle)) / np.pi)
    return inside, np.column_stack([theta, np.pi * x[inside] / np.cos(angle) % (2 * np.pi)])


def project(sky: np.ndarray, kept: np.ndarray, *, width: int, ordering: str = "RING") -> np.ndarray:
    """Return the view of an (npix,) map: its value at the centre of each pixel of the image."""
    inside, angles = mollweide(width)
    pixels = Healpix_Base(math.isqrt(sky.size // 12), ordering).ang2pix(angles)
    view = np.full(inside.shape, np.nan, np.float32)
    view[inside] = np.where(kept[pixels], sky[pixels], np.nan)
    return view


def masked_sky(sky_uk: np.ndarray, mask: np.ndarray) -> SkyImage:
    view = project(sky_uk, mask, width=_SKY_WIDTH)
    return SkyImage("Masked sky", view, _round_limit(view), "µK")


def variance_excess(ratio: np.ndarray, kept: np.ndarray) -> SkyImage:
    """Show the NESTED (cells,) ratio of a map's finest-scale variance to the simulations'."""
    view = project(100 * (ratio - 1), kept, width=_WAVELET_WIDTH, ordering="NEST")
    return SkyImage("Finest-scale variance above the simulations'", view, _round_limit(view), "%")


def filtered_maps(
    plan: TransformPlan,
    alm: np.ndarray,
    mask: np.ndarray,
    windows: np.ndarray,
    titles: Sequence[str],
    *,
    nthreads: int = 1,
) -> list[SkyImage]:
    """Show a few of the maps under (filters, lmax + 1) windows, spread over the bank."""
    images = []
    for index in _spread_over(len(windows)):
        filtered = synthesis(plan, alm, windows[index : index + 1], nthreads=nthreads)[0]
        images.append(_in_rms(titles[index], project(filtered, mask, width=_WAVELET_WIDTH)))
        del filtered
    return images


def healpix_details(sky: np.ndarray, mask: np.ndarray, *, levels: int) -> list[SkyImage]:
    """Show a few of the HEALPix wavelet's details D_j = A_(j-1) - A_j of a RING map."""
    finest = project(sky, mask, width=_WAVELET_WIDTH)
    means = [finest, *_approximations(sky, mask, levels)]
    details = np.where(np.isnan(finest), np.nan, -np.diff(means, axis=0))
    nside = math.isqrt(sky.size // 12)
    return [
        _in_rms(f"detail {j + 1}, nside {nside >> j}", details[j]) for j in _spread_over(levels)
    ]


def _approximations(sky: np.ndarray, mask: np.ndarray, levels: int) -> Iterator[np.ndarray]:
    """Yield the views of A_1 to A_levels, the means over each coarser cell's kept pixels."""
    base = Healpix_Base(math.isqrt(sky.size // 12), "NEST")
    totals = np.empty((2, 12, sky.size // 48), np.float32)
    for face in range(12):
        ring = base.nest2ring(np.arange(face * sky.size // 12, (face + 1) * sky.size // 12))
        totals[:, face] = [_sum_children(sky[ring] * mask[ring]), _sum_children(mask[ring])]
    sums, counts = totals.reshape(2, -1)
    for _ in range(levels):
        means = sums / np.maximum(counts, 1)
        yield project(means, counts > 0, width=_WAVELET_WIDTH, ordering="NEST")
        sums, counts = _sum_children(sums), _sum_children(counts)


def _sum_children(nested: np.ndarray) -> np.ndarray:
    return nested.reshape(-1, 4).sum(axis=1)


def _spread_over(count: int) -> list[int]:
    """Choose from a bank ordered fine to coarse, passing over scales too fine to see."""
    first = 0.4 * max(count - MAPS_PER_WAVELET, 0)
    return sorted({round(place) for place in np.linspace(first, count - 1, MAPS_PER_WAVELET)})


def _rms(view: np.ndarray) -> float:
    return float(np.sqrt(np.nanmean(np.square(view, dtype=np.float64)))) or 1.0


def _round_limit(view: np.ndarray) -> float:
    return float(f"{_RANGE_IN_RMS * _rms(view):.1e}")


def _in_rms(title: str, view: np.ndarray) -> SkyImage:
    return SkyImage(title, view / _rms(view), _RANGE_IN_RMS, "rms")
