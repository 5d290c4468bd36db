"""A channel's keys and files, turned into its beam and noise at the analysis resolution.

A finer map is brought down by averaging each pixel's children, so its beam and noise are
brought down here to what that average holds.
"""

import numpy as np

from fnlhpc.config import units
from fnlhpc.errors import InputError
from fnlhpc.files import car
from fnlhpc.files.channels import ChannelFiles
from fnlhpc.files.grid import to_ring
from fnlhpc.files.maps import MapHeader
from fnlhpc.files.pixel_checks import require_ordering
from fnlhpc.sky.channel import Channel, kept_mean
from fnlhpc.sky.half_difference import measure_half_difference
from fnlhpc.sky.pixel_window import pixel_window
from fnlhpc.sky.standin import ecliptic_hits

_SPHERE_ARCMIN2 = 4 * np.pi * (180 * 60 / np.pi) ** 2
# With no noise to hide it, a signal fainter than this is lost in float32 rounding.
_FAINTEST_NOISELESS_BEAM = 1e-5


def load_channel(
    files: ChannelFiles,
    nside: int,
    lmin: int,
    lmax: int,
    mask: np.ndarray,
    noise_uk: np.ndarray | None = None,
) -> Channel:
    """Return the channel as the simulations need it, under an (npix,) RING mask.

    `noise_uk` is the field's rows of its half-difference map, with the holes filled.
    """
    table, beam = files.table, _beam(files, nside, lmin, lmax)
    if noise_uk is None:
        variance, spectrum, window = _declared_noise(files, nside, lmin, mask)
    else:
        pattern = _relative_variance(files, nside, mask) if table.hits or table.scan else None
        variance, spectrum, window = measure_half_difference(
            noise_uk, mask, pattern, is_resampled=files.is_resampled
        )
    if beam[lmax] < _FAINTEST_NOISELESS_BEAM and spectrum is None and not variance.any():
        raise InputError(
            f"{files.key}: the beam falls to {beam[lmax]:.1g} at lmax = {lmax}, and with no "
            "noise only rounding is left there; lower sky.lmax, or give the noise"
        )
    # An unnamed channel is known by what it is, not by its mask, position or files' names.
    coloured = 0 if spectrum is None else spectrum[nside]
    level = table.noise_uk_arcmin or np.median(variance) + coloured
    if spectrum is not None and variance.size > 1:  # from the kept pixels' mean to the whole sky's
        spectrum = spectrum * variance.mean(dtype=float) / kept_mean(variance, mask)
    name = table.name or f"{beam[nside]:.3g} {level:.3g}"
    spectrum, window = (None if each is None else each[None] for each in (spectrum, window))
    return Channel(name, beam[None], variance[None], spectrum, window, files.is_resampled)


