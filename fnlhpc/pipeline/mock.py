"""Simulated observations with a known f_NL."""

from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from fnlhpc.config.load import load_config
from fnlhpc.config.values import Number
from fnlhpc.files.maps import require_mock_target, write_mock
from fnlhpc.pipeline.arguments import Configuration, PathLike, Seed, Threads, checked
from fnlhpc.pipeline.inputs import load_inputs
from fnlhpc.pipeline.setup import build_simulator, theory_for

_Fnl = Annotated[Number, Field(ge=-1e6, le=1e6)]


class MockSkies:
    """The simulator on its own: co-added maps as a configuration's instrument would see them.

    Maps are (npix,) float32 in RING order and µK, and are not masked. No run trains on their
    signal, though with `noise_maps` their noise is one of those files.
    """

    @checked
    def __init__(self, config: Configuration, *, threads: Threads = 1) -> None:
        config = load_config(config)
        inputs = load_inputs(config)
        self.mask, self.frame, self._nthreads = inputs.instrument.mask, inputs.frame, threads
        self._simulator = build_simulator(config, inputs, theory_for(inputs), seed=config.seed)

    @checked
    def pair(self, *, seed: Seed) -> tuple[np.ndarray, np.ndarray]:
        """Return (G, NG), so that the sky is G + f_NL × NG. The noise is in G."""
        gaussian, nongaussian = self._simulator.parts("mock", seed, nthreads=self._nthreads)
        return gaussian, nongaussian

    @checked
    def sky(self, *, fnl: _Fnl, seed: Seed) -> np.ndarray:
        """Return one map. A seed gives the same Gaussian part and noise at any f_NL."""
        gaussian, nongaussian = self.pair(seed=seed)
        return gaussian + np.float32(fnl) * nongaussian


@checked
def mock(
    config: Configuration, out: PathLike, *, fnl: _Fnl, seed: Seed, threads: Threads = 1
) -> None:
    """Write one simulated map as FITS, marked as a mock."""
    require_mock_target(Path(out))
    skies = MockSkies(config, threads=threads)
    write_mock(out, skies.sky(fnl=fnl, seed=seed), {"FNL": fnl, "SEED": seed}, frame=skies.frame)
