"""Table 1 of Casaponsa et al. (2011) for a run's estimators, calibrated and raw."""

import csv
import io
from typing import Any

from fnlhpc.report.wording import estimator_label
from fnlhpc.result import Result, decimals_for, number

_GAUSSIAN_COLUMNS = ("mean", "percentile_2_5", "percentile_97_5")
_COLUMNS = ("fnl", "sigma", *_GAUSSIAN_COLUMNS, "slope")
_LATEX_HEADINGS = {
    "fnl": r"$\hat f_\mathrm{NL,data}$",
    "sigma": r"$\sigma(\hat f_\mathrm{NL})$",
    "mean": r"$\langle\hat f_\mathrm{NL,gauss}\rangle$",
    "percentile_2_5": "$P_{2.5}$",
    "percentile_97_5": "$P_{97.5}$",
    "slope": "slope",
}

Cell = tuple[float | None, float | None]


class Table:
    """The figures of a run's first shape.

    Attributes
    ----------
    cells : each (value, Monte Carlo error), by "calibrated" or "raw", then estimator, then column
    """

    def __init__(self, results: Result) -> None:
        self.decimals, self._fields = decimals_for(results.sigma), results.fields
        self.cells: dict[str, dict[str, dict[str, Cell]]] = {"calibrated": {}, "raw": {}}
        for name, entry in results.estimators.items():
            self.cells["calibrated"][name] = {
                "fnl": _cell(entry, "fnl"),
                "sigma": _cell(entry, "sigma"),
                **{column: _cell(entry.gaussian, column) for column in _GAUSSIAN_COLUMNS},
                "slope": (None, None),
            }
            self.cells["raw"][name] = {
                "fnl": (entry.fnl_raw, None),
                "sigma": _cell(entry, "raw_spread"),
                **{column: _cell(entry.gaussian_raw, column) for column in _GAUSSIAN_COLUMNS},
                "slope": _cell(entry, "raw_slope"),
            }

    @property
    def columns(self) -> list[str]:
        """The columns that hold anything."""
        rows = self.cells["raw"].values()
        return [column for column in _COLUMNS if any(row[column][0] is not None for row in rows)]

    def text(self, reading: str, estimator: str, column: str) -> list[str]:
        """Return a cell's rounded value, and its error if it has one.

        The map's estimate is shown bare, since a ± there would be read as its error bar.
        """
        decimals = 3 if column == "slope" else self.decimals
        cell = self.cells[reading][estimator][column][: 1 if column == "fnl" else 2]
        return [number(part, decimals) for part in cell if part is not None]

    def as_csv(self) -> str:
        """Return every column at full precision, empty where it has no value."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(
            ["estimator", "reading", *(c + e for c in _COLUMNS for e in ("", "_error"))]
        )
        for reading, rows in self.cells.items():
            for name, row in rows.items():
                writer.writerow([name, reading, *(part for c in _COLUMNS for part in row[c])])
        return text.getvalue()

    def as_latex(self) -> str:
        """Return a tabular environment that needs no package."""
        columns = self.columns
        lines = [rf"\begin{{tabular}}{{l{'r' * len(columns)}}}", r"\hline"]
        lines.append(_latex_row(["estimator", *(_LATEX_HEADINGS[column] for column in columns)]))
        for reading, rows in self.cells.items():
            title = rf"\multicolumn{{{len(columns) + 1}}}{{l}}{{\emph{{{reading.capitalize()}}}}}"
            lines += [r"\hline", _latex_row([title])]
            for name in rows:
                cells = [r" \pm ".join(self.text(reading, name, column)) for column in columns]
                lines.append(
                    _latex_row(
                        [estimator_label(name, self._fields), *(c and f"${c}$" for c in cells)]
                    )
                )
        return "\n".join([*lines, r"\hline", r"\end{tabular}", ""]).replace("−", "-")


def _cell(entry: dict[str, Any], key: str) -> Cell:
    return entry[key], entry[f"{key}_error"]


def _latex_row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"
