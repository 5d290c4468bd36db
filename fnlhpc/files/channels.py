"""A [[channel]] table and its files, turned into the beam and noise at the analysis resolution.

A finer map is brought down by averaging each pixel's children, so its beam and noise are
brought down here to what that average holds.
"""

import re
from dataclasses import replace

import numpy as np

from fnlhpc.config import units
from fnlhpc.config.channel import ChannelTable
from fnlhpc.errors import InputError
from fnlhpc.files.grid import to_ring
from fnlhpc.files.maps import TEMPERATURE_COLUMNS, MapHeader, read_header, read_pixels
from fnlhpc.files.pixel_checks import require_ordering
from fnlhpc.files.spectra import read_beam, read_noise_spectrum_uk2
from fnlhpc.files.tables import find_column
from fnlhpc.sky.pixel_window import pixel_window
from fnlhpc.sky.standin import ecliptic_hits
from fnlhpc.sky.survey import Channel, kept_mean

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
        self.table, self.key, path = table, f"channel[{number}]", table.variance or table.hits
        self.map = read_header(table.map) if table.map else None
        self.pattern = read_header(path) if path else self.map if table.sigma0 else None

    @property
    def noise_factor(self) -> float:
        """The noise power over what the keys give. By default Q and U have twice I's."""
        has_own = any(key.startswith(("noise", "sigma0", "variance")) for key in self._own)
        return 1.0 if self.field == "T" or has_own or self._stokes_variances else 2.0

    @property
    def _stokes_variances(self) -> list[str]:
        if self.field == "T" or not (self.table.variance and self.pattern):
            return []
        wanted = (_Q_VARIANCE_COLUMNS, _U_VARIANCE_COLUMNS)
        return list(filter(None, (find_column(list(self.pattern.units), each) for each in wanted)))

    def map_nside(self, nside: int) -> int:
        """Return the map's own resolution, or the analysis's where there is no map."""
        return self.map.nside if self.map else nside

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

    def load(self, nside: int, lmin: int, lmax: int, mask: np.ndarray) -> Channel:
        """Return the channel as the simulations need it, under an (npix,) RING mask."""
        table, spectrum = self.table, None
        if table.noise_spectrum is None:
            variance = _white_variance_uk2(self, nside, mask)
        else:
            as_given = self.read_noise_uk2(nside, lmin, form=table.noise_spectrum_form)
            variance, spectrum = _bring_down_spectrum(as_given, self.map_nside(nside), nside)
        beam, variance = _beam(self, nside, lmin, lmax), variance.astype(np.float32, copy=False)
        variance *= self.noise_factor
        if beam[lmax] < _FAINTEST_NOISELESS_BEAM and spectrum is None and not variance.any():
            raise InputError(
                f"{self.key}: the beam falls to {beam[lmax]:.1g} at lmax = {lmax}, and with no "
                "noise only rounding is left there; lower sky.lmax, or give the noise"
            )
        # An unnamed channel is known by what it is, not by its mask, position or files' names.
        coloured = 0 if spectrum is None else spectrum[nside]
        level = table.noise_uk_arcmin or np.median(variance) + coloured
        name = table.name or f"{beam[nside]:.3g} {level:.3g}"
        return Channel(
            name,
            beam[None],
            variance[None],
            None if spectrum is None else self.noise_factor * spectrum[None],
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
        usual: tuple[str, ...] = _VARIANCE_COLUMNS if table.variance else _HITS_COLUMNS
        usual = tuple(self._stokes_variances) or usual
        if header.path == table.map and find_column(list(header.units), usual) is None:
            raise InputError(
                f"{header.path}: no column {usual[0]} beside the temperatures; set "
                f"{self.key}.{'variance' if table.variance else 'hits'} to a file that has it"
            )
        column = header.choose_column(usual, fix="give a file with that column, or with only one")
        ordering = header.choose_ordering(table.ordering, key=f"{self.key}.ordering")
        # Values up to zero are bad in any case, and stored fingerprints hash them as they stand.
        positive = tuple(value for value in header.bad_values if value > 0)
        values = read_pixels(replace(header, bad_values=positive), column)
        for other in self._stokes_variances[1:]:
            values = (values + read_pixels(replace(header, bad_values=positive), other)) / 2
        label = header.units[column]
        if not table.variance:
            is_noise = _NAMES_NOISE.search(column) and not _NAMES_A_WEIGHT.search(column)
            if is_noise or units.parse_unit(label, power=2):
                raise InputError(
                    f"{header.path}: column {column} holds variances or their roots, and not hits; "
                    f"give variances as {self.key}.variance"
                )
            return values, ordering, self.unit() if table.sigma0 else None
        if unit := units.parse_unit(label, power=-2):
            np.reciprocal(values, out=values, where=values > 0)
        return values, ordering, unit or _variance_unit(self, column, label)


def join_fields(fields: list[Channel]) -> Channel:
    """Return one channel from each field's. It takes the first's name."""
    if len(fields) == 1:
        return fields[0]
    beam, spectra = np.concatenate([c.beam for c in fields]), [c.noise_spectrum_uk2 for c in fields]
    variance = np.concatenate(np.broadcast_arrays(*(c.noise_variance_uk2 for c in fields)))
    spectrum = np.concatenate([0 * beam[:1] if each is None else each for each in spectra])
    return Channel(fields[0].name, beam, variance, spectrum if spectrum.any() else None)


def _variance_unit(files: ChannelFiles, column: str, label: str) -> str:
    unit = units.parse_unit(label, power=2)
    is_other = _NAMES_A_WEIGHT.search(column) or _NAMES_A_DISPERSION.search(column)
    if unit is None and (label or is_other):
        raise InputError(
            f"{files.table.variance}: column {column}, in {label or 'no stated unit'}, is not a "
            "squared thermodynamic temperature or its inverse; give variances or inverse "
            "variances, with a TUNIT such as uK^2 or uK^-2"
        )
    return unit or files.unit()


def _beam(files: ChannelFiles, nside: int, lmin: int, lmax: int) -> np.ndarray:
    table, l = files.table, np.arange(3 * nside)
    if table.beam is not None:
        measured = files.read_beam(nside, lmin, lmax)[: l.size]
        beam = np.pad(measured, (0, l.size - measured.size))
    else:
        sigma = np.radians((table.beam_fwhm_arcmin or 0) / 60) / np.sqrt(8 * np.log(2))
        beam = np.exp(-0.5 * l * (l + 1) * sigma**2)
    if table.pixel_window:
        return beam * pixel_window(nside)
    return beam * _averaging_window(files.map_nside(nside), nside)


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


def _white_variance_uk2(files: ChannelFiles, nside: int, mask: np.ndarray) -> np.ndarray:
    table = files.table
    if files.pattern is None:
        variance = 1 / ecliptic_hits(nside) if table.scan else np.ones(1)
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
    if unit is not None and (own < nside or (files.map and own != wanted)):
        raise InputError(
            f"{path}: its nside is {own} and the map's is {wanted}, so the noise in a pixel is "
            "ambiguous; give the file at the map's nside, or use noise_uk_arcmin with hits"
        )
    require_ordering(values, ordering, str(path), key=f"{files.key}.ordering")
    values = np.where(values > 0, values, np.nan)
    if files.table.variance is None:
        np.reciprocal(values, out=values)
    variance = to_ring(values, ordering=ordering, nside=nside) * (nside / own) ** 2
    unknown = ~np.isfinite(variance)
    if count := np.count_nonzero(unknown & mask):
        raise InputError(
            f"{path}: {count} pixels outside the mask have zero, negative or missing "
            f"{'variance' if files.table.variance else 'hits'}; mask them with sky.mask"
        )
    variance[unknown] = kept_mean(variance, mask)
    return variance, unit
