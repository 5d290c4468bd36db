"""Beams and noise spectra: functions of l in text or FITS files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fnlhpc.errors import InputError
from fnlhpc.files import conventions, tables
from fnlhpc.files.text import read_table

_FITS_NAME = re.compile(r"\.(fits?|fts)(\.gz)?$", re.IGNORECASE)
_MULTIPOLE_COLUMNS = ("L", "ELL", "ℓ", "MULTIPOLE")
_BEAM_COLUMNS = ("INT_BEAM", "BEAM", "B_L", "BL", "B_ELL", "TEMPERATURE", "T", "TT")
_NOISE_COLUMNS = ("N_L", "NL", "N_ELL", "NOISE", "TEMPERATURE", "TT", "C_L", "CL", "D_L", "DL")
_SAYS_DL = re.compile(r"\bD_?(l|ell|ℓ)(\b|_)|l\s*\*?\s*\(\s*(el)?l\s*\+\s*1\s*\)", re.IGNORECASE)
_SQUARED_UNIT = re.compile(
    r"(?<![^\W_]|\ufffd)(?:(?:micro|milli|mu)[ -]?|[a-zµμ])?K(?:elvin|_?CMB|_?cmb|_?RJ)?"
    r"\)?(?:\^|\*\*)?[2²\ufffd]"
)
# White noise written as D_l grows as l². No N_l of a map grows by a tenth of that.
_DL_GROWTH = 0.1


@dataclass(frozen=True)
class Curve:
    """A file's values from l = 0, zero below its first multipole, and the text that labels them."""

    values: np.ndarray
    label: str


def read_beam(path: Path, *, lmax: int) -> np.ndarray:
    """Return b_l from l = 0 to the end of the file, checked to be positive up to `lmax`."""
    beam = _read_curve(path, _BEAM_COLUMNS).values
    if beam.size <= lmax:
        raise InputError(
            f"{path}: the beam ends at l = {beam.size - 1}, before lmax = {lmax}; "
            "lower sky.lmax, or give a longer beam"
        )
    if not 0.8 < beam[2] < 1.2:
        raise InputError(
            f"{path}: the beam is {beam[2]:g} at l = 2; give b_l normalised to 1 at low l"
        )
    beam[:2] = np.where(beam[:2] > 0, beam[:2], beam[2])
    if (bad := np.flatnonzero(beam[: lmax + 1] <= 0)).size:
        raise InputError(
            f"{path}: the beam is {beam[bad[0]]:g} at l = {bad[0]}, and must be positive up to "
            f"lmax = {lmax}; lower sky.lmax"
        )
    return beam


def read_noise_spectrum_uk2(path: Path, *, nside: int, form: str | None = None) -> np.ndarray:
    """Return N_l in µK² from l = 0 to the end of the file, which is at least 3 nside - 1.

    `form` is "N_l", "D_l" for l(l+1) N_l / 2π, or None for N_l unless it looks like D_l.
    """
    curve = _read_curve(path, _NOISE_COLUMNS)
    spectrum = curve.values * conventions.MICROKELVIN_PER[_stated_unit(curve, path)] ** 2
    if spectrum.size < 3 * nside:
        raise InputError(
            f"{path}: the noise spectrum ends at l = {spectrum.size - 1}, but maps at nside "
            f"{nside} hold noise up to l = {3 * nside - 1}; extend it (with zeros, if the map has "
            "no noise there)"
        )
    if (bad := np.flatnonzero(spectrum < 0)).size:
        raise InputError(f"{path}: the noise spectrum is negative at l = {bad[0]}; smooth it")
    if form is None and (_SAYS_DL.search(curve.label) or _grows_like_dl(spectrum[: 3 * nside])):
        raise InputError(
            f"{path}: this looks like D_l = l(l+1) N_l / 2π, by its header or its growth; "
            'set noise_spectrum_form to "D_l" or "N_l"'
        )
    if form == "D_l":
        l = np.arange(spectrum.size)
        return 2 * np.pi * spectrum / np.maximum(l * (l + 1), 1) * (l > 0)
    return spectrum


