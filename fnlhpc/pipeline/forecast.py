"""What a configuration can achieve, from theory alone."""

from tempfile import TemporaryDirectory
from typing import Any

from fnlhpc.config.arguments import Configuration, checked
from fnlhpc.files.arrays import Arrays
from fnlhpc.files.sky import read_channels, read_template
from fnlhpc.files.survey import SurveyFiles
from fnlhpc.result import Result
from fnlhpc.theory.cubic import least_squares
from fnlhpc.theory.fisher import fisher_product
from fnlhpc.wavelets.banks import bank_class
from fnlhpc.wavelets.setup import Setup, design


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
        "sigma" is the Fisher bound on f_NL, and "sigma_full_sky" the same with no mask.
        "lensing_isw_shift" is what lensing adds to a real sky's f_NL. "banks" has each bank's
        expected "sigma". "f_sky", "nside", "lmin" and "lmax" describe the survey.
    """
    with TemporaryDirectory() as folder, (arrays := Arrays(config, folder)).in_messages():
        config = arrays.config()
        banks = config.analysis.banks
        with_theory = {k: v for k, v in banks.items() if bank_class(k).has_theory}
        files = SurveyFiles(config)
        read_channels(config, files.instrument), read_template(config, files.instrument)
        simulator, shapes = files.simulator()
        setup = design(simulator, shapes, with_theory)
    survey, full_sky = setup.survey, setup.bound * setup.survey.f_sky**0.5
    gain = survey.gain(survey.covariance)
    overlap = fisher_product(*(shapes[k].seen_through(gain) for k in (setup.shape, "lensing_isw")))
    return Result(
        sigma=setup.bound,
        sigma_full_sky=full_sky,
        **{name: getattr(survey, name) for name in ("f_sky", "nside", "lmin", "lmax")},
        lensing_isw_shift=overlap * full_sky**2,
        banks={name: _expected(setup, name) for name in banks},
    )


def _expected(setup: Setup, name: str) -> dict[str, Any]:
    if (bank := setup.banks.get(name)) is None or bank.covariance is None:
        return {
            "sigma": None,
            "reason": "theory cannot describe it, so only simulations give its σ",
        }
    sigma = least_squares(bank.means[setup.shape], bank.covariance)[1]
    return {"sigma": sigma, "filters": len(bank.sigma), "statistics": len(bank.triples)}
