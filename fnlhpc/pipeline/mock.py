"""Simulated observations with a known f_NL."""

import math
import os
from pathlib import Path

import numpy as np

from fnlhpc.config.load import ConfigSource, load_config
from fnlhpc.errors import InputError
from fnlhpc.files.maps import require_mock_target, write_mock
from fnlhpc.pipeline.inputs import load_inputs
from fnlhpc.pipeline.setup import build_simulator, theory_for

_LARGEST_FNL = 1e6


class MockSkies:
    """The simulator on its own: co-added maps as a configuration's instrument would see them.

    Maps are (npix,) float32 in RING order and µK, and are not masked. No run trains on their
    signal, though with `noise_maps` their noise is one of those files.
    """

    def __init__(self, config: ConfigSource, *, threads: int = 1) -> None:
        config = load_config(config)
        inputs = load_inputs(config)
        self.mask, self.frame, self._nthreads = inputs.instrument.mask, inputs.frame, threads
        self._simulator = build_simulator(config, inputs, theory_for(inputs), seed=config.seed)

    def pair(self, *, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return (G, NG), so that the sky is G + f_NL × NG. The noise is in G."""
        _check(0.0, seed)
        gaussian, nongaussian = self._simulator.parts("mock", seed, nthreads=self._nthreads)
        return gaussian, nongaussian

    def sky(self, *, fnl: float, seed: int) -> np.ndarray:
        """Return one map. A seed gives the same Gaussian part and noise at any f_NL."""
        _check(fnl, seed)
        gaussian, nongaussian = self.pair(seed=seed)
        return gaussian + np.float32(fnl) * nongaussian


def mock(
    config: ConfigSource, out: str | os.PathLike[str], *, fnl: float, seed: int, threads: int = 1
) -> None:
    """Write one simulated map as FITS, marked as a mock."""
    _check(fnl, seed)
    require_mock_target(Path(out))
    skies = MockSkies(config, threads=threads)
    write_mock(out, skies.sky(fnl=fnl, seed=seed), {"FNL": fnl, "SEED": seed}, frame=skies.frame)


def _check(fnl: float, seed: int) -> None:
    if not (math.isfinite(fnl) and abs(fnl) <= _LARGEST_FNL):
        raise InputError(f"fnl is {fnl}; give a number within ±{_LARGEST_FNL:g}")
    if not 0 <= seed < 2**63:
        raise InputError(f"seed is {seed}; give a whole number from 0 to 2⁶³ − 1")
