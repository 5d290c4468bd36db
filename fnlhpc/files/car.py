"""Maps in the CAR projection, as pixell writes them, brought onto a HEALPix grid."""

import math
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from ducc0.healpix import Healpix_Base

from fnlhpc.errors import InputError
from fnlhpc.files import tables
from fnlhpc.files.maps import PLANES, MapHeader, bad_to_nan
from fnlhpc.harmonics.plan import healpix_plan
from fnlhpc.harmonics.stokes import to_alm, to_maps
from fnlhpc.wavelets.inpaint import inpaint, plan_inpainting

Image = Any  # a pixell.enmap.ndmap, (rows, columns) or (planes, rows, columns)

_BLOCK_PIXELS = 1 << 21


def read_image(header: MapHeader, plane: str) -> Image:
    """Return one of a file's `PLANES` as float32, NaN where it is bad."""
    geometry = _geometry(header.path)
    with tables.open_fits(header.path) as hdus:
        tables.require_whole(image := hdus[0], header.path)
        values = image.section[PLANES.index(plane)] if len(image.shape) > 2 else image.data
        # pixell.enmap.read_map would negate U in some files, and leave the header to say otherwise.
        return _pixell(header.path).enmap.ndmap(bad_to_nan(values), geometry[1])


def footprint(header: MapHeader, nside: int) -> np.ndarray:
    """Return the (npix,) RING pixels whose centres lie in a file's rectangle."""
    shape, wcs = _geometry(header.path)
    ones = _pixell(header.path).enmap.ndmap(np.broadcast_to(np.float32(1), shape[-2:]), wcs)
    return _at_centres(ones, nside) == 1


def binned(image: Image, nside: int) -> np.ndarray:
    """Return each RING pixel's (npix,) float32 mean of an image. One NaN makes the mean NaN.

    So does a centre outside the image.
    """
    centres = _at_centres(image, nside)
    sums, counts = np.zeros((2, centres.size))
    for rows, pixels in _healpix_pixels(image, nside):
        first = pixels.min()
        for total, values in ((sums, np.ravel(image[rows])), (counts, None)):
            part = np.bincount(pixels.ravel() - first, values)
            total[first : first + part.size] += part
    return np.divide(sums, counts, out=centres, where=(counts > 0) & ~np.isnan(centres))


def in_healpix_pixels(variance: Image, nside: int) -> np.ndarray:
    """Return the (npix,) variance of a HEALPix pixel, from that of the white noise in an image."""
    areas = variance.pixsizemap(broadcastable=True) * (12 * nside**2 / (4 * np.pi))
    return binned(variance * areas.astype(np.float32), nside)


def resampled(
    images: Sequence[Image], means: np.ndarray, masks: np.ndarray, lmax: int, path: Path
) -> np.ndarray:
    """Return the (rows, npix) RING maps of the multipoles up to lmax in I, or in I, Q and U.

    `means` are the images `binned`, and `masks` their kept pixels, both (rows, npix). A transform
    would spread what lies under a mask, and ring at its edge. So the means, with their holes
    filled, are a first guess, and only the kept pixels' departure from that is transformed.
    """
    pixell, nside = _pixell(path), math.isqrt(masks.shape[1] // 12)
    plan, guess = healpix_plan(nside, lmax), np.array(means, np.float32)
    for row, mask in zip(guess, masks, strict=True):
        inpaint(plan_inpainting(mask, nside), row)
    monopole = guess[0].mean(dtype=float)  # one quadrature would scatter it
    guess[0] -= monopole
    alm, spins = to_alm(plan, guess), [0, 2][: len(images)]
    rest = pixell.enmap.zeros((len(images), *images[0].shape), images[0].wcs, np.float32)
    pixell.curvedsky.alm2map(alm, rest, spin=spins, nthread=1)
    rest[0] += monopole
    for rows, pixels in _healpix_pixels(rest, nside):
        for own, image, mask in zip(rest, images, masks, strict=True):
            own[rows] = np.where(mask[pixels], image[rows] - own[rows], 0)
    alm += pixell.curvedsky.map2alm(rest, lmax=lmax, spin=spins, nthread=1)
    alm[0, 0] += monopole * np.sqrt(4 * np.pi)
    return to_maps(plan, alm, "TE"[: len(spins)])


def pixel_window(header: MapHeader, size: int) -> np.ndarray:
    """Return a CAR pixel's (size,) W_l, averaged over directions and the file's declinations."""
    enmap, (shape, wcs) = _pixell(header.path).enmap, _geometry(header.path)
    width, height = np.radians(np.abs(wcs.wcs.cdelt))
    cosine = np.cos(enmap.posaxes(shape, wcs)[0])
    squared = height**2 + width**2 * np.average(cosine**2, weights=np.abs(cosine))
    return np.exp(-np.arange(size) * np.arange(1, size + 1) * squared / 48)


def _healpix_pixels(image: Image, nside: int) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield some of an image's rows at a time, with the RING pixel under each of their pixels."""
    grid, (latitudes, longitudes) = Healpix_Base(nside, "RING"), image.posaxes()
    colatitudes, step = (np.pi / 2 - latitudes).clip(0, np.pi), _BLOCK_PIXELS // longitudes.size + 1
    for start in range(0, latitudes.size, step):
        rows = slice(start, start + step)
        angles = np.broadcast_arrays(colatitudes[rows, None], longitudes % (2 * np.pi))
        yield rows, grid.ang2pix(np.stack(angles, axis=-1))


def _at_centres(image: Image, nside: int) -> np.ndarray:
    """Return the image's nearest value at the centre of each RING pixel, or NaN outside it."""
    grid, (latitudes, longitudes) = Healpix_Base(nside, "RING"), image.posaxes()
    width, height = np.radians(image.wcs.wcs.cdelt)
    values = np.full(grid.npix(), np.nan, np.float32)
    for start in range(0, values.size, _BLOCK_PIXELS):
        pixels = np.arange(start, min(start + _BLOCK_PIXELS, values.size))
        colatitude, longitude = grid.pix2ang(pixels).T
        row = np.rint((np.pi / 2 - colatitude - latitudes[0]) / height).astype(int)
        turn = round(2 * np.pi / abs(width))
        column = np.rint((longitude - longitudes[0]) / width).astype(int) % turn
        is_inside = (row >= 0) & (row < latitudes.size) & (column < longitudes.size)
        values[pixels[is_inside]] = np.asarray(image)[row[is_inside], column[is_inside]]
    return values


def _geometry(path: Path) -> tuple[tuple[int, ...], Any]:
    return _pixell(path).enmap.read_fits_geometry(str(path), quick=False)


def _pixell(path: Path) -> Any:
    if find_spec("pixell") is None:
        raise InputError(
            f"{path}: this is a CAR map, which needs pixell; install it with `pip install pixell`"
        )
    import pixell.curvedsky
    import pixell.enmap

    return pixell
