"""Format 2's names are fixed, and the manual lists every one."""

import re
from pathlib import Path

import h5py
import pytest

MANUAL = (Path(__file__).parents[2] / "docs" / "store.md").read_text()
PLACEHOLDERS = {
    "KIND": "gaussian|pair",
    "BANK": "matched|smhw|hw",
    "SHAPE": "local|lensing_isw|point_sources",
    "METHOD": "nn|wls",
    "NAME": r"\w+",
    "N": r"\d+",
}


def documented(name):
    """Return a pattern for each path in the first column of the manual's tables for one file."""
    section = MANUAL.split(f"### {name}\n")[1].split("\n#")[0]
    for cell in re.findall(r"^\| (`/.*?) \|", section, re.MULTILINE):
        first, *others = re.findall(r"`(.*?)`", cell)
        for path in (first, *(f"{first.rpartition('/')[0]}/{other}" for other in others)):
            yield "/".join(f"({PLACEHOLDERS.get(part, part)})" for part in path.split("/")[1:])


@pytest.mark.parametrize("name", ["setup.h5", "statistics.h5", "models.h5"])
def test_the_manual_names_every_dataset(small_run, name):
    paths, patterns = [], list(documented(name))
    with h5py.File(small_run / name) as file:
        assert dict(file.attrs).keys() == {
            "format_version",
            "setup_id",
            "fields",
            "shapes",
            "powers",
        }
        file.visititems(lambda path, node: paths.extend([path] * isinstance(node, h5py.Dataset)))
    assert len(paths) > 10
    assert not [path for path in paths if not any(re.fullmatch(p, path) for p in patterns)]
