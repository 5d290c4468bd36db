"""Skies' wavelet moments as polynomials in the amplitudes of their shapes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

# A pair is measured as G, and for each part as the maps G + v NG, G − v NG and v NG, which fix a
# cubic. v is large enough that v NG is comparable to G, so that float32 rounding of G does not
# swamp the f_NL terms.
PAIR_FNL = 4096.0
# Only this shape's part is right beyond first order, so only it keeps the higher powers.
EXACT_SHAPE = "local"
# The degree in the map of each quantity that a bank measures.
DEGREES = {"cubic": 3, "variance": 2, "noise_sums": 1}
# What the linear term from simulations is made of.
PRODUCTS, LARGE_SCALES = "products", "large_scales"


@dataclass(frozen=True, eq=False)
class Statistics:
    """What is measured of some skies. Each quantity is a polynomial in the shapes' amplitudes.

    Parameters
    ----------
    arrays : dict of (skies, terms, n) ndarray
        The coefficients, by name, such as "smhw/cubic". A plain map has the constant term alone.
    parents : (skies,) int ndarray or None
        Labels that skies share if they are one sample, as a sky and its rotation are.
    shapes : tuple of str
        The names along the shape axis.
    powers : (terms, shapes) int ndarray
        Each amplitude's power in each term. The terms rise in degree, so a quantity of lower
        degree has only the first few.
    """

    arrays: dict[str, np.ndarray]
    parents: np.ndarray | None = None
    shapes: tuple[str, ...] = ("local",)
    powers: np.ndarray = field(default_factory=lambda: pair_powers([EXACT_SHAPE]))

    def __len__(self) -> int:
        return max(map(len, self.arrays.values()), default=0)

    def __getitem__(self, skies: slice | np.ndarray) -> "Statistics":
        arrays = {name: values[skies] for name, values in self.arrays.items()}
        return replace(self, arrays=arrays, parents=self.samples[skies])

    @property
    def samples(self) -> np.ndarray:
        """The (skies,) `parents`, or a label for each sky where they are all independent."""
        return np.arange(len(self)) if self.parents is None else self.parents

    @property
    def cubic(self) -> np.ndarray:
        """One bank's (skies, terms, statistics) centred third moments, unnormalised."""
        return self.arrays["cubic"]

    @property
    def variance(self) -> np.ndarray:
        """One bank's (skies, terms, maps) variances of its wavelet maps."""
        return self.arrays["variance"]

    @property
    def noise_sums(self) -> np.ndarray:
        """One bank's (skies, terms, sums) sums against the noise pattern, for the linear term."""
        return self.arrays["noise_sums"]

    def of(self, group: str) -> "Statistics":
        """Return one group's quantities, under their short names.

        Parameters
        ----------
        group : str
            A bank's name, or "checks".
        """
        names = [name for name in self.arrays if name.startswith(f"{group}/")]
        return replace(self, arrays={name.partition("/")[2]: self.arrays[name] for name in names})

    def at(self, amplitudes: ArrayLike) -> "Statistics":
        """Return the skies at given amplitudes, as plain maps with one term.

        Parameters
        ----------
        amplitudes : (shapes,) or (skies, shapes) array_like
            The f_NL of each shape, for all skies or for each. A number will do for one shape.
        """
        rows = np.reshape(np.asarray(amplitudes, float), (-1, 1, 1, len(self.shapes)))
        terms = np.prod(rows**self.powers, axis=-1)
        arrays = {name: terms[..., : v.shape[1]] @ v for name, v in self.arrays.items()}
        return replace(self, arrays=arrays)

    def less(self, constants: dict[str, np.ndarray]) -> "Statistics":
        """Return the skies with constants taken from some quantities, such as a contaminant's.

        Parameters
        ----------
        constants : dict of (n,) ndarray
            What to subtract, by the quantity's name.
        """
        changed = {name: self.arrays[name].copy() for name in constants}
        for name, values in changed.items():
            values[:, 0] -= constants[name]
        return replace(self, arrays=self.arrays | changed)


def moments(cubic: np.ndarray, variance: np.ndarray, noise_sums: np.ndarray) -> Statistics:
    """Return one bank's statistics of plain maps, from (skies, n) arrays."""
    measured = zip(DEGREES, (cubic, variance, noise_sums), strict=True)
    return Statistics({name: values[:, None] for name, values in measured})


def join(parts: Sequence[Statistics]) -> Statistics:
    """Return one set of all these skies, which must have the same terms. Each is its own sample."""
    arrays = {name: np.concatenate([p.arrays[name] for p in parts]) for name in parts[0].arrays}
    return replace(parts[0], arrays=arrays, parents=None)


def pair_powers(shapes: Sequence[str]) -> np.ndarray:
    """Return each amplitude's (terms, shapes) power in the terms that a pair keeps."""
    linear = np.eye(len(shapes), dtype=int)
    exact = linear[[name == EXACT_SHAPE for name in shapes]]
    return np.vstack([0 * linear[:1], linear, 2 * exact, 3 * exact])


def pair_mixtures(parts: int) -> np.ndarray:
    """Return the (1 + 3 parts, 1 + parts) shares of a sky's terms in the maps that are measured."""
    gaussian, *others = np.eye(1 + parts)
    signs = ((1, 1), (1, -1), (0, 1))
    return np.array(
        [gaussian, *(u * gaussian + v * PAIR_FNL * part for part in others for u, v in signs)]
    )


def polynomial(values: np.ndarray, degree: int, shapes: Sequence[str]) -> np.ndarray:
    """Return the (terms, ...) coefficients of a form of this degree in the map.

    `values` is the form on each of `pair_mixtures`, for a sky with a part for each of `shapes`.
    """
    gaussian, linear, higher = values[0], [], []
    for place, name in enumerate(shapes):
        plus, minus, alone = values[1 + 3 * place : 4 + 3 * place]
        odd, even = (plus - minus) / 2, (plus + minus) / 2
        terms = [*{1: [], 2: [odd], 3: [odd - alone, even - gaussian]}[degree], alone]
        first, *rest = (term / PAIR_FNL**power for power, term in enumerate(terms, start=1))
        linear.append(first)
        higher += rest if name == EXACT_SHAPE else []
    return np.array([gaussian, *linear, *higher])
