"""The files that a [[channel]] table names, and how each is read."""

import re
from dataclasses import replace

import numpy as np

from fnlhpc.config import units
from fnlhpc.config.channel import DESCRIBING, NOISES, ChannelTable
from fnlhpc.errors import InputError
from fnlhpc.files import car
from fnlhpc.files.maps import PLANES, TEMPERATURE_COLUMNS, MapHeader, read_header, read_pixels
from fnlhpc.files.spectra import read_beam, read_noise_spectrum_uk2, read_transfer
from fnlhpc.files.tables import find_column

_HITS_COLUMNS = ("N_OBS", "HITS", "HIT", "NHITS", "NOBS")
_VARIANCE_COLUMNS = ("II_COV", "VARIANCE", "VAR", "II")
_Q_VARIANCE_COLUMNS, _U_VARIANCE_COLUMNS = ("QQ_COV", "QQ"), ("UU_COV", "UU")
_NAMES_A_WEIGHT = re.compile("ivar|inv|weight|wgt|wht|precision|hit|obs", re.IGNORECASE)
_NAMES_A_DISPERSION = re.compile("(rms|sigma|std|err)(?!.*2)", re.IGNORECASE)
_NAMES_NOISE = re.compile("rms|sigma|std|err|var|cov$|^ii$", re.IGNORECASE)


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
        self._noise_map = read_header(table.half_difference) if table.half_difference else None
        if self.map and table.alm and self.map.kind != "a_lm":
            raise InputError(f"{table.alm}: it holds a map, not a_lm; give it as {self.key}.map")

    @property
    def headers(self) -> list[MapHeader]:
        """Those of its map, its pattern and its half-difference, where it has them."""
        return list(filter(None, (self.map, self.pattern, self._noise_map)))

    @property
    def noise_factor(self) -> float:
        """The noise power over what the keys give. By default Q and U have twice I's."""
        has_own = not self._own.keys().isdisjoint([*NOISES, *DESCRIBING["noise_spectrum"]])
        return 1.0 if self.field == "T" or has_own or self._stokes_variances else 2.0

    @property
    def is_resampled(self) -> bool:
        """Whether its map is CAR or a_lm, and so reaches the grid by a transform."""
        header = self.map or self._noise_map
        return header is not None and header.kind != "HEALPix"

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
        covered = [car.footprint(each, nside) for each in self.headers if each.kind == "CAR"]
        if self.pattern and self.pattern.kind == "CAR":
            values = self.read_pattern(self.pattern)[0]
            values[~(values > 0)] = np.nan
            covered.append(~np.isnan(car.binned(values, nside)))
        return np.logical_and.reduce(covered) if covered else None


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
