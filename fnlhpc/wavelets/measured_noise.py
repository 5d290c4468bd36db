"""The noise model of users' own noise maps."""

import numpy as np
from ducc0.healpix import Healpix_Base

from fnlhpc.harmonics.alm import cross_spectrum
from fnlhpc.harmonics.plan import healpix_plan
from fnlhpc.harmonics.stokes import to_alm
from fnlhpc.sky.simulator import Simulator
from fnlhpc.wavelets.healpix import PATTERN_NSIDE
from fnlhpc.wavelets.roughness import Roughness


def measure_noise(simulator: Simulator) -> tuple[np.ndarray, np.ndarray]:
    """Return the (fields, lmax + 1) N_l of a simulator's noise, and its (fields, npix) pattern.

    The noise maps must be zero under the mask. The pattern is the variance of the finest scale,
    which is taken to modulate every scale alike.
    """
    survey = simulator.survey
    nside, coarse = survey.nside, min(PATTERN_NSIDE, survey.nside // 4)
    plan = healpix_plan(nside, survey.lmax)
    roughness = [Roughness(mask, nside, coarse) for mask in survey.masks]
    spectra, variances = [], []
    for noise in simulator.noise_maps():
        alm = to_alm(plan, noise, with_b=False)
        spectra.append([cross_spectrum(row, row) for row in alm])
        variances.append(
            [
                np.mean([measure(row)[0] for row in noise[survey.rows(field)]], axis=0)
                for field, measure in zip(survey.fields, roughness, strict=True)
            ]
        )
    cells = Healpix_Base(nside, "RING").ring2nest(np.arange(survey.npix)) // (nside // coarse) ** 2
    spectrum = np.mean(spectra, axis=0) / survey.masks.mean(axis=1, keepdims=True)
    return spectrum, np.array(variances, np.float32).mean(axis=0)[:, cells]
