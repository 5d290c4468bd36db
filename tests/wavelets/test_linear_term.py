from dataclasses import replace

import healpy as hp
import numpy as np
import pytest

from fnlhpc.config.load import load_config
from fnlhpc.files.survey import SurveyFiles
from fnlhpc.sky.realisation import GAUSSIAN
from fnlhpc.theory.cubic import least_squares
from fnlhpc.wavelets.analyser import Analyser
from fnlhpc.wavelets.linear_term import SKIES, LinearTerm
from fnlhpc.wavelets.setup import design
from fnlhpc.wavelets.sphere import MaskedSphere
from fnlhpc.wavelets.statistics import join

NSIDE, LMAX = 64, 128
CONFIG = {
    "sky": {"nside": NSIDE, "mask": {"f_sky": 0.7, "holes": 60, "hole_radius_deg": 3}},
    "channel": {
        "beam_fwhm_arcmin": 60,
        "noise_uk_arcmin": 300,
        "scan": "ecliptic",
        "noise_pol_uk_arcmin": 5,
    },
    "analysis": {"fields": ["T", "E"]},
}


def design_for(config):
    simulator, shapes = SurveyFiles(load_config(config)).simulator()
    return simulator, design(simulator, shapes, {"matched": {"filters": None}}, "TE")


@pytest.fixture(scope="module")
def designed():
    return design_for(CONFIG)


def first_skies(simulator, setup, count):
    analyser = Analyser(setup.survey, setup.banks, setup.linear_lmax)
    return join(
        [analyser(simulator.realise(GAUSSIAN, i), with_products=True) for i in range(count)]
    )


def test_the_term_is_the_sum_over_cells_that_healpy_gives(instruction_set):
    equal = CONFIG | {"analysis": CONFIG["analysis"] | {"weights": "equal"}}
    simulator, setup = design_for(equal)
    survey, bank, sphere = setup.survey, setup.banks["matched"], MaskedSphere(setup.survey)
    windows, kept = bank.filters["windows"], survey.mask

    def wavelets(index, nside, lmax):
        t, e, _ = sphere.alm(sphere.fill(simulator.realise(GAUSSIAN, index).gaussian)).astype(
            complex
        )
        cut = windows * (np.arange(LMAX + 1) <= lmax)
        return np.array([hp.alm2map(hp.almxfl(t, a) + hp.almxfl(e, b), nside) for a, b in cut])

    fine, coarse = wavelets(0, NSIDE, LMAX), wavelets(1, 8, setup.linear_lmax)
    modes = (2 * np.arange(LMAX + 1) + 1) / (4 * np.pi)
    noise = np.einsum("ifl,jfl,l,f->ij", windows, windows, modes, survey.white_noise_cl[:, 0])
    products = fine[:, None] * fine - noise[..., None] * survey.uneven_noise[1][0]
    products = (products - products[..., kept].mean(axis=-1, keepdims=True)) * kept
    # Each run of four pixels along a ring counts in the cell of its third.
    middles = 4 * (np.arange(kept.size) // 4) + 2
    term = np.einsum("ijp,kp->ijk", products, hp.ud_grade(coarse, NSIDE)[:, middles]) / kept.sum()
    expected = sum(term[*np.roll(bank.triples, turn, axis=1).T] for turn in range(3))

    skies = first_skies(simulator, setup, 2)
    found = LinearTerm(survey, setup.banks, skies[:1], setup.linear_lmax).subtract(skies[1:])
    taken = skies.of("matched").cubic[1, 0] - found.of("matched").cubic[0, 0]
    np.testing.assert_allclose(taken, expected, atol=1e-3 * np.abs(expected).max())


def test_each_of_its_own_skies_is_left_out_of_its_term(designed):
    setup, skies = designed[1], first_skies(*designed, 4)
    whole, without = (
        LinearTerm(setup.survey, setup.banks, each, setup.linear_lmax)
        for each in (skies, skies[1:])
    )
    found = whole.subtract(skies, are_its_own=True).of("matched").cubic[0]
    np.testing.assert_allclose(found, without.subtract(skies[:1]).of("matched").cubic[0], atol=1e-7)


def test_it_brings_masked_skies_near_the_same_skies_with_no_holes(designed):
    simulator, setup = designed
    bank, skies = setup.banks["matched"], first_skies(simulator, setup, SKIES)
    masked = MaskedSphere(setup.survey)
    whole = MaskedSphere(replace(setup.survey, masks=np.ones_like(setup.survey.masks)))
    maps = (simulator.realise(GAUSSIAN, index).map(whole.fill) for index in range(SKIES))
    ideal = join([bank.measure(masked, sky, sky.map(whole.alm), np.ones((1, 1))) for sky in maps])
    corrected = LinearTerm(setup.survey, setup.banks, skies, setup.linear_lmax).subtract(
        skies, are_its_own=True
    )
    weights, sigma = least_squares(bank.means["local"], bank.covariance)
    before, after = (
        np.std((bank.third_moments(each.of("matched")) - bank.third_moments(ideal)) @ weights)
        / sigma
        for each in (skies, corrected)
    )
    assert after < 0.75 * before
