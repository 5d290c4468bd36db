"""Where red noise jumps, because the depth that it follows has a sharp step.

A jump puts the noise's large scales into every small one. So the shallow side of the step is given
so much noise that the Wiener steps bridge it, as they do a hole.
"""

import numpy as np

from fnlhpc.harmonics.alm import mode_density
from fnlhpc.harmonics.neighbours import neighbourhoods
from fnlhpc.sky.channel import Channel

_WIDTH = 12  # pixels
_BLOCK_PIXELS = 1 << 18
_STEP = 2.0  # the least ratio of two neighbours' rms
# Over the signal's power on small scales: a jump that matters, and the noise that it is given.
_HARMFUL, _DISTRUST = 10.0, 1e5


def jump_noise(channel: Channel, mask: np.ndarray, power: np.ndarray) -> np.ndarray | None:
    """Return the (fields, npix) white N_l that stands for a channel's jumps, if it has any.

    `power` is the signal's (fields,) b_l² C_l on small scales, in µK².
    """
    if channel.noise_spectrum_uk2 is None or channel.noise_variance_uk2.shape[1] == 1:
        return None
    spectra, kept = channel.noise_spectrum_uk2, np.flatnonzero(mask)
    red = spectra @ mode_density(spectra.shape[1] - 1) * 4 * np.pi / mask.size
    is_near = np.zeros(channel.noise_variance_uk2.shape, bool)
    for near, rms, level in zip(is_near, np.sqrt(channel.pattern), red / power, strict=True):
        lowest = np.zeros(mask.size, np.float32)
        for pixels in np.array_split(kept, kept.size // _BLOCK_PIXELS + 1):
            lowest[pixels] = rms[neighbourhoods(pixels, mask)].min(axis=1)
        front = np.flatnonzero(
            mask & (rms > _STEP * lowest) & (level * (rms - lowest) ** 2 > _HARMFUL)
        )
        for _ in range(_WIDTH):
            near[front] = True
            around = neighbourhoods(front, mask)
            front = np.unique(around[(_STEP * rms[around] > rms[front, None]) & ~near[around]])
    return (is_near * _DISTRUST * power[:, None]).astype(np.float32) if is_near.any() else None
