"""The matched bank: the few filters, designed for a survey, that hold a shape's information."""

from typing import Any

import numpy as np

from fnlhpc.errors import InputError
from fnlhpc.sky.survey import Survey
from fnlhpc.theory.fisher import whitening
from fnlhpc.theory.matched import matched_filters
from fnlhpc.theory.shapes import Shape
from fnlhpc.wavelets.banks.isotropic import SECONDS_PER_MAP, IsotropicBank

_USUAL_FILTERS = 6


class MatchedBank(IsotropicBank):
    """Its option `filters` is their number; by default, the fewest that reach the bound."""

    title, label = "Matched filters", "Matched"

    @classmethod
    def windows(cls, survey: Survey, shapes: list[Shape], **options: Any) -> np.ndarray:
        if not shapes:
            raise InputError(
                "the matched filters are designed for a survey, so only a run has them"
            )
        (shape,), spectra = shapes, survey.weighting_covariance
        filters = matched_filters(shape.seen_through(survey.gain(spectra)), options["filters"])
        return np.einsum("nfl,lfg->ngl", filters, whitening(spectra, lmin=survey.lmin))

    @classmethod
    def size(cls, **options: Any) -> tuple[int, float]:
        maps = options["filters"] or _USUAL_FILTERS
        return maps, maps * SECONDS_PER_MAP

    def titles(self, count: int) -> dict[int, str]:
        maps = len(self.sigma)  # they come in order of importance, not of scale
        return {index: f"filter {index + 1} of {maps}" for index in range(min(maps, count))}


BANK = MatchedBank
