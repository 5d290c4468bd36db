import numpy as np
import pytest

from fnlhpc.sky.channel import Channel
from fnlhpc.sky.simulator import Simulator
from fnlhpc.sky.survey import Survey
from fnlhpc.theory.shapes import local
from fnlhpc.wavelets.banks.matched import MatchedBank
from tests.oracles import triangles as oracle


def test_a_design_for_two_correlated_fields_reaches_the_bound_of_both():
    beam = np.exp(-np.outer([1e-3, 2e-3], np.arange(48) ** 2))
    signal = np.array([[4.0, -1.5], [-1.5, 1.0]]) / np.arange(1, 34)[:, None, None]
    channel = Channel("a", beam, np.array([[5.0], [10.0]], np.float32))
    survey = Survey(16, 3, 32, np.ones((2, 3072), bool), (channel,), signal, fields="TE")
    shape = local(np.array([1.0, 0.7]), *np.random.default_rng(0).normal(size=(2, 2, 2, 33)))
    bank = MatchedBank.design(
        Simulator(survey, {"local": None}, 0), {"local": shape}, "TE", filters=4
    )

    values, mean = oracle.bispectrum(shape), bank.means["local"]
    bound = oracle.fisher_terms(values, values, beam[:, :33], survey.covariance, lmin=3).sum()
    assert mean @ np.linalg.solve(bank.covariance, mean) == pytest.approx(bound, rel=1e-8)
    np.testing.assert_allclose(bank.sigma, 1)