def _declared_noise(
    files: ChannelFiles, nside: int, lmin: int, mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
    """Return a `Channel`'s variance, spectrum and window, for one field."""
    table, l, spectrum, window = files.table, np.arange(3 * nside), None, None
    if table.noise_spectrum is None:
        variance = _white_variance_uk2(files, nside, mask)
    else:
        as_given = files.read_noise_uk2(nside, lmin, form=table.noise_spectrum_form)
        variance, spectrum = _bring_down_spectrum(as_given, files.map_nside(nside), nside)
    averaging = _averaging_window(files.map_nside(nside), nside)
    if table.noise_knee and table.noise_alpha:
        white = kept_mean(variance, mask) * 4 * np.pi / mask.size
        spectrum = white * (l >= 2) * (l.clip(2) / table.noise_knee) ** table.noise_alpha
        spectrum *= 1 if table.noise_fwhm_arcmin else averaging**2
    if table.noise_fwhm_arcmin:
        window = _gaussian(table.noise_fwhm_arcmin, l) * averaging
    if files.map and files.map.last_l and (variance.any() or spectrum is not None):
        window = (l <= files.map.last_l) * (1.0 if window is None else window)
    variance = variance.astype(np.float32, copy=False)
    variance *= files.noise_factor
    return variance, None if spectrum is None else files.noise_factor * spectrum, window


def join_fields(fields: list[Channel]) -> Channel:
    """Return one channel from each field's. It takes the first's name."""
    if len(fields) == 1:
        return fields[0]
    beam = np.concatenate([c.beam for c in fields])
    variance = np.concatenate(np.broadcast_arrays(*(c.noise_variance_uk2 for c in fields)))

    def joined(curves: list[np.ndarray | None], absent: float) -> np.ndarray | None:
        rows = [np.full_like(beam[:1], absent) if each is None else each for each in curves]
        return None if all(each is None for each in curves) else np.concatenate(rows)

    spectrum = joined([c.noise_spectrum_uk2 for c in fields], 0)
    window = joined([c.noise_window for c in fields], 1)
    return Channel(fields[0].name, beam, variance, spectrum, window, fields[0].is_resampled)


def _beam(files: ChannelFiles, nside: int, lmin: int, lmax: int) -> np.ndarray:
    table, l = files.table, np.arange(3 * nside)
    if table.beam is not None:
        measured = files.read_beam(nside, lmin, lmax)[: l.size]
        beam = np.pad(measured, (0, l.size - measured.size))
    else:
        beam = _gaussian(table.beam_fwhm_arcmin or 0, l)
    if table.transfer:
        beam = beam * files.read_transfer(nside, lmin, lmax)
    if files.map and files.map.last_l:
        beam = beam * (l <= files.map.last_l)
    if not table.pixel_window:
        return beam * _averaging_window(files.map_nside(nside), nside)
    if files.map and files.map.kind == "CAR":
        return beam * car.pixel_window(files.map, l.size)
    return beam * pixel_window(nside)


def _gaussian(fwhm_arcmin: float, l: np.ndarray) -> np.ndarray:
    sigma = np.radians(fwhm_arcmin / 60) / np.sqrt(8 * np.log(2))
    return np.exp(-0.5 * l * (l + 1) * sigma**2)


def _averaging_window(map_nside: int, nside: int) -> np.ndarray:
    """Return what averaging children does to each l: it turns one pixel window into the other."""
    if map_nside == nside:
        return np.ones(3 * nside)
    return pixel_window(nside) / pixel_window(map_nside, lmax=3 * nside - 1)


def _bring_down_spectrum(
    spectrum_uk2: np.ndarray, map_nside: int, nside: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (1,) white variance and the (3 nside,) N_l of the averaged noise.

    Averaging smooths noise, but folds back what lies just beyond the grid. For a flat N_l the two
    cancel, so the level found there is split off as white noise and only the rest is smoothed.
    """
    resolved, beyond = spectrum_uk2[: 3 * nside], spectrum_uk2[3 * nside - 1 : 6 * nside]
    if map_nside == nside:
        return np.zeros(1), resolved
    level = min(beyond.mean(), resolved[2:].min())
    rest = np.maximum(resolved - level, 0) * _averaging_window(map_nside, nside) ** 2
    return np.array([level * 12 * nside**2 / (4 * np.pi)]), rest


def _relative_variance(files: ChannelFiles, nside: int, mask: np.ndarray) -> np.ndarray:
    """Return 1 / hits in each pixel, or one value if there is neither a file of them nor a scan."""
    if files.pattern:
        return _pattern_variance(files, files.pattern, nside, mask)[0]
    return 1 / ecliptic_hits(nside) if files.table.scan else np.ones(1)


def _white_variance_uk2(files: ChannelFiles, nside: int, mask: np.ndarray) -> np.ndarray:
    table = files.table
    if files.pattern is None:
        variance = _relative_variance(files, nside, mask)
    else:
        variance, unit = _pattern_variance(files, files.pattern, nside, mask)
        if unit is not None:
            return variance * ((table.sigma0 or 1) * units.MICROKELVIN_PER[unit]) ** 2
    mean_uk2 = (table.noise_uk_arcmin or 0) ** 2 * mask.size / _SPHERE_ARCMIN2
    return variance * (mean_uk2 / kept_mean(variance, mask).item()) if mean_uk2 else np.zeros(1)


def _pattern_variance(
    files: ChannelFiles, header: MapHeader, nside: int, mask: np.ndarray
) -> tuple[np.ndarray, str | None]:
    """Return the file's variances, or 1/hits, for each analysis pixel's mean, and their unit."""
    values, ordering, unit = files.read_pattern(header)
    path, own, wanted = header.path, header.nside, files.map_nside(nside)
    if header.kind == "HEALPix":
        require_ordering(values, ordering, str(path), key=f"{files.key}.ordering")
    values[~(values > 0)] = np.nan
    if files.table.variances is None:
        np.reciprocal(values, out=values)
    if header.kind == "CAR":
        variance = car.in_healpix_pixels(values, nside)
    elif unit is not None and (own < nside or (files.map and own != wanted)):
        raise InputError(
            f"{path}: its nside is {own} and the map's is {wanted}, so the noise in a pixel is "
            "ambiguous; give the file at the map's nside, or use noise_uk_arcmin with hits"
        )
    else:
        variance = to_ring(values, ordering=ordering, nside=nside) * (nside / own) ** 2
    unknown = ~np.isfinite(variance)
    if count := np.count_nonzero(unknown & mask):
        raise InputError(
            f"{path}: {count} pixels outside the mask have zero, negative or missing "
            f"{'variance' if files.table.variances else 'hits'}; mask them with sky.mask"
        )
    variance[unknown] = kept_mean(variance, mask)
    return variance, unit
