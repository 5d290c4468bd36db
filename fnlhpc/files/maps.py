"""What a map's FITS file says of itself; HEALPix maps as they come; and the mocks that we write."""

import gzip
import io
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from fnlhpc.config import conventions, units
from fnlhpc.errors import InputError
from fnlhpc.files import tables
from fnlhpc.files.atomic import write_atomically
from fnlhpc.files.grid import nside_of

MAX_FILE_NSIDE = 8192
TEMPERATURE_COLUMNS = ("TEMPERATURE", "I_STOKES", "T", "I", "TEMP", "SIGNAL", "INTENSITY")

PLANES = ("I", "Q", "U")  # what stands for columns, in a CAR image or a file of a_lm

_MOCK_KEY = "FNLMOCK"
_SIGN_CARDS = ("POLCCONV", "POLCONV", "POL_CONV")
_AXES = {"RA--": "equatorial", "GLON": "galactic", "ELON": "ecliptic"}
_FRAME_CARDS = ("COORDSYS", "SKYCOORD", "COORD", "COORDS", "COORDTYP")
_POLARISATION = re.compile(r"([QU]|QQ|UU)(_.*)?", re.IGNORECASE)
# HEALPix marks a missing pixel with -1.6375e30. This catches it after a cast or a unit change too.
_LARGEST_VALUE = np.float64(1e20)


@dataclass(frozen=True)
class MapHeader:
    """What a map file says of itself. `units` has each data column's TUNIT, or "" for none.

    `kind` is "HEALPix", "CAR" or "a_lm". The last two hold multipoles up to `last_l`, and their
    `nside` is the highest that this is twice.
    """

    path: Path
    nside: int
    ordering: str | None
    frame: str | None
    units: dict[str, str]
    bad_values: tuple[float, ...]
    is_mock: bool
    sign_cards: dict[str, str]
    kind: str = "HEALPix"
    last_l: int | None = None

    def choose_column(self, usual: Sequence[str], *, named: str | None = None, fix: str) -> str:
        """Return the `named` column, or else the first of the `usual` ones, or the only one."""
        names = list(self.units)
        column = tables.find_column(names, usual if named is None else [named])
        if named is None and len(names) == 1 and not _POLARISATION.fullmatch(names[0]):
            return names[0]
        if column is None:
            raise InputError(
                f"{self.path}: no column {named or usual[0]} among {', '.join(names)}; {fix}"
            )
        return column

    def choose_ordering(self, given: str | None, *, key: str) -> str:
        """Return the header's ordering, or the one given by `key`. They must not disagree."""
        if self.kind != "HEALPix":  # it is read into RING order
            return "RING"
        if self.ordering and given and self.ordering != given:
            raise self._contradiction(f"the header says {self.ordering}", key, given)
        if (ordering := self.ordering or given) is None:
            raise InputError(
                f"{self.path}: the header has no ORDERING; set {key} to {conventions.ORDERINGS}"
            )
        return ordering

    def choose_unit(self, column: str, given: str | None, *, key: str) -> str:
        """Return a temperature column's unit, or the one given by `key`. They must not disagree."""
        text = self.units[column]
        stated = units.parse_unit(text)
        if units.is_other_quantity(text):
            raise InputError(
                f"{self.path}: the unit {text!r} is not a thermodynamic temperature; "
                "convert the map to K_CMB"
            )
        if given and stated != given and (stated or units.units_in_prose(text)):
            raise self._contradiction(f"the header's unit is {text!r}", key, given)
        if (unit := stated or given) is None:
            cause = f"the header's unit {text!r} is unknown" if text else "the header has no unit"
            raise InputError(f"{self.path}: {cause}; set {key} to {units.UNITS}")
        return unit

    def stokes_columns(self, temperature: str) -> list[str]:
        """Return those of the columns of Q and U that there are, beside a temperature's column."""
        suffixes = ("_POLARISATION", "_POLARIZATION", "_STOKES", "_POL", "")
        if temperature.upper().startswith("I_STOKES_"):  # such as Planck's I_STOKES_INP
            suffixes = (temperature[1:],)  # type: ignore[assignment]
        wanted = ([stokes + suffix for suffix in suffixes] for stokes in "QU")
        return list(filter(None, (tables.find_column(list(self.units), each) for each in wanted)))

    def choose_convention(self, given: str | None, *, key: str) -> str | None:
        """Return the header's sign of U, or the one given by `key`. They must not disagree."""
        stated = _understand(self.sign_cards, conventions.parse_convention, self.path)
        if stated and given and stated != given:
            raise self._contradiction(f"the header says {stated}", key, given)
        return stated or given

    def _contradiction(self, stated: str, key: str, given: str) -> InputError:
        fix = f"remove {key}, or correct the header"
        return InputError(f"{self.path}: {stated} but {key} says {given}; {fix}")