def _stated_unit(curve: Curve, path: Path) -> str:
    without_latex = re.sub(r"[${}]|\\(rm|mathrm|,)\s*", "", curve.label)
    units = set(map(conventions.parse_squared_unit, _SQUARED_UNIT.findall(without_latex)))
    if len(units) > 1 or None in units:
        raise InputError(
            f"{path}: the header does not give one clear unit; "
            "write just one of uK^2, mK^2 and K^2 in it"
        )
    return next(iter(units), None) or "uK"


def _grows_like_dl(spectrum: np.ndarray) -> bool:
    """Compare l = 2 to 6 with multipoles ten times higher, which a beam has hardly touched."""
    low, high = spectrum[2:7], spectrum[20:70]
    return bool(np.median(high) > _DL_GROWTH * 100 * np.median(low) > 0)


def _read_curve(path: Path, usual: Sequence[str]) -> Curve:
    tables.require_file(path)
    read = _fits_columns if _FITS_NAME.search(path.name) else _text_columns
    multipoles, values, label = read(path, usual)
    if multipoles is None:
        multipoles = np.arange(values.size)
    order = np.argsort(multipoles, kind="stable")
    multipoles, values = multipoles[order], values[order]
    if not values.size or multipoles[0] not in (0, 1, 2):
        raise InputError(
            f"{path}: the multipoles do not start at 0, 1 or 2; give two columns, l and its value"
        )
    if (gaps := np.flatnonzero(np.diff(multipoles) != 1)).size:
        raise InputError(
            f"{path}: l = {multipoles[gaps[0]]:g} is followed by {multipoles[gaps[0] + 1]:g}; "
            "give one row for every l, unbinned, with l first and points as decimal marks"
        )
    values = np.concatenate([np.zeros(int(multipoles[0])), values])
    if (bad := np.flatnonzero(~np.isfinite(values))).size:
        raise InputError(f"{path}: the value at l = {bad[0]} is {values[bad[0]]}; give a number")
    return Curve(values, label)


def _choose(names: Sequence[str], usual: Sequence[str]) -> tuple[int | None, int | None]:
    """Return the positions of the multipoles and of the values, where the names tell."""
    multipoles = tables.find_column(names, _MULTIPOLE_COLUMNS)
    values = tables.find_column(names, usual)
    at = None if multipoles is None else names.index(multipoles)
    if values is not None:
        return at, names.index(values)
    return (None, None) if at is None or at + 1 == len(names) else (at, at + 1)


def _text_columns(path: Path, usual: Sequence[str]) -> tuple[np.ndarray | None, np.ndarray, str]:
    table = read_table(path)
    columns = table.values.T
    if len(columns) == 1:
        if np.all(np.diff(columns[0]) == 1):
            raise InputError(f"{path}: only l reads as numbers; put plain values beside it")
        return None, columns[0], table.heading
    multipoles, values = _choose(table.names, usual)
    if multipoles is None or values is None:
        multipoles, values = 0, values or 1
    return columns[multipoles], columns[values], table.heading


def _fits_columns(path: Path, usual: Sequence[str]) -> tuple[np.ndarray | None, np.ndarray, str]:
    with tables.open_fits(path) as hdus:
        # Planck keeps the beam in a second table, after the map.
        for table in tables.tables(hdus):
            names = table.columns.names
            multipoles, values = _choose(names, usual)
            if "ORDERING" in table.header or (values is None and len(names) != 1):
                continue
            column = table.columns[values or 0]
            return (
                None if multipoles is None else tables.read_column(table, names[multipoles], path),
                tables.read_column(table, column.name, path),
                f"{column.name} {column.unit or ''}",
            )
    raise InputError(
        f"{path}: no table over l with one column, or a column named {', '.join(usual)}; "
        "give such a file, whole, or text"
    )
