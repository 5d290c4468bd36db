"""Refuse, before the simulations, a run that they could not make work."""

from fnlhpc.config.schema import Config
from fnlhpc.errors import InputError
from fnlhpc.pipeline.checks import refuse_gross_mismatch
from fnlhpc.pipeline.inputs import ObservedMap
from fnlhpc.pipeline.lensing import subtracts_lensing
from fnlhpc.pipeline.setup import Setup

# At this f_NL the quadratic part of the potential is as large as the Gaussian part, so a survey
# with a wider error bar measures nothing.
LARGEST_BOUND = 2e4
# Four modes go to the monopole and the dipole, and too few are left for a third moment.
FEWEST_MODES = 12


def refuse_hopeless_survey(setup: Setup) -> None:
    """Refuse a survey that holds too little of the sky to respond to f_NL."""
    f_sky, lmin, lmax = setup.sky.instrument.f_sky, setup.lmin, setup.design.lmax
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


def refuse_hopeless_map(config: Config, setup: Setup, sky: ObservedMap) -> None:
    """Refuse the channels' map now, if theory alone shows that it would be refused at the end."""
    refuse_gross_mismatch(config, setup, sky)
    bank = setup.banks[setup.headline_bank]
    weights = bank.weights
    shift = None if weights is None else float(weights @ bank.lensing_isw)
    subtracts_lensing(config, sky, is_channel=True, asked=None, shift=shift, sigma=setup.bound)
