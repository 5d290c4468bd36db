"""Tell whether a map's pixels were read in the wrong order."""

import math

import numpy as np
from ducc0.healpix import Healpix_Base

_SAMPLES = 50_000
_SMOOTHER = 0.97


def is_misordered(sky: np.ndarray, mask: np.ndarray) -> bool:
    """Return whether neighbours agree better if RING and NESTED were confused, either way."""
    to_ring = Healpix_Base(math.isqrt(sky.size // 12), "NEST").nest2ring
    # The first and last children of a pixel lie on different rings.
    first = 4 * np.arange(0, sky.size // 4, max(sky.size // (4 * _SAMPLES), 1))
    nested = np.array([first, first + 3])

    def roughness(pixels: np.ndarray) -> float:
        one, other = sky[pixels[:, mask[pixels].all(axis=0)]]
        return float(np.abs(one - other).mean()) if one.size else math.inf

    as_read = to_ring(nested)
    return min(roughness(nested), roughness(to_ring(as_read))) < _SMOOTHER * roughness(as_read)
