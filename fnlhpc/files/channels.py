"""A [[channel]] table and its files, turned into the beam and noise at the analysis resolution.

A finer map is brought down by averaging each pixel's children, so its beam and noise are
brought down here to what that average holds.
"""

import re
from dataclasses import replace

import numpy as np

from fnlhpc.config import units
from fnlhpc.config.channel import DESCRIBING, NOISES, ChannelTable
from fnlhpc.errors import InputError
from fnlhpc.files import car
from fnlhpc.files.grid import to_ring
from fnlhpc.files.maps import PLANES, TEMPERATURE_COLUMNS, MapHeader, read_header, read_pixels
from fnlhpc.files.pixel_checks import require_ordering
from fnlhpc.files.spectra import read_beam, read_noise_spectrum_uk2, read_transfer
from fnlhpc.files.tables import find_column
from fnlhpc.sky.channel import Channel, kept_mean
from fnlhpc.sky.half_difference import measure_half_difference
from fnlhpc.sky.pixel_window import pixel_window
from fnlhpc.sky.standin import ecliptic_hits

_HITS_COLUMNS = ("N_OBS", "HITS", "HIT", "NHITS", "NOBS")
_VARIANCE_COLUMNS = ("II_COV", "VARIANCE", "VAR", "II")
_Q_VARIANCE_COLUMNS, _U_VARIANCE_COLUMNS = ("QQ_COV", "QQ"), ("UU_COV", "UU")
_NAMES_A_WEIGHT = re.compile("ivar|inv|weight|wgt|wht|precision|hit|obs", re.IGNORECASE)
_NAMES_A_DISPERSION = re.compile("(rms|sigma|std|err)(?!.*2)", re.IGNORECASE)
_NAMES_NOISE = re.compile("rms|sigma|std|err|var|cov$|^ii$", re.IGNORECASE)
_SPHERE_ARCMIN2 = 4 * np.pi * (180 * 60 / np.pi) ** 2
# With no noise to hide it, a signal fainter than this is lost in float32 rounding.
_FAINTEST_NOISELESS_BEAM = 1e-5


