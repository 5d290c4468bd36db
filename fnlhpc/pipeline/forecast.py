"""What a configuration can achieve, from theory alone."""

from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from fnlhpc.config.arguments import Configuration, checked
from fnlhpc.files.arrays import Arrays
from fnlhpc.files.observed import read_channels, read_template
from fnlhpc.files.survey import SurveyFiles
from fnlhpc.result import Result
from fnlhpc.theory.cubic import least_squares
from fnlhpc.wavelets.banks import bank_class, bank_fields
from fnlhpc.wavelets.banks.bank import Bank
from fnlhpc.wavelets.banks.isotropic import IsotropicBank
from fnlhpc.wavelets.bound import lensing_inflation, mask_inflation, patchwise_fisher
from fnlhpc.wavelets.setup import coverage


@checked
def forecast(config: Configuration) -> Result:
    """Say what error bar to expect, with no simulation. The maps are read, to check them.

    Parameters
    ----------
    config : path, str or dict
        As for `run`.

    Returns
    -------
    Result
        "shapes" has, for each, the Fisher bound "sigma" and, with no mask, "sigma_full_sky".
        "expected" is the σ that a run should reach, and "banks" has that "sigma" for each bank.
        Those include two factors, "mask_inflation" and "lensing_inflation". "lensing_isw" is what
        that bispectrum adds to a real sky's f_NL.
        "correlation" is the shapes' F_ab / √(F_aa F_bb). The first shape's figures are also at the
        top, where that shift is "lensing_isw_shift". "fields", "f_sky", "nside", "lmin" and "lmax"
        describe the survey, and "coverage" each field's part of it. "wiener_steps" and
        "lensed_skies" say what a run would do.
    """
    with TemporaryDirectory() as folder, (arrays := Arrays(config, folder)).in_messages():
        files = SurveyFiles(config := arrays.config())
        read_channels(config, files.instrument), read_template(config, files.instrument)
        whole, known = files.survey(config.analysis.shapes)
        names, fields, banks = config.analysis.shapes, config.analysis.letters, {}
        for name, options in config.analysis.banks.items():
            if issubclass(kind := bank_class(name), IsotropicBank):
                banks[name] = kind.from_theory(
                    whole, known, names, bank_fields(name, fields), **options
                )
    survey = whole.only(fields)
    *measured, lensing = (whole.restrict(known[name], fields) for name in (*names, "lensing_isw"))
    fisher = patchwise_fisher(survey, measured, others=[lensing])
    full_sky = np.diag(fisher) ** -0.5
    inflation = mask_inflation(survey, measured)
    lensed = np.ones(len(names))
    if whole.lensing:
        lensed = lensing_inflation(survey, measured, whole.lensing.potential_cl)
    shapes = {}
    for place, name in enumerate(names):
        factor = float(inflation[place] * lensed[place])
        own = {bank: _expected(banks.get(bank), name, factor) for bank in config.analysis.banks}
        shapes[name] = {
            "sigma": float(full_sky[place] / survey.f_sky**0.5),
            "sigma_full_sky": float(full_sky[place]),
            "expected": next(iter(own.values()))["sigma"],
            "mask_inflation": float(inflation[place]),
            "lensing_inflation": float(lensed[place]),
            "lensing_isw": float(fisher[place, -1] * full_sky[place] ** 2),
            "banks": own,
        }
    first = shapes[names[0]]
    return Result(
        **{key: first[key] for key in ("sigma", "sigma_full_sky", "expected")},
        **coverage(whole, fields),
        wiener_steps=whole.wiener_steps or 0,
        lensed_skies=whole.lensing is not None,
        lensing_isw_shift=first["lensing_isw"],
        banks=first["banks"],
        shapes=shapes,
        correlation=(fisher[:, :-1] * np.outer(full_sky, full_sky)).tolist(),
    )


def _expected(bank: Bank | None, shape: str, inflation: float) -> dict[str, Any]:
    if bank is None or bank.covariance is None:
        return {
            "sigma": None,
            "reason": "theory cannot describe it, so only simulations give its σ",
        }
    sigma = inflation * least_squares(bank.means[shape], bank.covariance)[1]
    return {"sigma": sigma, "filters": len(bank.sigma), "statistics": len(bank.triples)}
