"""Depth weights and Wiener steps, against whole maps and dense algebra."""

from itertools import combinations_with_replacement

import healpy as hp
import numpy as np
import pytest
from numpy.polynomial.chebyshev import chebval, chebvander

from fnlhpc.files.arrays import Arrays
from fnlhpc.files.survey import SurveyFiles
from fnlhpc.sky.realisation import GAUSSIAN, PAIR, Realisation
from fnlhpc.wavelets.analyser import Analyser
from fnlhpc.wavelets.setup import design
from fnlhpc.wavelets.statistics import join
from tests import runs, settings
from tests.oracles import isotropic_wavelet as oracle


def designed(config, folder):
    simulator, shapes = SurveyFiles(Arrays(config, folder).config()).simulator()
    setup = design(simulator, shapes, {"matched": {"filters": 5}})
    return simulator, setup.banks["matched"], Analyser(setup.survey, setup.banks)


@pytest.fixture(scope="module")
def weighted(tmp_path_factory):
    """A 100-fold slope in depth under an apodised mask, with weights alone."""
    taper = settings.apodised_mask(32, None)[0]["sky"]["mask"]
    config = runs.changed(settings.sloping_depth(32, None)[0], sky={"mask": taper})
    config["analysis"]["wiener_steps"] = 0
    return designed(config, tmp_path_factory.mktemp("arrays"))


def test_the_kernel_weighs_each_map_and_each_pixel(weighted, instruction_set):
    simulator, bank, _ = weighted
    survey, sphere = simulator.survey, Analyser(simulator.survey, {}).sphere
    maps = simulator.realise(GAUSSIAN, 0).map(sphere.fill)
    found = bank.measure(sphere, maps, maps.map(sphere.alm), np.ones((1, 1)))

    alm, depth, taper = oracle.analysis(maps.gaussian[0], 64), survey.depth.pattern, survey.taper[0]
    weights = chebval(depth, bank.filters["depth_weights"].T)
    assert np.ptp(weights[0, survey.mask]) > 0.8
    plain = [oracle.synthesis(hp.almxfl(alm, window[0]), 32) for window in bank.filters["windows"]]
    wavelets = weights * plain
    wavelets -= np.average(wavelets, axis=1, weights=taper, keepdims=True)
    triples = combinations_with_replacement(wavelets, 3)
    cubic = [np.average(a * b * c, weights=taper) for a, b, c in triples]
    np.testing.assert_allclose(found.cubic[0, 0], cubic, atol=1e-4)
    sums = chebvander(depth, survey.depth.degree).T[1:] * taper @ wavelets.T / taper.sum()
    np.testing.assert_allclose(found.noise_sums[0, 0], sums.ravel(), atol=1e-4)


def test_theory_knows_the_weighted_maps_variances(tmp_path):
    simulator, bank, analyser = designed(settings.sloping_depth(64, None)[0], tmp_path)
    skies = join([analyser(simulator.realise(GAUSSIAN, index)) for index in range(40)])
    finest, *others = skies.of("matched").variance[:, 0, :3].mean(axis=0) / bank.sigma[:3] ** 2
    np.testing.assert_allclose(others, 1, rtol=0.05)
    assert 1 < finest < 1.15  # it ends sharply at lmax, and so gathers shallower pixels' noise


@pytest.mark.parametrize("lmax", [32, 44])
def test_the_steps_are_linear_in_the_map_and_do_not_diverge(lmax, tmp_path):
    config = runs.changed(settings.disc(16, 0.2)[0], sky={"lmax": lmax})
    variances = []
    for steps in (12, 60):
        config["analysis"]["wiener_steps"] = steps
        simulator, _, analyser = designed(config, tmp_path)
        pair = simulator.realise(PAIR, 0)
        mixed = analyser(Realisation(pair.mixed([1, 3000]))).of("matched")
        at = analyser(pair).of("matched").at(3000)
        np.testing.assert_allclose(at.cubic, mixed.cubic, atol=1e-3 * np.abs(mixed.cubic).max())
        variances.append(mixed.variance[0, 0])
    np.testing.assert_allclose(*variances, rtol=0.25)


@pytest.mark.parametrize(
    ("config", "steps"),
    [
        (settings.scaled(64, sky={"mask": None}), None),
        (settings.scaled(64), None),
        (settings.scaled(64, channel={"scan": "ecliptic"}), None),
        (settings.sloping_depth(64, None)[0], None),
        (settings.disc(128, 0.2)[0], 0),
        (settings.transfer_function(64, None)[0], 6),
        (settings.deep(64, None)[0], 12),
    ],
)
def test_steps_are_taken_only_where_weights_fall_short(config, steps, tmp_path):
    survey = SurveyFiles(Arrays(config, tmp_path).config()).survey(["local"])[0]
    assert survey.wiener_steps == steps
