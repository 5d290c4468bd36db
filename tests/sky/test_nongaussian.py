import healpy as hp
import numpy as np

from fnlhpc.files.cache import cached_theory
from fnlhpc.harmonics.alm import cross_spectrum
from fnlhpc.sky.gaussian import draw_alm
from fnlhpc.sky.nongaussian import build_local_model, nongaussian_alm, quarter_turn
from fnlhpc.sky.streams import stream
from fnlhpc.theory.cosmology import PRESETS
from fnlhpc.theory.simulation import nongaussian_factors
from tests.oracles import isotropic_wavelet as oracle

LMAX = 32


def local_model():
    theory = cached_theory(PRESETS["wmap7"], lmax=LMAX, lmax_spectra=47)
    cl = theory.cl_unlensed[: LMAX + 1]
    return theory, cl, build_local_model(nongaussian_factors(theory, cl))


def test_the_low_rank_route_matches_the_sum_over_every_node():
    theory, cl, model = local_model()
    gaussian, inverse = draw_alm(stream(1, "test"), cl), np.r_[0, 0, 1 / cl[2:]]
    truth = 0
    for weight, alpha, beta in zip(theory.node_weights, theory.alpha, theory.beta, strict=True):
        potential = oracle.synthesis(hp.almxfl(gaussian.astype(complex), beta * inverse), 128)
        truth += hp.almxfl(oracle.analysis(potential**2, LMAX), weight * alpha)
    error = nongaussian_alm(model, gaussian) - truth
    assert cross_spectrum(error, error) @ inverse < 1e-3 * cross_spectrum(truth, truth) @ inverse


def test_a_quarter_turn_takes_the_pole_to_the_equator_and_commutes_with_the_model():
    _, cl, model = local_model()
    along_z = np.zeros(hp.Alm.getsize(2), np.complex64)
    along_z[1] = 1
    assert abs(quarter_turn(along_z)[1]) < 1e-6
    gaussian = draw_alm(stream(1, "test"), cl)
    turned = quarter_turn(nongaussian_alm(model, gaussian))
    found = nongaussian_alm(model, quarter_turn(gaussian))
    np.testing.assert_allclose(found, turned, atol=1e-4 * np.abs(turned).max())
