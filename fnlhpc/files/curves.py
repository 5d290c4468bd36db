"""A function of l in a text or FITS file: which table, which column, and at which multipoles."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.io import fits

from fnlhpc.errors import InputError
from fnlhpc.files import tables
from fnlhpc.files.text import read_table

_FITS_NAME = re.compile(r"\.(fits?|fts)(\.gz)?$", re.IGNORECASE)
_MULTIPOLES = r"ls?|lb|leff|multipoles?l?"
_POLARISATION = r"(?<![a-z])(?:[ncdb]l?)?(?:ee|bb|te|eb|tb|pp|qq|uu|pol\w*|[eb].modes?)(?![a-z])"
_E_MODE = "(noise|beam|[ncdb]l?s?)?(ee?|pol|emodes?)(beam)?|gradient(cl)?"
_NOT_THE_VALUES = re.compile(
    rf"{_POLARISATION}|(n_?l?|noise)_?[ebp]$|err|sigma|std|uncert|eigen", re.IGNORECASE
)
_SIGNAL_THEN_NOISE = re.compile(
    r"(signal|\b(el)?l\W+(cmb|theory|c_?(el)?l))\w*[ \t,;|\"]+(?!to )(\S+ +)?(noise|n_?(el)?l)"
)
_HIGHEST_L = 10**6


@dataclass(frozen=True, eq=False)
class Curve:
    """A column's values from l = 0, NaN where it has none, with its name, TUNIT and heading."""

    values: np.ndarray
    name: str
    unit: str
    heading: str


def read_curve(
    path: Path, usual: Sequence[str], *, key: str, table: str | int | None, column: str | int | None
) -> Curve:
    """Return the chosen column, or else the only one that can be meant.

    `usual` holds patterns of the column's name, the best first. `key` is "beam", "transfer" or
    "noise_spectrum", with "_pol" for E's. `table` and `column` are names or numbers from 1.
    """
    tables.require_file(path)
    is_fits = bool(_FITS_NAME.search(path.name))
    if table is not None and not is_fits:
        raise InputError(f"{path}: a text file has no tables; remove {key}_table")
    curves = _fits_curves(path, usual, key, table) if is_fits else _text_curves(path)
    numeric = [curve for curve in curves if not np.isnan(curve.values).all()]
    l = _multipole_column(numeric, usual, is_fits)
    others = [curve for curve in numeric if curve is not l and not _counts(curve.values)]
    if not others:
        raise InputError(f"{path}: only l reads as numbers; put plain values beside it")
    if column is None and key.endswith("_pol"):
        found = [curve for curve in others if is_named(curve.name, _E_MODE)] or others
    elif column is None:
        found = _candidates(others, usual, is_fits)
    else:
        found = [
            c for n, c in enumerate(curves, 1) if c in others and _is_chosen(column, c.name, n)
        ]
    if len(found) != 1:
        names = ", ".join(curve.name or str(n) for n, curve in enumerate(curves, 1))
        raise InputError(
            f"{path}: no single column for {column or key} among {names}; "
            f"set {key}_column to its name or number"
        )
    curve = found[0]
    if l is not None and l.values.size != curve.values.size:
        raise InputError(f"{path}: column {curve.name} is not one value for each l; choose another")
    values = curve.values if l is None else _by_multipole(l.values, curve.values, path)
    return Curve(values, curve.name, curve.unit, curve.heading)


def is_named(name: str, *patterns: str) -> bool:
    """Match a name in lower case and without punctuation, so that "2:N_ell" is "nl"."""
    plain = re.sub("ell|ℓ", "l", re.sub(r"^\d+:|[\W_]", "", name.casefold()))
    return any(re.fullmatch(pattern, plain) for pattern in patterns)


def _is_chosen(choice: str | int, name: str, number: int) -> bool:
    return str(choice).casefold() in (name.casefold(), str(number))


def _counts(values: np.ndarray) -> bool:
    return bool(np.all(np.diff(values) == 1))


def _multipole_column(curves: list[Curve], usual: Sequence[str], is_fits: bool) -> Curve | None:
    named = [curve for curve in curves if is_named(curve.name, _MULTIPOLES)]
    # Where a row index comes before the multipoles, both count upwards.
    counting = [curve for curve in curves[:-1][:2] if np.all(np.diff(curve.values) >= 1)]
    by_position = [] if is_fits else [c for c in curves[:-1][:1] if not is_named(c.name, *usual)]
    return next(iter(named + counting[::-1] + by_position), None)