def read_header(path: Path) -> MapHeader:
    """Return the description of the map in a FITS file's first table, or in its image."""
    with tables.open_fits(path) as hdus:
        if len(hdus[0].shape) > 1 and "CTYPE1" in hdus[0].header:
            return _car_header(hdus[0], path)
        table, primary = tables.first_table(hdus, path), hdus[0].header

        def cards(*keys: str) -> dict[str, str]:
            """Return what these cards state, by their lines in a message."""
            texts = ((key, tables.card(h, key)) for h in (table.header, primary) for key in keys)
            return {f"{key} = {text}": text for key, text in texts if text}

        frame = _understand(cards(*_FRAME_CARDS), conventions.parse_frame, path)
        if holds_alm(table) and "ORDERING" not in table.header:
            last_l = math.isqrt(
                int(tables.read_column(table, table.columns.names[0], path).max(initial=1)) - 1
            )
            unit = tables.column_unit(table, table.columns.names[1], primary)
            count = 3 if sum(map(holds_alm, tables.tables(hdus))) > 1 else 1
            # E and B do not depend on the sign of U.
            signs = {"a_lm": "COSMO"}
            return _band_limited(path, "a_lm", last_l, frame, [unit] * count, signs)
        names = [name for name in table.columns.names if name != _index_column(table)]
        bad = cards("BAD_DATA", "BLANK").items()
        return MapHeader(
            path=path,
            nside=_nside(table, next(iter(cards("NSIDE").values()), ""), path),
            ordering=_understand(cards("ORDERING"), conventions.parse_ordering, path),
            frame=frame,
            units={name: tables.column_unit(table, name, primary) for name in names},
            bad_values=tuple(_understand({line: text}, _number, path) for line, text in bad),
            is_mock=table.header.get(_MOCK_KEY) is True,
            sign_cards=cards(*_SIGN_CARDS),
        )


def holds_alm(table: fits.BinTableHDU) -> bool:
    """Say whether a table has the columns INDEX, REAL and IMAG, as healpy.write_alm writes."""
    return len(table.columns.names) >= 3 and table.columns.names[0].upper().startswith("INDEX")


def _car_header(image: fits.PrimaryHDU, path: Path) -> MapHeader:
    header, axis = image.header, tables.card(image.header, "CTYPE1")
    if not axis.endswith("-CAR") or axis[:4] not in _AXES or header.get("CRVAL2", 0) != 0:
        raise InputError(
            f"{path}: this image is not in the CAR projection about the equator (CTYPE1 = {axis}, "
            f"CRVAL2 = {header.get('CRVAL2', 0)}); reproject it to that, or to HEALPix"
        )
    if image.shape[:-2] not in ((), (1,), (3,)):
        raise InputError(
            f"{path}: the image's shape is {image.shape}; give one plane, or three for I, Q and U"
        )
    last_l = int(180 / max(abs(header.get(f"CDELT{n}", 1)) for n in (1, 2)) + 1e-6) - 1
    signs = {f"{key} = {text}": text for key in _SIGN_CARDS if (text := tables.card(header, key))}
    labels = [tables.card(header, "BUNIT")] * math.prod(image.shape[:-2])
    return _band_limited(path, "CAR", last_l, _AXES[axis[:4]], labels, signs)


def _band_limited(
    path: Path, kind: str, last_l: int, frame: str | None, labels: list[str], signs: dict[str, str]
) -> MapHeader:
    nside, planes = 1 << max(last_l.bit_length() - 2, 0), dict(zip(PLANES, labels, strict=False))
    return MapHeader(path, nside, None, frame, planes, (), False, signs, kind, last_l)


def read_pixels(header: MapHeader, column: str) -> np.ndarray:
    """Return one column as (npix,) float32 in the file's ordering, NaN where bad or missing."""
    path, npix = header.path, 12 * header.nside**2
    if header.kind != "HEALPix":
        raise InputError(f"{path}: it holds a_lm, and pixels are needed here; give a map")
    values = np.full(npix, np.nan, np.float32)
    with tables.open_fits(path) as hdus:
        table = tables.first_table(hdus, path)
        index = _index_column(table)
        if _length(table, column) != (_length(table, index) if index else npix):
            raise InputError(f"{path}: column {column} is not one value a pixel; choose another")
        pixels = tables.read_column(table, index, path).astype(np.int64) if index else None
        if pixels is not None and pixels.size and not 0 <= pixels.min() <= pixels.max() < npix:
            raise InputError(
                f"{path}: {index} holds pixels that NSIDE = {header.nside} does not have; "
                "correct NSIDE or INDXSCHM"
            )
        start = 0
        for block in tables.column_blocks(table, column, path):
            rows = slice(start, start + block.size)
            values[rows if pixels is None else pixels[rows]] = bad_to_nan(block)
            start += block.size
        scale, zero = table.columns[column].bscale or 1, table.columns[column].bzero or 0
    for bad in header.bad_values:  # writers give it before scaling or after
        values[np.isin(values, bad_to_nan(np.array([bad, bad * scale + zero])))] = np.nan
    return values


