"""Find simulations that hold the same sky, or the same noise."""

import numpy as np

_LEAST_CORRELATION = 0.5  # skies may share a foreground's residual, but not most of their variance
_FALSE_ALARMS = 1e-5  # for a whole set of independent skies
_MODES_MARGIN = 0.7  # the count of free modes is rough, and too high a count would raise alarms
_BLOCK = 1000


def find_repeat(modes: np.ndarray, independent: np.ndarray) -> tuple[int, int, float] | None:
    """Return two of (skies, n) samples of a_lm that are too alike, and their correlation.

    `independent` has the same a_lm of skies that are known to differ. They show how many modes
    are free, which on a small patch is far fewer than n. A sky's negation counts as a repeat.
    """
    theirs, ours = _unit_rows(modes), _unit_rows(independent)
    free_modes = _MODES_MARGIN / np.mean((ours @ ours.T)[np.triu_indices(len(ours), 1)] ** 2)
    # Two random directions among k correlate by more than r with a chance of (1 − r²)^((k − 1)/2).
    chance = _FALSE_ALARMS / len(modes) ** 2
    by_chance = np.sqrt(1 - chance ** (2 / max(free_modes - 1, 1)))
    for start in range(0, len(modes), _BLOCK):
        correlation = np.abs(np.triu(theirs[start : start + _BLOCK] @ theirs.T, start + 1))
        row, column = np.unravel_index(correlation.argmax(), correlation.shape)
        if correlation[row, column] > max(by_chance, _LEAST_CORRELATION):
            return start + int(row), int(column), float(correlation[row, column])
    return None


def _unit_rows(modes: np.ndarray) -> np.ndarray:
    scaled = modes / np.maximum(np.sqrt(np.mean(np.square(modes, dtype=float), axis=0)), 1e-300)
    return scaled / np.maximum(np.linalg.norm(scaled, axis=1, keepdims=True), 1e-300)