class ChannelFiles:
    """One field's files of channel `number`, counted from 1. Making this reads their headers.

    Attributes
    ----------
    key : its name in messages
    map, pattern : MapHeader or None
        The pattern is the file of variances or hits, which is the map itself for its N_OBS.
    """

    def __init__(self, table: ChannelTable, number: int, field: str = "T") -> None:
        self.field, self._own = field, table.polarisation if field == "E" else {}
        table = table.for_polarisation() if field == "E" else table
        self.table, self.key, path = table, f"channel[{number}]", table.variances or table.hits
        self.map = read_header(table.data) if table.data else None
        self.pattern = read_header(path) if path else self.map if table.sigma0 else None
        if self.map and table.alm and self.map.kind != "a_lm":
            raise InputError(f"{table.alm}: it holds a map, not a_lm; give it as {self.key}.map")

    @property
    def noise_factor(self) -> float:
        """The noise power over what the keys give. By default Q and U have twice I's."""
        has_own = not self._own.keys().isdisjoint([*NOISES, *DESCRIBING["noise_spectrum"]])
        return 1.0 if self.field == "T" or has_own or self._stokes_variances else 2.0

    @property
    def is_resampled(self) -> bool:
        """Whether its map is CAR or a_lm, and so reaches the grid by a transform."""
        return self.map is not None and self.map.kind != "HEALPix"

    @property
    def _stokes_variances(self) -> list[str]:
        if self.field == "T" or not (self.table.variances and self.pattern):
            return []
        if self.pattern.kind == "CAR":
            return list(self.pattern.units)[1:]
        wanted = (_Q_VARIANCE_COLUMNS, _U_VARIANCE_COLUMNS)
        return list(filter(None, (find_column(list(self.pattern.units), each) for each in wanted)))

    def map_nside(self, nside: int) -> int:
        """Return the map's own resolution, or the analysis's where it has no HEALPix map."""
        return self.map.nside if self.map and not self.is_resampled else nside

    def unit(self) -> str:
        """Return the map's unit, in which sigma0 and unlabelled variances are given too."""
        if self.map is not None:
            fix = f"set {self.key}.column"
            column = self.map.choose_column(TEMPERATURE_COLUMNS, named=self.table.column, fix=fix)
            return self.map.choose_unit(column, self.table.unit, key=f"{self.key}.unit")
        if self.table.unit is None:
            raise InputError(
                f"{self.key}: sigma0 and variance are in the map's unit, and there is no map; "
                f"set {self.key}.unit to {units.UNITS}"
            )
        return self.table.unit

    def load(
        self, nside: int, lmin: int, lmax: int, mask: np.ndarray, noise_uk: np.ndarray | None = None
    ) -> Channel:
        """Return the channel as the simulations need it, under an (npix,) RING mask.

        `noise_uk` is the field's rows of its half-difference map, with the holes filled.
        """
        table, beam = self.table, _beam(self, nside, lmin, lmax)
        if noise_uk is None:
            variance, spectrum, window = self._declared_noise(nside, lmin, mask)
        else:
            pattern = _relative_variance(self, nside, mask) if table.hits or table.scan else None
            variance, spectrum, window = measure_half_difference(
                noise_uk, mask, pattern, is_resampled=self.is_resampled
            )
        if beam[lmax] < _FAINTEST_NOISELESS_BEAM and spectrum is None and not variance.any():
            raise InputError(
                f"{self.key}: the beam falls to {beam[lmax]:.1g} at lmax = {lmax}, and with no "
                "noise only rounding is left there; lower sky.lmax, or give the noise"
            )
        # An unnamed channel is known by what it is, not by its mask, position or files' names.
        coloured = 0 if spectrum is None else spectrum[nside]
        level = table.noise_uk_arcmin or np.median(variance) + coloured
        name = table.name or f"{beam[nside]:.3g} {level:.3g}"
        spectrum, window = (None if each is None else each[None] for each in (spectrum, window))
        return Channel(name, beam[None], variance[None], spectrum, window, self.is_resampled)

    def _declared_noise(
        self, nside: int, lmin: int, mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        """Return a `Channel`'s variance, spectrum and window, for one field."""
        table, l, spectrum, window = self.table, np.arange(3 * nside), None, None
        if table.noise_spectrum is None:
            variance = _white_variance_uk2(self, nside, mask)
        else:
            as_given = self.read_noise_uk2(nside, lmin, form=table.noise_spectrum_form)
            variance, spectrum = _bring_down_spectrum(as_given, self.map_nside(nside), nside)
        averaging = _averaging_window(self.map_nside(nside), nside)
        if table.noise_knee and table.noise_alpha:
            white = kept_mean(variance, mask) * 4 * np.pi / mask.size
            spectrum = white * (l >= 2) * (l.clip(2) / table.noise_knee) ** table.noise_alpha
            spectrum *= 1 if table.noise_fwhm_arcmin else averaging**2
        if table.noise_fwhm_arcmin:
            window = _gaussian(table.noise_fwhm_arcmin, l) * averaging
        if self.map and self.map.last_l and (variance.any() or spectrum is not None):
            window = (l <= self.map.last_l) * (1.0 if window is None else window)
        variance = variance.astype(np.float32, copy=False)
        variance *= self.noise_factor
        return variance, None if spectrum is None else self.noise_factor * spectrum, window

    def read_transfer(self, nside: int, lmin: int, lmax: int) -> np.ndarray:
        """Return what filtering multiplies the signal's a_lm by, from l = 0 to 3 nside − 1."""
        path, keys = self.table.file_and_keys("transfer")
        return read_transfer(
            path, 3 * nside, lmin=lmin, lmax=lmax, key=self._key("transfer"), **keys
        )

    def read_beam(self, nside: int, lmin: int, lmax: int) -> np.ndarray:
        """Return b_l from l = 0, as the channel's keys describe its file."""
        path, keys = self.table.file_and_keys("beam")
        return read_beam(path, nside=nside, lmin=lmin, lmax=lmax, key=self._key("beam"), **keys)

    def read_noise_uk2(self, nside: int, lmin: int, *, form: str | None) -> np.ndarray:
        """Return N_l from l = 0, as the channel's keys describe its file, but for `form`."""
        path, keys = self.table.file_and_keys("noise_spectrum")
        keys |= {"form": form, "key": self._key("noise_spectrum")}
        return read_noise_spectrum_uk2(path, nside=nside, lmin=lmin, **keys)

    def _key(self, key: str) -> str:
        """Return a curve's key, which has "_pol" unless it is wholly the temperature's."""
        return f"{key}_pol" if any(name.startswith(key) for name in self._own) else key

    def read_pattern(self, header: MapHeader) -> tuple[np.ndarray, str, str | None]:
        """Return the hits or variances as the file has them, their ordering, and their unit.

        The unit is None where only their shape counts.
        """
        table = self.table
        usual: tuple[str, ...] = _VARIANCE_COLUMNS if table.variances else _HITS_COLUMNS
        usual = tuple(self._stokes_variances) or (PLANES if header.kind == "CAR" else usual)
        if header.path == table.data and (
            header.last_l or not find_column(list(header.units), usual)
        ):
            wanted = (
                (_VARIANCE_COLUMNS if table.variances else _HITS_COLUMNS)
                if header.last_l
                else usual
            )
            raise InputError(
                f"{header.path}: no column {wanted[0]} beside the temperatures; set "
                f"{self.key}.{'variance' if table.variances else 'hits'} to a file that has it"
            )
        column = header.choose_column(usual, fix="give a file with that column, or with only one")
        ordering = header.choose_ordering(table.ordering, key=f"{self.key}.ordering")
        # Values up to zero are bad in any case, and stored fingerprints hash them as they stand.
        positive = replace(header, bad_values=tuple(v for v in header.bad_values if v > 0))
        read = car.read_image if header.kind == "CAR" else read_pixels
        values = read(positive, column)
        for other in self._stokes_variances[1:]:
            values = (values + read(positive, other)) / 2
        label = header.units[column]
        if header.kind == "CAR":  # an image has no name but its file's
            column = "IVAR" if "ivar" in header.path.name.lower() else "of values"
        if not table.variances:
            is_noise = _NAMES_NOISE.search(column) and not _NAMES_A_WEIGHT.search(column)
            if is_noise or units.parse_unit(label, power=2):
                raise InputError(
                    f"{header.path}: column {column} holds variances or their roots, and not hits; "
                    f"give variances as {self.key}.variance"
                )
            return values, ordering, self.unit() if table.sigma0 else None
        unit = units.parse_unit(label, power=-2)
        if table.inverse_variance and label and not unit:
            raise InputError(
                f"{header.path}: its unit is {label!r}, which is no inverse squared temperature; "
                f"correct it, or give variances as {self.key}.variance"
            )
        if unit or table.inverse_variance:
            np.reciprocal(values, out=values, where=values > 0)
            return values, ordering, unit or self.unit()
        return values, ordering, _variance_unit(self, column, label)

    def observed(self, nside: int) -> np.ndarray | None:
        """Return the (npix,) RING pixels that its CAR files cover, or None if it has none."""
        covered = []
        if self.map and self.map.kind == "CAR":
            covered.append(car.footprint(self.map, nside))
        if self.pattern and self.pattern.kind == "CAR":
            values = self.read_pattern(self.pattern)[0]
            values[~(values > 0)] = np.nan
            covered.append(~np.isnan(car.binned(values, nside)))
        return np.logical_and.reduce(covered) if covered else None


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


def _variance_unit(files: ChannelFiles, column: str, label: str) -> str:
    unit = units.parse_unit(label, power=2)
    is_other = _NAMES_A_WEIGHT.search(column) or _NAMES_A_DISPERSION.search(column)
    if unit is None and (label or is_other):
        raise InputError(
            f"{files.table.variance}: column {column}, in {label or 'no stated unit'}, is not a "
            "squared thermodynamic temperature or its inverse; give variances or inverse "
            f"variances, with a TUNIT such as uK^2 or uK^-2, or use {files.key}.inverse_variance"
        )
    return unit or files.unit()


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
