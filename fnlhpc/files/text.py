"""Columns of numbers in text, with any usual separator, header or line end."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fnlhpc.errors import InputError

_SEPARATORS = " ,;|"
_COMMENT = re.compile(r"#|!|//|^\s*%")
_NUMBER = re.compile(r"[-+]?((\d+([.,]\d+)?|\d+\.|\.\d+)([ed][-+]?\d+)?|nan|inf)", re.IGNORECASE)
_TYPOGRAPHY = str.maketrans({"'": None, "−": "-", "\t": " ", "\u00a0": " "})
_LONGEST_LINE = 10_000


@dataclass(frozen=True)
class TextTable:
    """The (rows, columns) numbers, the text above them, and the columns' names if it gives any."""

    values: np.ndarray
    heading: str
    names: list[str]


def read_table(path: Path) -> TextTable:
    """Read a file's columns of numbers. Columns of text are left out; a stray row is refused."""
    lines = _read_lines(path)
    content = [_COMMENT.split(line)[0] for line in lines]
    separator = max(_SEPARATORS, key=lambda mark: _count_numbers(content[-100:], mark))
    rows = {n: cells for n, line in enumerate(content) if any(cells := _cells(line, separator))}
    layouts = {n: _number_positions(cells) for n, cells in rows.items()}
    if not any(layouts.values()):
        raise InputError(f"{path}: no rows of plain numbers; give two columns, l and its value")
    layout = Counter(filter(None, layouts.values())).most_common(1)[0][0]
    # A row that starts as a table over l does is a damaged row, and not a title.
    first = next(
        n
        for n, found in layouts.items()
        if found == layout or (layout[0] in found and rows[n][layout[0]] in ("0", "1", "2"))
    )
    body = [n for n in rows if n >= first]
    for n in body:
        if layouts[n] != layout:
            raise InputError(
                f"{path}: line {n + 1}, {lines[n].strip()[:60]!r}, does not have {len(layout)} "
                "plain numbers like the other rows; correct it, or start it with #"
            )
    values = _to_floats([[rows[n][k] for k in layout] for n in body], path)
    names = _names(lines[:first], separator)
    named = [names[k] for k in layout] if len(names) == len(rows[first]) else []
    return TextTable(values, "\n".join(lines[:first]), named)


def _read_lines(path: Path) -> list[str]:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    lines = text.translate(_TYPOGRAPHY).split("\n")
    if "\0" in text or max(map(len, lines)) > _LONGEST_LINE:
        raise InputError(
            f"{path}: this is not UTF-8 text with a row for each l (UTF-16 or a workbook, "
            "perhaps); save it as UTF-8 text or CSV, or name a FITS file .fits"
        )
    return lines


def _cells(line: str, separator: str) -> list[str]:
    reader = csv.reader([line.strip()], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)]


def _number_positions(cells: list[str]) -> tuple[int, ...]:
    return tuple(k for k, cell in enumerate(cells) if _NUMBER.fullmatch(cell))


def _count_numbers(lines: list[str], separator: str) -> int:
    return sum(len(_number_positions(_cells(line, separator))) for line in lines)


def _to_floats(rows: list[list[str]], path: Path) -> np.ndarray:
    cells = [cell for row in rows for cell in row]
    with_comma, with_point = ([cell for cell in cells if mark in cell] for mark in ",.")
    if with_comma and with_point:
        raise InputError(
            f"{path}: both {with_comma[0]} and {with_point[0]} occur, so the decimal mark is "
            "ambiguous; write numbers with a point, and no thousands separator"
        )
    numbers = [float(cell.lower().replace("d", "e").replace(",", ".")) for cell in cells]
    return np.reshape(numbers, (len(rows), -1))


def _names(above: list[str], separator: str) -> list[str]:
    """Return the cells of the last line above the numbers, without their units."""
    line = next((line for line in reversed(above) if re.search(r"\w", line)), "")
    return _cells(re.sub(r"\[.*?\]|\s\(.*?\)", "", line).strip("#!%/ "), separator)
