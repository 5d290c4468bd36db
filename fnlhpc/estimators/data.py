"""What training is given."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fnlhpc.wavelets.moments import Layout, Moments, Normalisation

Method = Literal["nn", "wls"]
Stop = Literal["held-out", "evidence"]


@dataclass(frozen=True)
class Simulations:
    """One filter bank's moments of the simulated skies.

    Attributes
    ----------
    pair_parents : (pairs,) int
        The realisation behind each pair. A pair and its rotation share one.
    test_gaussian, test_pairs
        Skies kept for calibration. Without them the other skies are cross-fitted.
    """

    layout: Layout
    gaussian: Moments
    pairs: Moments
    pair_parents: np.ndarray
    test_gaussian: Moments | None = None
    test_pairs: Moments | None = None


@dataclass(frozen=True)
class TheoryPrior:
    """What theory expects of the unnormalised third moments.

    Attributes
    ----------
    mean : (statistics,)
        Per unit f_NL.
    covariance : (statistics, statistics)
        On Gaussian skies, already divided by f_sky.
    """

    mean: np.ndarray
    covariance: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to train. The classes span ±`fnl_range`; None takes that from the expected error bar."""

    hidden_nodes: int = 0
    classes: int = 9
    fnl_range: float | None = None
    values_per_pair: int = 20
    stop: Stop = "held-out"
    normalisation: Normalisation = "model"
    linear_term: bool = True
    seed: int = 0