def _candidates(curves: list[Curve], usual: Sequence[str], is_fits: bool) -> list[Curve]:
    possible = [curve for curve in curves if not _NOT_THE_VALUES.search(curve.name)]
    for pattern in usual:
        if found := [curve for curve in possible if is_named(curve.name, pattern)]:
            return found
    if is_fits or any(curve.name for curve in curves):
        return possible
    # Position decides, unless the heading puts polarisation or the signal first.
    heading = curves[0].heading.lower()
    field = re.search(f"(tt|temperature)(?![a-z])|{_POLARISATION}", heading)
    return curves if (field and not field[1]) or _SIGNAL_THEN_NOISE.search(heading) else curves[:1]


def _by_multipole(l: np.ndarray, values: np.ndarray, path: Path) -> np.ndarray:
    is_first = np.isin(np.arange(l.size), np.unique(l, return_index=True)[1])
    if (bad := l[~(is_first & (l >= 0) & (l <= _HIGHEST_L) & (l == np.round(l)))]).size:
        raise InputError(
            f"{path}: l = {bad[0]:g} is repeated or is no multipole; give one row for every l, "
            "unbinned, with l first and points as decimal marks"
        )
    placed = np.full(int(l.max()) + 1, np.nan)
    placed[l.astype(int)] = values
    return placed


def _text_curves(path: Path) -> list[Curve]:
    text = read_table(path)
    first_name = re.split(r"[\s,;|]", text.heading.rpartition("\n")[2].lstrip("# "))[0]
    has_l = is_named(first_name, _MULTIPOLES) or any(map(_counts, text.columns[1:]))
    if text.has_row_numbers and not has_l:
        raise InputError(
            f"{path}: the first column counts from 1 and has no name, so it may be row numbers, "
            "as R writes them; name it l if it is l, or else add a column of l"
        )
    # A title may have as many words as there are columns, but names no l, field or error.
    telling = (
        names
        for names in text.captions
        if any(is_named(name, _MULTIPOLES) or _NOT_THE_VALUES.search(name) for name in names)
    )
    unnamed = [""] * len(text.columns)
    names = max(telling, key=lambda names: sum(map(bool, names)), default=unnamed)
    return [Curve(v, name, "", text.heading) for v, name in zip(text.columns, names, strict=False)]


def _fits_curves(
    path: Path, usual: Sequence[str], key: str, choice: str | int | None
) -> list[Curve]:
    with tables.open_fits(path) as hdus:
        # Planck keeps the beam in a second table, after the map.
        every = {n: t for n, t in enumerate(tables.tables(hdus), 1) if "ORDERING" not in t.header}
        if not every and choice is None:
            return _image_curves(hdus[0], path)
        if choice is not None:
            found = [t for n, t in every.items() if _is_chosen(choice, t.name, n)]
        else:
            found = [t for t in every.values() if len(every) == 1 or _is_over_l(t, usual)]
        if len(found) != 1:
            names = ", ".join(table.name or str(n) for n, table in every.items())
            raise InputError(
                f"{path}: no single table for {choice or key} among {names}; "
                f"set {key}_table to its name or number"
            )
        return [_fits_curve(found[0], c, hdus[0].header, path) for c in found[0].columns]


def _fits_curve(
    table: fits.BinTableHDU, column: fits.Column, primary: fits.Header, path: Path
) -> Curve:
    values = [np.nan] if "A" in column.format else tables.read_column(table, column.name, path)
    unit = tables.column_unit(table, column.name, primary)
    return Curve(np.asarray(values, float), column.name, unit, "")


def _is_over_l(table: fits.BinTableHDU, usual: Sequence[str]) -> bool:
    names = table.columns.names
    return len(names) == 1 or any(is_named(name, _MULTIPOLES, *usual) for name in names)


def _image_curves(image: fits.PrimaryHDU, path: Path) -> list[Curve]:
    """HEALPix's IDL routines save T, E, B and TE as the four rows of an image."""
    if not image.shape or image.shape[:-1] not in ((), (1,), (4,)):
        raise InputError(
            f"{path}: no table over l, and no image of one or four rows; "
            "give such a file, whole, or text"
        )
    rows = zip(np.atleast_2d(image.data).astype(float), ("T", "EE", "BB", "TE"), strict=False)
    return [Curve(row, name, tables.card(image.header, "BUNIT"), "") for row, name in rows]
