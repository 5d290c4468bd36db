"""Recognise a run's own files by their contents, where it has no ledger that lists them."""

import json
import re
import tomllib
from contextlib import suppress
from pathlib import Path

from fnlhpc.config.load import dump_config, load_config
from fnlhpc.pipeline.models import Models
from fnlhpc.report.table import as_csv, as_latex, build_table
from fnlhpc.report.wording import decimals_for
from fnlhpc.store.directory import RunDirectory

_FIGURE_NAME = re.compile(
    r"overview|maps|checks-(power|pattern)|(training-size|true-positives|dispersion|gaussian|"
    r"response|distributions|trajectory|scan-sigma|scan-evidence)-(matched|smhw|hw)"
)


def adopt_files(directory: RunDirectory) -> None:
    """Enter in the ledger the files that are as a run leaves them. The caller holds the lock.

    Nothing can show that the page is unedited, so it is never among them.
    """
    figures = directory.path.glob("figures/*.pdf")
    tests = {
        directory.config: _is_resolved_config,
        **dict.fromkeys([directory.results, directory.scan, directory.learning_curve], _is_record),
        **dict.fromkeys([directory.path / "table.csv", directory.path / "table.tex"], _is_table),
        **{path: _is_figure for path in figures if _FIGURE_NAME.fullmatch(path.stem)},
    }

    def is_the_runs(path: Path) -> bool:
        with suppress(ValueError, LookupError, TypeError):  # a user's file may hold anything
            return path.stat().st_size == 0 or tests[path](path)
        return False

    directory.ledger.adopt(tests, is_the_runs)


def _is_resolved_config(path: Path) -> bool:
    directory, text = RunDirectory(path.parent), path.read_bytes().decode()
    if directory.models.exists():
        return text == directory.read_models(Models).config_toml
    return text == dump_config(load_config(tomllib.loads(text)))


def _is_record(path: Path) -> bool:
    text = path.read_bytes().decode()
    record = json.loads(text)
    has_our_keys = {"training", "wavelets"} <= {*record} or {"headline", "estimators"} <= {*record}
    return has_our_keys and text.removesuffix("\n") == json.dumps(record, indent=2)


def _is_table(path: Path) -> bool:
    results = RunDirectory(path.parent).read_results()
    estimators = results["estimators"]
    table = build_table(estimators, decimals=decimals_for(estimators[results["headline"]]["sigma"]))
    return path.read_bytes().decode() in (as_csv(table), as_latex(table))


def _is_figure(path: Path) -> bool:
    """Matplotlib dates a PDF unless told not to, and editors add a version or a producer."""
    content = path.read_bytes()
    is_undated = b"/Producer (Matplotlib" in content and b"/CreationDate" not in content
    return is_undated and content.count(b"%%EOF") == 1 and content.endswith(b"%%EOF\n")
