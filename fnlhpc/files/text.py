"""Columns of numbers in text, with any usual separator, header or line end."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fnlhpc.errors import InputError

_COMMENT = re.compile(r"#|!|//|^\s*%")
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)([ed][-+]?\d+)?|nan|inf)", re.IGNORECASE | re.ASCII)
_TYPOGRAPHY = str.maketrans({'"': None, "'": None, "−": "-", "\ufeff": None})


@dataclass(frozen=True)
class TextTable:
    """The (rows, columns) numbers, the text above them, and the columns' names if it gives any."""

    values: np.ndarray
    heading: str
    names: list[str]


def read_table(path: Path) -> TextTable:
    """Read a table. Below its first row of numbers, every line but comments must be such a row."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(
            f"{path}: this is not UTF-8 text (UTF-16 or a workbook, perhaps); "
            "save it as UTF-8 text or CSV, or name a FITS file .fits"
        )
    lines = text.translate(_TYPOGRAPHY).split("\n")
    content = {n: _COMMENT.split(line)[0].strip() for n, line in enumerate(lines, start=1)}
    content = {n: line for n, line in content.items() if re.search(r"[^\s,;|]", line)}
    comma_is_decimal = _comma_is_decimal(list(content.values()))
    rows = {n: _cells(line, comma_is_decimal) for n, line in content.items()}
    first = next((n for n, cells in rows.items() if _are_numbers(cells)), None)
    if first is None:
        raise InputError(f"{path}: no rows of numbers; give two columns, l and its value")
    width = len(rows[first])
    rows = {n: cells for n, cells in rows.items() if n >= first}
    for n, cells in rows.items():
        if len(cells) != width or not _are_numbers(cells):
            raise InputError(
                f"{path}: line {n}, {content[n][:60]!r}, is not {width} plain numbers like line "
                f"{first}; correct it, or start it with #"
            )
    values = [[float(cell.lower().replace("d", "e")) for cell in row] for row in rows.values()]
    above = lines[: first - 1]
    return TextTable(np.array(values), "\n".join(above), _names(above, width))


def _comma_is_decimal(lines: list[str]) -> bool:
    """A comma is a decimal mark where something else separates the columns and no point is used."""
    numeric = "\n".join(line for line in lines if re.fullmatch(r"[-+\d\s.,;|eEdD]+", line))
    return "." not in numeric and re.search(r"[;|]|\d[^\S\n]+[-+\d]", numeric) is not None


def _cells(line: str, comma_is_decimal: bool) -> list[str]:
    line = line.replace(",", ".") if comma_is_decimal else line
    return re.split(r"\s*[,;|]\s*|\s+", re.sub(r"^[\s,;|]+|[\s,;|]+$", "", line))


def _are_numbers(cells: list[str]) -> bool:
    return all(map(_NUMBER.fullmatch, cells))


def _names(above: list[str], width: int) -> list[str]:
    """Return the words of the last line above the numbers, without units, if one to a column."""
    line = next((line for line in reversed(above) if re.search(r"\w", line)), "")
    line = re.sub(r"\[.*?\]|\s\(.*?\)", "", line).strip("#!%/ ")
    separator = r"[,;|\t]" if re.search(r"[,;|\t]", line) else r"\s+"
    names = [name.strip() for name in re.split(separator, line)]
    named = [name for name in names if name]
    return named if len(named) == width else names if len(names) == width else []
