"""Random streams keyed by what they are for, so that no draw depends on who makes it or when."""

import zlib

import numpy as np


def stream(seed: int, kind: str, index: int = 0) -> np.random.Generator:
    """Return the generator of simulation `index` of this kind."""
    key = np.random.SeedSequence(seed, spawn_key=(zlib.crc32(kind.encode()), index))
    return np.random.Generator(np.random.SFC64(key))
