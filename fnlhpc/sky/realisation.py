"""One simulated sky, and the kinds of sky that a run simulates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Realisation:
    """A sky at any amplitudes: `gaussian` + Σ amplitude × part. A real map has no parts.

    Parameters
    ----------
    gaussian : (rows, npix) float32 ndarray in µK, or (rows, n) complex64 a_lm
        The sky at zero amplitude, noise included. The rows are I, Q and U, or T, E and B; a
        survey of temperature has only the first.
    parts : dict of ndarray
        By shape, what unit amplitude adds.
    """

    gaussian: np.ndarray
    parts: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def terms(self) -> list[np.ndarray]:
        """The Gaussian sky, then each part."""
        return [self.gaussian, *self.parts.values()]

    def map(self, linear: Callable[[np.ndarray], np.ndarray]) -> "Realisation":
        """Return the realisation after a linear function, which is applied to each term."""
        return Realisation(linear(self.gaussian), {k: linear(v) for k, v in self.parts.items()})

    def mixed(self, shares: Sequence[float] | np.ndarray) -> np.ndarray:
        """Return the sum of the `terms`, each times its share."""
        weighted = zip(shares, self.terms, strict=True)
        scaled = [
            term if share == 1 else np.float32(share) * term for share, term in weighted if share
        ]
        return sum(scaled[1:], scaled[0])


@dataclass(frozen=True)
class Kind:
    """A kind of simulated sky. Its `name` keys its random streams and its place in the store.

    Parameters
    ----------
    name : str
    has_parts : bool
        Whether it has non-Gaussian parts, which makes it a *pair*.
    is_for_training : bool
        Whether users' own files may stand in for it.
    rotates : Kind or None
        The kind whose skies this one turns by 90°.
    """

    name: str
    has_parts: bool = False
    is_for_training: bool = False
    rotates: "Kind | None" = None

    @property
    def cost(self) -> float:
        """The rough cost of one in Gaussian skies, to balance ranks and tell the time left."""
        return 2.5 if self.has_parts else 1.0


GAUSSIAN = Kind("gaussian", is_for_training=True)
PAIR = Kind("pair", has_parts=True, is_for_training=True)
ROTATED_PAIR = Kind("rotated_pair", has_parts=True, is_for_training=True, rotates=PAIR)
TEST_GAUSSIAN, TEST_PAIR = Kind("test_gaussian"), Kind("test_pair", has_parts=True)
KINDS = {kind.name: kind for kind in (GAUSSIAN, PAIR, ROTATED_PAIR, TEST_GAUSSIAN, TEST_PAIR)}
# These two are never stored: skies for designing a bank or drawing one, and users' mocks.
SETUP, MOCK = Kind("setup_gaussian"), Kind("mock", has_parts=True)
