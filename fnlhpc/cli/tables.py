"""Results as plain text."""

from collections.abc import Iterator, Sequence
from typing import Any

from fnlhpc.result import OPEN_END, answer, decimals_for, plain_interval

Results = dict[str, Any]

_CONTAMINANTS = {
    "lensing_isw": "lensing-ISW",
    "point_sources": "sources",
    "template": "template",
    "simulation_mean": "your maps' mean",
}


def results(result: Results) -> str:
    headline, estimators = result["estimators"][result["headline"]], result["estimators"]
    digits = decimals_for(headline["sigma"])
    summary = f"{answer(headline)} ({result['headline']})"
    if result["map"] and headline["fnl"] is None:
        summary = f"The headline, {result['headline']}, has no estimate. Others have."
    shown = [name for name in _CONTAMINANTS if _reasons(result, name)]
    measured = ["f_NL", "raw", "95% interval"] if result["map"] else []
    header = ["estimator", *measured, "σ at f_NL = 0", *(_CONTAMINANTS[name] for name in shown)]
    rows = [
        [name, *_cells(entry, shown, digits, has_map=bool(measured))]
        for name, entry in estimators.items()
    ]
    return "\n".join(
        [
            *filter(None, [result["map"]]),
            summary,
            "",
            _table(header, rows),
            "",
            *_notes(result, digits),
        ]
    )


def many_results(listed: list[Results]) -> str:
    return "\n\n".join(results(result) for result in listed if "refused" not in result)


def forecast(result: Results) -> str:
    digits = decimals_for(result["sigma"]) + 1
    rows = [
        [name, "", "", "from simulations only"]
        if bank["sigma"] is None
        else [name, bank["filters"], bank["statistics"], f"{bank['sigma']:.{digits}f}"]
        for name, bank in result["banks"].items()
    ]
    return (
        f"Fisher bound: σ(f_NL) = {result['sigma']:.{digits}f} for l = {result['lmin']} to "
        f"{result['lmax']} and f_sky = {result['f_sky']:.3f}\n"
        f"Lensing-ISW shifts a real sky by {result['lensing_isw_shift']:+.{digits}f}\n\n"
        + _table(["wavelet", "filters", "statistics", "expected σ"], rows)
    )


def comparison(result: Results) -> str:
    rows = []
    for name, entry in result["estimators"].items():
        digits = decimals_for(entry["scatter"])
        difference, significance = entry["difference"], entry["significance"]
        rows.append(
            [
                name,
                "not measured" if difference is None else f"{difference:+.{digits}f}",
                _with_error(entry, "scatter", digits),
                "" if significance is None else f"{significance:+.1f}σ",
            ]
        )
    table = _table(["estimator", "DIR2 − DIR1", "scatter", "significance"], rows)
    return f"{table}\n\nThe scatter is from {result['shared_skies']} skies. {result['noise']}"


def scan(banks: dict[str, list[Results]]) -> str:
    header = ["wavelet", "hidden", "classes", "ln evidence", "held-out accuracy", "σ"]
    rows = [
        [
            name,
            line["hidden_nodes"],
            line["classes"],
            "{value:.1f} ± {error:.1f}".format(**line["log_evidence"]),
            f"{line['held_out_rate']:.3f}",
            "{value:.2f} ± {error:.2f}".format(**line["sigma"]),
        ]
        for name, lines in banks.items()
        for line in lines
    ]
    return _table(header, rows)


def _reasons(result: Results, contaminant: str) -> set[str | None]:
    """Return why a shift is unknown, None where it is known, and nothing if it was not set."""
    shifts = (entry["shifts"] for entry in result["estimators"].values())
    reasons = {each[contaminant]["reason"] for each in shifts if contaminant in each}
    return reasons - {f"contaminants.{contaminant} is not set"}


def _cells(entry: Results, contaminants: list[str], digits: int, *, has_map: bool) -> Iterator[str]:
    if entry["fnl"] is not None:
        # The calibration's error stays in the JSON: beside f_NL it would read as the error bar.
        yield from (f"{entry[key]:.{digits}f}" for key in ("fnl", "fnl_raw"))
        yield plain_interval(entry["interval95"], digits)
    elif has_map:
        yield from ("none", "", "")
    yield _with_error(entry, "sigma", digits)
    for shift in map(entry["shifts"].get, contaminants):
        mark = "*" if shift["subtracted"] else " "
        yield "unknown " if shift["shift"] is None else f"{shift['shift']:+.{digits}f}{mark}"


def _notes(result: Results, digits: int) -> Iterator[str]:
    yield f"The Fisher bound is {result['bound']:.{digits}f}. In the table, ± is Monte Carlo error."
    shifts = result["estimators"][result["headline"]]["shifts"]
    if any(shift["subtracted"] for shift in shifts.values()):
        yield "Shifts marked * are subtracted from f_NL; the others are not."
    elif result["map"] and any(shift["shift"] is not None for shift in shifts.values()):
        yield "No shift is subtracted from f_NL."
    if any(None in (entry["interval95"] or ()) for entry in result["estimators"].values()):
        yield OPEN_END
    yield from (f"No {name}: {reason}" for name, reason in result["unavailable"].items())
    for name in _CONTAMINANTS:
        yield from (f"Unknown: {reason}." for reason in _reasons(result, name) if reason)
    if error := shifts["point_sources"].get("amplitude_error_uk3"):
        amplitude = shifts["point_sources"]["amplitude_uk3"]
        yield f"The fitted point-source bispectrum is {amplitude:.3g} ± {error:.2g} µK³."
    if result["checks"]:
        yield "The map passes the data checks, which does not mean that it is free of foregrounds."
        if warning := result["checks"]["noise_pattern"]["details"].get("warning"):
            yield f"Warning: {warning}"
        if (p_value := result["checks"]["chi2"]["details"]["p_value"]) < 0.01:
            yield f"Its χ² is high (p = {p_value:.1g}), so look for contaminants."


def _with_error(entry: Results, key: str, digits: int) -> str:
    return f"{entry[key]:.{digits}f} ± {entry[f'{key}_error']:.{digits}f}"


def _table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    lines = [list(map(str, row)) for row in (header, *rows)]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join(
        "   ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip()
        for name, *cells in lines
    )
