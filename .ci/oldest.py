"""Print pyproject.toml's minimum versions as pip constraints, or --confirm that they are in use."""

import re
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path


def minimum_versions() -> dict[str, str]:
    """Return the lower bound of everything that builds, runs or tests the package."""
    tables = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))
    project = tables["project"]
    needed = [*tables["build-system"]["requires"], *project["dependencies"]]
    if unbounded := [name for name in needed if ">=" not in name]:
        sys.exit(f"pyproject.toml gives no minimum version for {', '.join(unbounded)}")
    requirements = " ".join([*needed, *project["optional-dependencies"]["test"]])
    return dict(re.findall(r"([\w.-]+)>=([\d.]+)", requirements))


def confirm(minimums: dict[str, str]) -> None:
    """Exit with an error unless every package is installed at its minimum."""
    for name, minimum in minimums.items():
        if not re.fullmatch(rf"{re.escape(minimum)}(\.0)*", version(name)):
            sys.exit(f"{name} is at {version(name)}, and its minimum is {minimum}")
    print("Installed:", ", ".join(f"{name} {version(name)}" for name in minimums))


if sys.argv[1:] == ["--confirm"]:
    confirm(minimum_versions())
else:
    print(*(f"{name}=={minimum}" for name, minimum in minimum_versions().items()), sep="\n")
