"""What a configuration can achieve, from theory alone."""

from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from fnlhpc.config.arguments import Configuration, checked
from fnlhpc.files.arrays import Arrays
from fnlhpc.files.sky import read_channels, read_template
from fnlhpc.files.survey import SurveyFiles
from fnlhpc.result import Result
from fnlhpc.theory.cubic import least_squares
from fnlhpc.theory.fisher import fisher_matrix
from fnlhpc.wavelets.banks import bank_class, bank_fields
from fnlhpc.wavelets.banks.bank import Bank
from fnlhpc.wavelets.banks.isotropic import IsotropicBank
from fnlhpc.wavelets.setup import coverage, whitened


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
        "shapes" has, for each, the Fisher bound "sigma", the same with no mask as "sigma_full_sky",
        what "lensing_isw" adds to a real sky's f_NL, and each bank's expected "sigma" in "banks".
        "correlation" is the shapes' F_ab / √(F_aa F_bb). The first shape's figures are also at the
        top, where that shift is "lensing_isw_shift". "fields", "f_sky", "nside", "lmin" and "lmax"
        describe the survey, and "coverage" each field's part of it.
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
    *measured, lensing = whitened(whole, [known[name] for name in (*names, "lensing_isw")], fields)
    fisher = fisher_matrix(measured, others=[lensing])
    full_sky = np.diag(fisher) ** -0.5
    shapes = {
        name: {
            "sigma": float(sigma / survey.f_sky**0.5),
            "sigma_full_sky": float(sigma),
            "lensing_isw": float(overlap * sigma**2),
            "banks": {bank: _expected(banks.get(bank), name) for bank in config.analysis.banks},
        }
        for name, sigma, overlap in zip(names, full_sky, fisher[:, -1], strict=True)
    }
    first = shapes[names[0]]
    return Result(
        **{key: first[key] for key in ("sigma", "sigma_full_sky")},
        **coverage(whole, fields),
        lensing_isw_shift=first["lensing_isw"],
        banks=first["banks"],
        shapes=shapes,
        correlation=(fisher[:, :-1] * np.outer(full_sky, full_sky)).tolist(),
    )


def _expected(bank: Bank | None, shape: str) -> dict[str, Any]:
    if bank is None or bank.covariance is None:
        return {
            "sigma": None,
            "reason": "theory cannot describe it, so only simulations give its σ",
        }
    sigma = least_squares(bank.means[shape], bank.covariance)[1]
    return {"sigma": sigma, "filters": len(bank.sigma), "statistics": len(bank.triples)}