def array_pixels(array: Any) -> np.ndarray:
    """Return a map, masked array or (I, Q, U) stack as new (npix,) float32, NaN where bad."""
    sky = np.ma.asarray(array)
    if sky.ndim == 2 and len(sky) in (1, 3):
        sky = sky[0]
    if sky.ndim != 1 or nside_of(sky.size) is None or sky.dtype.kind not in "fiu":
        raise InputError(
            f"the array, {sky.dtype} of shape {sky.shape}, is not a HEALPix map; give real numbers "
            "of shape (12 nside²,) or (3, 12 nside²), with nside a power of two"
        )
    values = bad_to_nan(sky.data)
    values[np.ma.getmaskarray(sky)] = np.nan
    return values


def write_mock(
    path: str | os.PathLike[str],
    sky_uk: np.ndarray,
    header: Mapping[str, Any],
    *,
    frame: str | None = None,
) -> None:
    """Write an (npix,) or (3, npix) RING map in µK, marked as a mock, with `header`'s extra cards.

    The file appears whole or not at all, and replaces only another mock.
    """
    path = Path(path)
    require_mock_target(path)
    table = healpix_table(sky_uk, "RING", unit="uK_CMB")
    table.header[_MOCK_KEY] = (True, "simulated by fnlhpc mock")
    if frame is not None:
        table.header["COORDSYS"] = frame.upper()
    for key, value in header.items():
        if value is not None and key not in table.header:
            table.header[key if len(key) <= 8 else f"HIERARCH {key}"] = _card_value(value)
    content = io.BytesIO()
    table.writeto(content)
    packed = gzip.compress(content.getbuffer()) if path.suffix == ".gz" else content.getbuffer()
    write_atomically(path, packed, staging=path.parent)


def healpix_table(
    values: np.ndarray, ordering: str, *, unit: str | None = None, convention: str = "COSMO"
) -> fits.BinTableHDU:
    """Return the table of an (npix,) map, or of (3, npix) I, Q and U."""
    rows, names = np.atleast_2d(values), ("TEMPERATURE", "Q_POLARISATION", "U_POLARISATION")
    columns = [
        fits.Column(name, "E", unit=unit, array=row) for name, row in zip(names, rows, strict=False)
    ]
    table = fits.BinTableHDU.from_columns(columns)
    table.header.update(
        PIXTYPE="HEALPIX", ORDERING=ordering, NSIDE=nside_of(rows.shape[1]), INDXSCHM="IMPLICIT"
    )
    if len(rows) > 1:
        table.header.update(POLAR=True, POLCCONV=convention)
    return table


def require_mock_target(path: Path) -> None:
    """Refuse a path that holds anything but an earlier mock."""
    try:
        is_free = not path.exists() or read_header(path).is_mock
    except InputError:
        is_free = False
    if not is_free:
        raise InputError(f"{path}: exists and is not a mock; choose another name, or remove it")


def _card_value(value: Any) -> Any:
    """Headers hold printable ASCII only, so other characters are written as escapes."""
    if isinstance(value, int | float | np.number | np.bool_):
        return value
    return str(value).encode("unicode_escape").decode()


def bad_to_nan(values: np.ndarray) -> np.ndarray:
    """Return values as float32, with NaN for HEALPix's mark of a missing one."""
    return np.where(np.abs(values) < _LARGEST_VALUE, values, np.nan).astype(np.float32, copy=False)


def _understand(cards: dict[str, str], parse: Callable[[str], Any], path: Path) -> Any:
    """Return the one meaning of these cards, or None if there are none."""
    meanings = set(map(parse, cards.values()))
    if None in meanings or len(meanings) > 1:
        raise InputError(
            f"{path}: the header's {' and '.join(cards)} has no single known meaning; correct it"
        )
    return next(iter(meanings), None)


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _index_column(table: fits.BinTableHDU) -> str | None:
    """Return the column of pixel numbers. Some full-sky files say EXPLICIT, and have none."""
    names = table.columns.names
    may_be_first = len(names) > 1 and not tables.find_column(names[:1], TEMPERATURE_COLUMNS)
    if may_be_first and tables.card(table.header, "INDXSCHM").upper() == "EXPLICIT":
        return tables.find_column(names, ["PIXEL", names[0]])
    return tables.find_column(names, ["PIXEL"])


def _length(table: fits.BinTableHDU, column: str) -> int:
    return table.header["NAXIS2"] * int(np.prod(table.columns.dtype[column].shape))


def _nside(table: fits.BinTableHDU, text: str, path: Path) -> int:
    if not table.columns.names:
        raise InputError(f"{path}: the table has no columns; give a HEALPix map")
    stated = int(text) if text.isdecimal() else None
    if _index_column(table):
        npix, cause = 12 * (stated or 0) ** 2, f"a partial-sky map with NSIDE = {stated}"
    else:
        npix = _length(table, table.columns.names[0])
        cause = f"a table of {npix} values" + (f" with NSIDE = {stated}" if stated else "")
    nside = nside_of(npix)
    if nside is None or nside > MAX_FILE_NSIDE or stated not in (None, nside):
        raise InputError(
            f"{path}: {cause} is not a usable HEALPix map; give one of 12 NSIDE² pixels, "
            f"with NSIDE a power of two up to {MAX_FILE_NSIDE}"
        )
    return nside
