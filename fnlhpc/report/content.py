"""All that a report is made from."""

from dataclasses import dataclass
from typing import Any

from fnlhpc.estimators.architecture import Architecture, LearningPoint
from fnlhpc.estimators.training import Estimator
from fnlhpc.report.skymaps import SkyImage


@dataclass(frozen=True)
class Sky:
    """The map that is shown, and some of its wavelet maps for each wavelet.

    `source` is None for a simulated sky, which stands in where the run has no map.
    """

    source: str | None
    is_mock: bool
    frame: str | None
    masked: SkyImage
    wavelets: dict[str, list[SkyImage]]


@dataclass(frozen=True)
class Provenance:
    """What is needed to repeat the run."""

    command: str
    config_toml: str
    software: dict[str, str]
    fingerprint: dict[str, str]


@dataclass(frozen=True)
class Content:
    """One run. `results` is results.json, and the other dictionaries are by wavelet.

    `guided` names the wavelets whose networks start from theory's weights. `scan` is empty where
    no architectures have been compared.
    """

    results: dict[str, Any]
    networks: dict[str, Estimator]
    guided: tuple[str, ...]
    learning_curves: dict[str, tuple[LearningPoint, ...]]
    scan: dict[str, tuple[Architecture, ...]]
    sky: Sky
    provenance: Provenance
