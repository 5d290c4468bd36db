"""Mollweide views of a sky and its wavelet maps. Only one whole wavelet map exists at a time."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from ducc0.healpix import Healpix_Base

from fnlhpc.report.wording import bank_title
from fnlhpc.sky.realisation import SETUP
from fnlhpc.store.run import Run

_SKY_WIDTH = 1200
_WAVELET_WIDTH = 520
_MAPS_PER_BANK = 3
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


def sky_images(run: Run) -> tuple[list[SkyImage], dict[str, list[SkyImage]]]:
    """Return the masked I, Q and U of the map or of a simulation, and some wavelet maps by bank."""
    sphere, survey, nthreads = run.analyser.sphere, run.setup.survey, run.nthreads
    sky = run.observed.values_uk if run.observed else run.simulator.realise(SETUP, 0).gaussian
    filled = sphere.fill(sky, nthreads=nthreads)
    alm, masked, wavelets = sphere.alm(filled, nthreads=nthreads), [], {}
    for name, values, mask in zip("IQU", filled, survey.by_row(survey.masks), strict=False):
        view = project(values, mask, width=_SKY_WIDTH if name == "I" else _WAVELET_WIDTH)
        masked.append(SkyImage(name, view, _round_limit(view), "µK"))
    for name, bank in run.setup.main_banks.items():
        own, rows = sphere.only(bank.fields), survey.rows(bank.fields)
        wavelets[name] = [
            _in_rms(title, project(values, own.survey.mask, width=_WAVELET_WIDTH))
            for title, values in bank.wavelet_maps(own, filled[rows], alm[rows], _MAPS_PER_BANK)
        ]
    return masked, wavelets


def captioned(
    run: Run, masked: list[SkyImage], wavelets: dict[str, list[SkyImage]]
) -> list[list[SkyImage]]:
    """Return `sky_images` as the rows of a sheet, whose titles must stand without the page."""
    sky, fields, (temperature, *stokes) = run.observed, run.setup.fields, masked
    kind = "Simulated Gaussian sky" if sky is None else "Mock map" if sky.is_mock else "Map"
    rows = [[replace(temperature, title=f"{kind}, masked")], stokes] + [
        [replace(image, title=f"{bank_title(name, fields)}: {image.title}") for image in images]
        for name, images in wavelets.items()
    ]
    return list(filter(None, rows))


def variance_excess(details: Any) -> SkyImage:
    """Show the check by region's NESTED ratio of finest-scale variance to the simulations'."""
    excess, kept = 100 * (np.array(details.ratio) - 1), np.array(details.kept_area) > 0
    view = project(excess, kept, width=_WAVELET_WIDTH, ordering="NEST")
    return SkyImage("Finest-scale variance above the simulations'", view, _round_limit(view), "%")


def _rms(view: np.ndarray) -> float:
    return float(np.sqrt(np.nanmean(np.square(view, dtype=np.float64)))) or 1.0


def _round_limit(view: np.ndarray) -> float:
    return float(f"{_RANGE_IN_RMS * _rms(view):.1e}")


def _in_rms(title: str, view: np.ndarray) -> SkyImage:
    return SkyImage(title, view / _rms(view), _RANGE_IN_RMS, "rms")
