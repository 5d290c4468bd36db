import numpy as np
import pytest

from fnlhpc.config.load import load_config
from fnlhpc.files.survey import SurveyFiles
from fnlhpc.sky.realisation import GAUSSIAN
from fnlhpc.theory.cubic import least_squares
from fnlhpc.wavelets.analyser import Analyser
from fnlhpc.wavelets.banks.isotropic import IsotropicBank
from fnlhpc.wavelets.statistics import join


class CosineNeedlets(IsotropicBank):
    """No triangle passes a fine window and two coarse ones, so only a mask fills those triples."""

    @classmethod
    def windows(cls, survey, shapes, **options):
        l = np.arange(survey.lmax + 1)
        offset = np.log(l.clip(1)) / np.log(1.8) - np.arange(7, 0, -1)[:, None]
        return (np.cos(np.pi / 2 * offset) * (np.abs(offset) < 1) * (l >= 2))[:, None]


def test_theory_weights_of_compact_windows_hold_under_a_mask():
    sky = {"nside": 32, "mask": {"f_sky": 0.8, "holes": 0}}
    config = load_config({"sky": sky, "channel": {"beam_fwhm_arcmin": 120}})
    simulator, shapes = SurveyFiles(config).simulator()
    bank = CosineNeedlets.design(simulator, shapes)
    analyser = Analyser(simulator.survey, {"needlets": bank})
    skies = join([analyser(simulator.realise(GAUSSIAN, index)) for index in range(200)])
    weights, sigma = least_squares(bank.means["local"], bank.covariance)
    assert (skies.of("needlets").cubic[:, 0] @ weights).std() == pytest.approx(sigma, rel=0.2)
