"""Refuse, with no simulations or only a few, what more of them could not make work."""

import numpy as np

from fnlhpc.diagnostics.checks import plain_cause
from fnlhpc.diagnostics.polarisation import wrong_sign
from fnlhpc.diagnostics.power import PowerModel
from fnlhpc.diagnostics.scales import gross_mismatch
from fnlhpc.errors import InputError
from fnlhpc.harmonics.alm import mode_density
from fnlhpc.sky.realisation import GAUSSIAN, Realisation
from fnlhpc.sky.simulator import Simulator
from fnlhpc.wavelets.analyser import Analyser
from fnlhpc.wavelets.setup import Setup
from fnlhpc.wavelets.sphere import MaskedSphere
from fnlhpc.wavelets.statistics import join

FIRST_SKIES = 4
# At this f_NL the quadratic part of the potential is as large as the Gaussian part, so a survey
# with a wider error bar measures nothing.
LARGEST_BOUND = 2e4
# Four modes go to the monopole and the dipole, and too few are left for a third moment.
FEWEST_MODES = 12
_GROSS_RMS_RATIO = 30.0


def refuse_hopeless_survey(setup: Setup) -> None:
    """Refuse a survey that holds too little of the sky to respond to f_NL."""
    survey = setup.survey.only(setup.fields)
    f_sky, lmin, lmax = survey.f_sky, survey.lmin, survey.lmax
    if (modes := f_sky * ((lmax + 1) ** 2 - lmin**2)) < FEWEST_MODES:
        raise InputError(
            f"{f_sky:.1%} of the sky from l = {lmin} to {lmax} holds about {modes:.0f} modes, and "
            f"{FEWEST_MODES} are the fewest that can be analysed. Raise sky.lmax and sky.nside, "
            "lower sky.lmin, or keep more of the sky."
        )
    if not setup.bound < LARGEST_BOUND:
        raise InputError(
            f"The Fisher bound is σ(f_NL) = {setup.bound:.3g}, and beyond {LARGEST_BOUND:g} f_NL "
            "is no small correction, so this survey cannot measure it. Check the channel's noise "
            "and beam, their units, and sky.lmin and sky.lmax."
        )


def plainly_wrong(
    sphere: MaskedSphere,
    sky_uk: np.ndarray,
    fields: str,
    *,
    is_sign_stated: bool,
    has_own_noise: bool,
) -> str | None:
    """Say if a (rows, npix) map has an absurd rms in one of the `fields`, or a negated U."""
    centred = sphere.centred(sky_uk)
    for field in fields:
        survey, maps = sphere.survey.only(field), centred[sphere.survey.rows(field)]
        cl = survey.signal_cl[:, 0, 0] / len(maps)  # Q and U share the E mode's power
        spectrum = cl * survey.beam[0, : cl.size] ** 2 + survey.declared_noise_cl[0, : cl.size]
        expected = np.sqrt(mode_density(cl.size - 1) @ spectrum)
        rms = maps[:, survey.mask].std(dtype=np.float64)
        # Noise that only users' own simulations describe may outweigh Q and U by any factor.
        most = np.inf if field == "E" and has_own_noise else _GROSS_RMS_RATIO
        if not 1 / _GROSS_RMS_RATIO < rms / expected < most:
            return (
                f"{'it has' if field == 'T' else 'its Q and U have'} an rms of {rms:.3g} µK "
                f"outside the mask, where {expected:.3g} is expected. The unit is the likely "
                "cause: check it, and that the map is not blank."
            )
    return wrong_sign(sphere, sky_uk, is_stated=is_sign_stated) if "E" in fields else None


def wrong_spectrum(
    setup: Setup, analyser: Analyser, simulator: Simulator, sky_uk: np.ndarray
) -> str | None:
    """Say if a (rows, npix) map's spectrum is plainly wrong, from the first few skies."""
    own = analyser(Realisation(sky_uk))
    few = join([analyser(simulator.realise(GAUSSIAN, index)) for index in range(FIRST_SKIES)])
    for model in (PowerModel(setup, field) for field in setup.fields):
        bound = setup.bounds.get("local", 0.0)
        if problem := gross_mismatch(model.measured(own)[0], model.measured(few), model, bound):
            found, expected = (
                each.of(model.group).arrays["fine_variance"].mean(axis=(0, 1))
                for each in (own, few)
            )
            cell_ratio = found / np.where(expected > 0, expected, 1)
            return model.prefix + (plain_cause(sky_uk, cell_ratio, model) or problem)
    return None
