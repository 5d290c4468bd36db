"""All that a run works out once from its survey and its theory, stores, and always reads back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fnlhpc.harmonics.alm import band_edges
from fnlhpc.sky.simulator import Simulator
from fnlhpc.sky.survey import Survey
from fnlhpc.theory.fisher import multipole_information
from fnlhpc.theory.shapes import Shape
from fnlhpc.theory.simulation import NonGaussianFactors
from fnlhpc.wavelets.banks import bank_class
from fnlhpc.wavelets.banks.bank import Bank


@dataclass(frozen=True, eq=False, repr=False)
class Setup:
    """A survey, the shapes that are measured in it, and the banks that measure them.

    Parameters
    ----------
    survey : Survey
    factors : dict of NonGaussianFactors
        By measured shape, the simulator's recipe. Their order is that of every shape axis.
    banks : dict of Bank
        By name, the best first.
    information : (shapes, bands) ndarray
        Each band of l's part of the Fisher information, with the survey's beam, noise and f_sky.
    """

    survey: Survey
    factors: dict[str, NonGaussianFactors]
    banks: dict[str, Bank]
    information: np.ndarray

    @property
    def shape(self) -> str:
        """The name of the first shape, whose results are the headline."""
        return next(iter(self.factors))

    @property
    def bound(self) -> float:
        """The first shape's Fisher σ, over √f_sky."""
        return float(self.information[0].sum() ** -0.5)


def design(
    simulator: Simulator, shapes: dict[str, Shape], options: Mapping[str, Mapping[str, Any]]
) -> Setup:
    """Return the set-up for a simulator's survey, with a bank for each entry of `options`."""
    survey, factors = simulator.survey, dict(simulator.factors)
    gain, edges = survey.gain(survey.covariance), band_edges(survey.lmin, survey.lmax)
    by_l = [multipole_information(shapes[name].seen_through(gain)) for name in factors]
    banks = {
        name: bank_class(name).design(simulator, shapes, **own) for name, own in options.items()
    }
    return Setup(survey, factors, banks, survey.f_sky * np.add.reduceat(by_l, edges[:-1], axis=1))
