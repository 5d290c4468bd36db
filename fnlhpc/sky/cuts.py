"""Masks that cut the sky in latitude."""

import numpy as np
from ducc0.healpix import ang2vec

from fnlhpc.sky.standin import over_pixels

# The (longitude, latitude) in degrees of each system's north pole, in each frame (J2000).
_POLES = {
    "galactic": {
        "galactic": (0.0, 90.0),
        "equatorial": (192.85948, 27.12825),
        "ecliptic": (180.02322, 29.81144),
    },
    "equatorial": {
        "galactic": (122.93192, 27.12825),
        "equatorial": (0.0, 90.0),
        "ecliptic": (90.0, 66.56072),
    },
}


def latitudes_deg(nside: int, system: str, frame: str) -> np.ndarray:
    """Return the (npix,) "galactic" or "equatorial" latitude of the RING pixels of a `frame`."""
    longitude, latitude = _POLES[system][frame]
    pole = ang2vec(np.radians([90 - latitude, longitude]))
    return over_pixels(nside, lambda n: np.degrees(np.arcsin((n @ pole).clip(-1, 1))), np.float32)
