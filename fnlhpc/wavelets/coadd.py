"""The one way from the channels' maps to a survey's map, for the data and the simulations alike."""

from collections.abc import Iterable, Sequence

import numpy as np

from fnlhpc.sky.gaussian import filter_alm
from fnlhpc.sky.survey import Survey
from fnlhpc.wavelets.sphere import MaskedSphere


def coadd(survey: Survey, maps_uk: Sequence[np.ndarray]) -> np.ndarray:
    """Return a survey's float32 map, zero under its masks, from one (rows, npix) map a channel."""
    if survey.combinations:
        return combine(MaskedSphere(survey), maps_uk) * survey.by_row(survey.masks)
    weighted = zip(map(survey.by_row, survey.coadd_weights()), maps_uk, strict=True)
    return np.asarray(sum(weight * sky for weight, sky in weighted), np.float32)


def combine(
    sphere: MaskedSphere, maps_uk: Iterable[np.ndarray], *, nthreads: int = 1
) -> np.ndarray:
    """Return the survey's `combinations` of one (rows, npix) map a channel, as float32.

    Masked pixels may hold anything, and come back filled.
    """
    survey = sphere.survey
    filled = [sphere.fill(sky, nthreads=nthreads) for sky in maps_uk]
    alm = np.array([sphere.alm(sky, nthreads=nthreads) for sky in filled])
    combined = np.empty_like(filled[0])
    for field, combination in zip(survey.fields, survey.combinations, strict=True):
        rows = survey.rows(field)
        for region, gains in enumerate(combination.gains.astype(np.float32)):
            # The gain at lmax applies to the pixels. What is left ends smoothly, and does not ring.
            rest = filter_alm(alm[:, rows], (gains - gains[:, -1:])[:, None]).sum(axis=0)
            sky = sphere.maps(rest, field, nthreads=nthreads)
            for gain, own in zip(gains[:, -1], filled, strict=True):
                sky += gain * own[rows]
            np.copyto(combined[rows], sky, where=combination.regions == region)
    return combined
