import healpy as hp
import numpy as np
import pytest

from fnlhpc.files.cache import cached_theory
from fnlhpc.harmonics.alm import cross_spectrum, resize
from fnlhpc.sky.channel import Channel
from fnlhpc.sky.gaussian import draw_alm
from fnlhpc.sky.realisation import PAIR, ROTATED_PAIR
from fnlhpc.sky.simulator import Simulator
from fnlhpc.sky.streams import stream
from fnlhpc.sky.survey import Survey
from fnlhpc.theory.cosmology import PRESETS
from fnlhpc.theory.simulation import local_factors
from fnlhpc.wavelets.coadd import coadd
from tests.oracles import isotropic_wavelet as oracle

NSIDE, LMAX, NPIX = 32, 95, 12 * 32**2
L = np.arange(LMAX + 1)
CL = 1000 / (L + 1.0) ** 2
Z = hp.pix2vec(NSIDE, np.arange(NPIX))[2]


def channel(fwhm_deg, variance=0.0, spectrum=None):
    beam = hp.gauss_beam(np.radians(fwhm_deg), LMAX)
    variance = np.atleast_2d(variance).astype(np.float32)
    return Channel(
        f"{fwhm_deg}°", beam[None], variance, None if spectrum is None else spectrum[None]
    )


def survey_of(*channels, lmax=40, cl=CL):
    return Survey(NSIDE, 2, lmax, np.ones((1, NPIX), bool), channels, cl[:, None, None])


def simulator_of(*channels):
    return Simulator(survey_of(*channels), {}, seed=1)


@pytest.fixture(scope="module")
def local_model():
    """The local shape up to l = 32, its C_l, and their simulator."""
    theory = cached_theory(PRESETS["wmap7"], lmax=32, lmax_spectra=47)
    shape, cl = theory.shapes["local"], theory.cl_unlensed[:33, 0, 0]
    factors = {"local": local_factors(shape, theory.cl_unlensed)}
    return shape, cl, Simulator(survey_of(channel(2), lmax=32, cl=cl), factors, seed=1)


def assert_unit_variance(whitened):
    assert abs(np.mean(np.abs(whitened) ** 2) - 1) < 2.5 * np.sqrt(2 / np.size(whitened))


def test_drawn_alm_have_the_spectrum_and_a_real_m_zero():
    draws = np.array([draw_alm(stream(1, "test", i), CL) for i in range(100)])
    assert not draws[:, : LMAX + 1].imag.any()
    whitened = draws / np.sqrt(CL[hp.Alm.getlm(LMAX)[0]])
    assert_unit_variance(whitened[:, : LMAX + 1].real)
    assert_unit_variance(np.sqrt(2) * whitened[:, LMAX + 1 :].copy().view(float))


def test_a_stream_gives_the_same_sky_at_any_lmax():
    long, short = (draw_alm(stream(1, "test"), CL[: lmax + 1]) for lmax in (LMAX, 40))
    np.testing.assert_array_equal(resize(long, 40), short)


def test_streams_differ_by_seed_kind_and_index():
    keys = [(1, "a", 0), (2, "a", 0), (1, "b", 0), (1, "a", 1)]
    assert len({stream(*key).random() for key in keys}) == 4


@pytest.mark.parametrize("variances", [(1.0, 3.0), (2 + Z, 2 - Z)], ids=["even", "uneven"])
def test_channels_are_co_added_by_inverse_variance(variances):
    channels = [channel(fwhm, v) for fwhm, v in zip((2, 5), variances, strict=True)]
    simulator, alm = simulator_of(*channels), draw_alm(stream(1, "test"), CL)
    maps = [oracle.synthesis(hp.almxfl(alm, each.beam[0]), NSIDE) for each in channels]
    precision = 1 / variances[0] + 1 / variances[1]
    truth = (maps[0] / variances[0] + maps[1] / variances[1]) / precision
    np.testing.assert_allclose(simulator.observe(alm[None])[0], truth, atol=2e-3)
    np.testing.assert_allclose(
        coadd(simulator.survey, [sky[None] for sky in maps])[0], truth, atol=2e-3
    )
    noise = [simulator.observe(None, ("test", i)) for i in range(10)]
    assert_unit_variance(np.array(noise) * np.sqrt(precision))


def test_coloured_noise_has_its_spectrum():
    spectrum = np.where(L < 50, 3 / (L + 5.0), 0)
    simulator = simulator_of(channel(2, spectrum=spectrum))
    alms = [oracle.analysis(noise, 49) for (noise,) in simulator.noise_maps(20)]
    ratio = np.mean([cross_spectrum(alm, alm) for alm in alms], axis=0) / spectrum[:50]
    assert abs(np.average(ratio, weights=2 * L[:50] + 1) - 1) < 2.5 * np.sqrt(2 / (20 * 50**2))
    np.testing.assert_allclose(simulator.survey.declared_noise_cl[0], spectrum)


def test_the_sky_is_simulated_until_the_beam_or_the_grid_ends_it():
    reach = [survey_of(channel(f)).last_simulated_l(CL[:, None, None]) for f in (0, 6, 30)]
    assert reach[0] == LMAX
    assert 60 < reach[1] < 80
    assert reach[2] == 40


def test_sources_have_a_unit_bispectrum():
    """One source seen through a Gaussian beam has ⟨T³⟩ = b / (12 π² σ⁴), in the flat limit."""
    sky = simulator_of(channel(8)).point_sources(0, count=1)
    sigma = np.radians(8) / np.sqrt(8 * np.log(2))
    assert np.mean(sky**3) == pytest.approx(1 / (12 * np.pi**2 * sigma**4), rel=0.01)


def test_the_low_rank_route_matches_the_sum_over_every_node(local_model):
    shape, cl, simulator = local_model
    gaussian, inverse = draw_alm(stream(1, "test"), cl), np.r_[0, 0, 1 / cl[2:]]
    truth = 0
    for weight, (alpha, beta, _) in zip(shape.weights / 6, shape.factors[:, :, 0], strict=True):
        potential = oracle.synthesis(hp.almxfl(gaussian.astype(complex), beta * inverse), 128)
        truth += hp.almxfl(oracle.analysis(potential**2, 32), weight * alpha)
    error = simulator.part("local", gaussian[None])[0] - truth
    assert cross_spectrum(error, error) @ inverse < 1e-3 * cross_spectrum(truth, truth) @ inverse


def test_a_rotated_pair_is_both_terms_of_its_pair_turned_from_pole_to_equator(local_model):
    pair, rotated = (local_model[2].alm(kind, 3) for kind in (PAIR, ROTATED_PAIR))
    assert len(rotated.terms) == 2
    for (term,), (found,) in zip(pair.terms, rotated.terms, strict=True):
        turned = term.astype(complex)
        hp.rotate_alm(turned, 0, np.pi / 2, 0)
        np.testing.assert_allclose(found, turned, atol=1e-4 * np.abs(turned).max())
