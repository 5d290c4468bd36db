"""Measure primordial non-Gaussianity, f_NL, in maps of the cosmic microwave background."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fnlhpc.errors import InputError

if TYPE_CHECKING:
    from fnlhpc.pipeline.api import load, run, scan, simulate, train, write_report
    from fnlhpc.pipeline.compare import compare
    from fnlhpc.pipeline.forecast import forecast
    from fnlhpc.pipeline.mock import MockSkies, mock
    from fnlhpc.pipeline.standalone import Classifier, WaveletStatistics

__version__ = "0.1.0"

__all__ = [
    "Classifier",
    "InputError",
    "MockSkies",
    "WaveletStatistics",
    "compare",
    "forecast",
    "load",
    "mock",
    "run",
    "scan",
    "simulate",
    "train",
    "write_report",
]

# Loaded on first use, so that `fnlhpc --help` does not wait for NumPy.
_MODULES = {
    "Classifier": "standalone",
    "MockSkies": "mock",
    "WaveletStatistics": "standalone",
    "compare": "compare",
    "forecast": "forecast",
    "mock": "mock",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'fnlhpc' has no attribute {name!r}")
    return getattr(import_module(f"fnlhpc.pipeline.{_MODULES.get(name, 'api')}"), name)
