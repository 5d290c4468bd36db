"""FITS tables: opened with a plain message for each way of failing, and read a column at a time."""

import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from fnlhpc.config.units import is_other_quantity
from fnlhpc.errors import InputError
from fnlhpc.files.datasets import missing_file_fix

_BLOCK_BYTES = 1 << 22
# What HEALPix and its users write in a card that they have nothing for.
_UNSTATED = ("unknown", "none", "n/a", "na", "-")


def require_file(path: Path) -> None:
    """Refuse a path that is not a readable file."""
    try:
        path.open("rb").close()
    except FileNotFoundError:
        raise InputError(f"{path}: no such file; {missing_file_fix(path)}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give a readable file") from None


@contextmanager
def open_fits(path: Path) -> Iterator[fits.HDUList]:
    """Open a FITS file, gzipped or not, without reading its data."""
    require_file(path)
    try:
        with warnings.catch_warnings():
            # Old headers draw harmless warnings, and truncation is refused where data is read.
            warnings.simplefilter("ignore", AstropyWarning)
            with fits.open(path, memmap=False) as hdus:
                yield hdus
    except (OSError, EOFError, zlib.error, fits.VerifyError):
        raise _damaged(path) from None


def tables(hdus: fits.HDUList) -> Iterator[fits.BinTableHDU]:
    """Yield the file's tables, binary and ASCII, reading no further than asked."""
    for hdu in hdus:
        for entry in hdu.header.cards:
            entry.verify("silentfix+ignore")  # such as text without its quotes
        if isinstance(hdu, fits.BinTableHDU | fits.TableHDU):
            for n in range(1, hdu.header["TFIELDS"] + 1):
                hdu.header[f"TTYPE{n}"] = str(hdu.header.get(f"TTYPE{n}") or f"COLUMN{n}")
            yield hdu


def first_table(hdus: fits.HDUList, path: Path) -> fits.BinTableHDU:
    """Return the first table, where HEALPix files keep maps and temperature a_lm."""
    if (table := next(tables(hdus), None)) is None:
        raise InputError(
            f"{path}: no table found, so the file is truncated or holds an image; "
            "give a whole HEALPix FITS file, or a CAR map with its WCS"
        )
    return table


def card(header: fits.Header, key: str) -> str:
    """Return a card's value as text, or "" where it states nothing."""
    text = str(header.get(key)).strip()
    return "" if text.casefold() in _UNSTATED else text


def column_unit(table: fits.BinTableHDU, name: str, primary: fits.Header) -> str:
    """Return a column's TUNIT or the file's BUNIT, or "". TEMPTYPE may make it an antenna's."""
    unit = card(table.header, f"TUNIT{table.columns.names.index(name) + 1}")
    unit = unit or card(table.header, "BUNIT") or card(primary, "BUNIT")
    return f"{unit} antenna" if is_other_quantity(card(table.header, "TEMPTYPE")) else unit


def find_column(names: Sequence[str], wanted: Sequence[str]) -> str | None:
    """Return the file's spelling of the first of `wanted` that it has, in any case."""
    spellings = {name.upper(): name for name in names}
    return next((spellings[name.upper()] for name in wanted if name.upper() in spellings), None)


def column_blocks(table: fits.BinTableHDU, name: str, path: Path) -> Iterator[np.ndarray]:
    """Yield a column in flat, native-endian pieces.

    A FITS table is stored row by row, so mapping it would bring every column into memory, and
    gzipped files cannot be mapped at all. Streaming holds a few megabytes of either.
    """
    require_whole(table, path)
    if isinstance(table, fits.TableHDU):
        yield np.array(table.data[name], np.float64)
        return
    column, row = table.columns[name], table.columns.dtype.newbyteorder(">")
    if column.format.format not in "LBIJKED":
        raise InputError(f"{path}: column {name} has format {column.format}; give real numbers")
    place, rows = table.fileinfo(), table.header["NAXIS2"]
    place["file"].seek(place["datLoc"])
    step = max(1, _BLOCK_BYTES // row.itemsize)
    for start in range(0, rows, step):
        raw = place["file"].read(min(step, rows - start) * row.itemsize)
        yield _decode(np.frombuffer(raw, row)[name].ravel(), column)


def read_column(table: fits.BinTableHDU, name: str, path: Path) -> np.ndarray:
    """Return a whole column, flat and native-endian."""
    blocks = list(column_blocks(table, name, path))
    return np.concatenate(blocks) if blocks else np.empty(0)


def require_whole(table: fits.BinTableHDU, path: Path) -> None:
    """Refuse a table whose last byte is not in the file."""
    place = table.fileinfo()
    place["file"].seek(place["datLoc"] + table.size - 1)
    if not place["file"].read(1):
        raise _damaged(path)


def _decode(stored: np.ndarray, column: fits.Column) -> np.ndarray:
    if column.format.format == "L":
        return stored == ord("T")
    values = stored.astype(stored.dtype.newbyteorder("="))
    if column.bscale is not None or column.bzero is not None:
        values = values * np.float64(column.bscale or 1) + (column.bzero or 0)
    return values if column.null is None else np.where(stored == column.null, np.nan, values)


def _damaged(path: Path) -> InputError:
    return InputError(
        f"{path}: the file is truncated, damaged or not FITS; copy or download it again"
    )
