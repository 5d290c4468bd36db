"""Moving pixel values between HEALPix orderings and resolutions."""

import math
from collections.abc import Callable

import numpy as np
from ducc0.healpix import Healpix_Base

_BLOCK_PIXELS = 1 << 20


def nside_of(npix: int) -> int | None:
    """Return the nside of a map of this size, or None unless that is a power of two."""
    nside = math.isqrt(npix // 12)
    return nside if 12 * nside**2 == npix and nside.bit_count() == 1 else None


def mean_of_children(children: np.ndarray) -> np.ndarray:
    """Average each row. One NaN makes the parent NaN."""
    return children.mean(axis=1, dtype=np.float64)


def to_ring(
    values: np.ndarray,
    *,
    ordering: str,
    nside: int,
    combine: Callable[[np.ndarray], np.ndarray] = mean_of_children,
) -> np.ndarray:
    """Return a map as (12 nside²,) in RING order, with its own dtype.

    `combine` turns (pixels, children) of a finer map into (pixels,). A coarser map's values are
    repeated. The work goes in blocks, because a whole index array is twice the size of the map.
    """
    npix = 12 * nside**2
    if ordering == "RING" and values.size == npix:
        return values
    source = Healpix_Base(math.isqrt(values.size // 12), "NEST")
    target = Healpix_Base(nside, "NEST")
    children, repeats = max(1, values.size // npix), max(1, npix // values.size)
    step = max(1, _BLOCK_PIXELS // children)
    out = np.empty(npix, values.dtype)
    for start in range(0, npix, step):
        stop = min(start + step, npix)
        pixels = np.arange(start * children, stop * children) // repeats
        block = values[source.nest2ring(pixels) if ordering == "RING" else pixels]
        if children > 1:
            block = combine(block.reshape(-1, children))
        out[target.nest2ring(np.arange(start, stop))] = block
    return out
