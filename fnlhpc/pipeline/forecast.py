"""What a configuration can achieve, from theory alone."""

from typing import Any

import numpy as np

from fnlhpc.config.load import load_config
from fnlhpc.pipeline.arguments import Configuration, checked
from fnlhpc.pipeline.banks import design_windows, fisher_bound, in_order, isotropic_bank
from fnlhpc.pipeline.inputs import load_inputs
from fnlhpc.pipeline.setup import build_survey, theory_for
from fnlhpc.theory import bispectrum
from fnlhpc.theory.fisher import fisher_product


@checked
def forecast(config: Configuration) -> dict[str, Any]:
    """Return the Fisher bound as "sigma", each bank's expected σ, and the lensing-ISW shift."""
    config = load_config(config)
    inputs = load_inputs(config)
    theory = theory_for(inputs)
    survey = build_survey(config, inputs, theory)
    bound = fisher_bound(theory, survey)
    full_sky = bound * float(np.sqrt(survey.f_sky))
    overlap = fisher_product(
        bispectrum.local(theory),
        bispectrum.lensing_isw(theory),
        beam=survey.beam,
        observed_cl=survey.observed_cl,
        lmin=survey.lmin,
    )
    banks: dict[str, Any] = {
        "hw": {"sigma": None, "reason": "it is not isotropic, so only simulations give its σ"}
    }
    for name, windows in design_windows(config.analysis, theory, survey).items():
        bank = isotropic_bank(windows, theory, survey)
        statistics = len(bank.layout.triples)
        banks[name] = {
            "sigma": bank.expected_sigma,
            "filters": len(windows),
            "statistics": statistics,
        }
    return {
        "sigma": bound,
        "sigma_full_sky": full_sky,
        "f_sky": survey.f_sky,
        "nside": inputs.nside,
        "lmin": inputs.lmin,
        "lmax": inputs.lmax,
        "lensing_isw_shift": overlap * full_sky**2,
        "banks": {name: banks[name] for name in in_order(config.analysis)},
    }
