import healpy as hp
import numpy as np
import pytest

from fnlhpc.harmonics.alm import cross_spectrum, resize
from fnlhpc.harmonics.plan import healpix_plan
from fnlhpc.sky.gaussian import draw_alm
from fnlhpc.sky.instrument import Channel, Instrument, coadd, mean_noise_spectrum
from fnlhpc.sky.observation import build_observer, observe, simulation_lmax
from fnlhpc.sky.sources import observe_sources
from fnlhpc.sky.streams import stream
from tests.oracles import isotropic_wavelet as oracle

NSIDE, LMAX, NPIX = 32, 95, 12 * 32**2
L = np.arange(LMAX + 1)
CL = 1000 / (L + 1.0) ** 2
Z = hp.pix2vec(NSIDE, np.arange(NPIX))[2]


def channel(fwhm_deg, variance=0.0, spectrum=None):
    beam = hp.gauss_beam(np.radians(fwhm_deg), LMAX)
    return Channel(beam, np.atleast_1d(variance).astype(np.float32), spectrum)


def observer_of(*channels):
    instrument = Instrument(NSIDE, np.ones(NPIX, bool), channels)
    return build_observer(instrument, healpix_plan(NSIDE, LMAX))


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
    observer, alm = observer_of(*channels), draw_alm(stream(1, "test"), CL)
    maps = [oracle.synthesis(hp.almxfl(alm, each.beam), NSIDE) for each in channels]
    precision = 1 / variances[0] + 1 / variances[1]
    truth = (maps[0] / variances[0] + maps[1] / variances[1]) / precision
    np.testing.assert_allclose(observe(observer, alm, None), truth, atol=2e-3)
    np.testing.assert_allclose(coadd(observer.instrument, maps), truth, atol=2e-3)
    noise = [observe(observer, None, [stream(1, "a", i), stream(1, "b", i)]) for i in range(10)]
    assert_unit_variance(np.array(noise) * np.sqrt(precision))


def test_coloured_noise_has_its_spectrum():
    spectrum = np.where(L < 50, 3 / (L + 5.0), 0)
    observer = observer_of(channel(2, spectrum=spectrum))
    alms = [oracle.analysis(observe(observer, None, [stream(1, "n", i)]), 49) for i in range(20)]
    ratio = np.mean([cross_spectrum(alm, alm) for alm in alms], axis=0) / spectrum[:50]
    assert abs(np.average(ratio, weights=2 * L[:50] + 1) - 1) < 2.5 * np.sqrt(2 / (20 * 50**2))
    np.testing.assert_allclose(mean_noise_spectrum(observer.instrument), spectrum)


def test_the_sky_is_simulated_until_the_beam_or_the_grid_ends_it():
    reach = [simulation_lmax(observer_of(channel(f)).instrument, CL, 40) for f in (0, 6, 30)]
    assert reach[0] == LMAX
    assert 60 < reach[1] < 80
    assert reach[2] == 40


def test_sources_have_the_bispectrum_asked_for():
    """One source seen through a Gaussian beam has ⟨T³⟩ = b / (12 π² σ⁴), in the flat limit."""
    sky = observe_sources(observer_of(channel(8)), stream(1, "s"), count=1, bispectrum_uk3=2.0)
    sigma = np.radians(8) / np.sqrt(8 * np.log(2))
    assert np.mean(sky**3) == pytest.approx(2.0 / (12 * np.pi**2 * sigma**4), rel=0.01)
