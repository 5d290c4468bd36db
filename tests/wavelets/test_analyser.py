from dataclasses import replace
from functools import cache
from itertools import pairwise

import healpy as hp
import numpy as np
import pytest

from fnlhpc.harmonics.alm import band_edges, band_means
from fnlhpc.harmonics.plan import healpix_plan
from fnlhpc.harmonics.transforms import synthesis
from fnlhpc.sky.channel import Channel
from fnlhpc.sky.gaussian import draw_alm
from fnlhpc.sky.realisation import Realisation
from fnlhpc.sky.simulator import Simulator
from fnlhpc.sky.standin import ecliptic_hits, generate_mask
from fnlhpc.sky.survey import Survey
from fnlhpc.theory.shapes import point_sources
from fnlhpc.wavelets.analyser import Analyser
from fnlhpc.wavelets.banks import SMHW_SCALES_ARCMIN
from fnlhpc.wavelets.banks.hw import HealpixBank
from fnlhpc.wavelets.banks.isotropic import IsotropicBank
from fnlhpc.wavelets.banks.smhw import MexicanHatBank
from fnlhpc.wavelets.sphere import MaskedSphere
from tests.oracles import isotropic_wavelet as oracle

NSIDE, LMAX = 64, 128
L = np.arange(LMAX + 1)
CL = np.where(L >= 2, 6000 / (L * (L + 1.0) + 1e-9), 0)
MASK = generate_mask(NSIDE, f_sky=0.7, holes=40, hole_radius_deg=2.5)
VARIANCE = (30 / ecliptic_hits(NSIDE)).astype(np.float32)
PATTERN = VARIANCE / VARIANCE[MASK].mean(dtype=float) - 1
CHANNEL = Channel("a", np.ones((1, 3 * NSIDE)), VARIANCE[None])
SURVEY = Survey(NSIDE, 2, LMAX, MASK[None], (CHANNEL,), CL[:, None, None])
BANKS = {
    "smhw": MexicanHatBank.unnormalised(SURVEY, is_cut=False, scales_arcmin=SMHW_SCALES_ARCMIN),
    "hw": HealpixBank.unnormalised(SURVEY, is_cut=False, levels=4),
}


class GivenWindows(IsotropicBank):
    @classmethod
    def windows(cls, survey, shapes, *, given):
        return given[:, None]


def analyse(analyser, sky):
    """Return a plain map's (n,) statistics by name."""
    found = analyser(Realisation(sky[None]))
    return {name: values[0, 0] for name, values in found.arrays.items()}


def noisy_sky(seed):
    rng = np.random.default_rng(seed)
    signal = oracle.synthesis(draw_alm(rng, CL), NSIDE)
    return (signal + np.sqrt(VARIANCE) * rng.normal(size=signal.size)).astype(np.float32)


@cache
def oracle_moments():
    windows = np.array([L >= 0, *(oracle.smhw_window(s, LMAX) for s in SMHW_SCALES_ARCMIN)])
    sphere = MaskedSphere(SURVEY)
    filled = [sphere.fill(noisy_sky(seed)[None])[0] for seed in range(12)]
    found = [oracle.moments(sky, windows * (L >= 2), MASK, PATTERN) for sky in filled]
    return dict(zip(["cubic", "variance", "noise_sums"], zip(*found, strict=True), strict=True))


def test_compiled_statistics_match_the_oracle(instruction_set):
    analyser = Analyser(SURVEY, BANKS)
    records = [analyse(analyser, noisy_sky(seed)) for seed in range(12)]
    assert records[0]["smhw/cubic"].shape == (680,)
    for name, truth in oracle_moments().items():
        found = np.array([record[f"smhw/{name}"] for record in records])
        assert (np.abs(found - truth) / np.std(truth, axis=0)).max() < 0.01


@pytest.mark.parametrize("maps", [1, 2, 5, 7, 21])
def test_any_number_of_filters_matches_the_oracle(instruction_set, maps):
    windows = np.random.default_rng(maps).normal(size=(maps, LMAX + 1))
    bank = GivenWindows.unnormalised(SURVEY, is_cut=False, given=windows)
    analyser = Analyser(SURVEY, {"bank": bank})
    sky = noisy_sky(0)
    cubic, variance, _ = oracle.moments(analyser.sphere.fill(sky[None])[0], windows, MASK, PATTERN)
    found = analyse(analyser, sky)["bank/cubic"]
    np.testing.assert_allclose(found, cubic, atol=1e-5 * variance.max() ** 1.5)


@pytest.mark.parametrize("fnl", [-3000.0, -60.0, 0.0, 7.0, 500.0])
def test_a_pairs_polynomial_matches_direct_evaluation(instruction_set, fnl):
    analyser, gaussian = Analyser(SURVEY, BANKS), noisy_sky(0)
    nongaussian = gaussian**2 / np.float32(1e6)
    pair = analyser(Realisation(gaussian[None], {"local": nongaussian[None]}))
    direct = analyse(analyser, gaussian + np.float32(fnl) * nongaussian)
    others = [analyse(analyser, noisy_sky(seed)) for seed in range(1, 7)]
    for name, values in pair.at(fnl).arrays.items():
        scatter = np.std([other[name] for other in others], axis=0)
        assert (np.abs(values[0, 0] - direct[name]) <= 2e-3 * scatter).all()


def test_the_monopole_the_dipole_and_masked_pixels_do_not_matter():
    analyser, sky = Analyser(SURVEY, BANKS), noisy_sky(0)
    x, _, z = hp.pix2vec(NSIDE, np.arange(sky.size))
    spoiled = np.where(MASK, sky + 500 + 3000 * x - 1000 * z, np.nan).astype(np.float32)
    clean, found = (analyse(analyser, each)["smhw/cubic"] for each in (sky, spoiled))
    assert (np.abs(found - clean) / np.std(oracle_moments()["cubic"], axis=0)).max() < 1e-3


def test_threads_change_no_bit():
    pair = Realisation(noisy_sky(0)[None], {"local": noisy_sky(1)[None] / 1000})
    analyser = Analyser(SURVEY, BANKS)
    np.testing.assert_equal(*(analyser(pair, nthreads=n).arrays for n in (1, 3)))


def test_band_power_matches_anafast():
    sky = noisy_sky(0)
    analyser = Analyser(replace(SURVEY, masks=np.ones((1, sky.size), bool)), {})
    edges = band_edges(2, LMAX)
    spectrum = hp.anafast(hp.remove_dipole(sky), lmax=LMAX, iter=0)
    weighted = (2 * L + 1) * L * (L + 1) * spectrum / (2 * np.pi)
    truth = [weighted[a:b].sum() / (2 * L[a:b] + 1).sum() for a, b in pairwise(edges)]
    np.testing.assert_allclose(analyse(analyser, sky)["checks/band_power"], truth, rtol=1e-4)
    np.testing.assert_allclose(band_means(spectrum, edges), truth)


def test_the_linear_term_is_the_mean_over_noise_at_a_fixed_large_scale_sky():
    windows = np.array([(L >= 2) & (L < 8), (L >= 40) & (L < 90), L >= 70], float)
    bank = GivenWindows.design(
        Simulator(SURVEY, {}, seed=0), {"sources": point_sources(LMAX)}, given=windows
    )
    analyser = Analyser(SURVEY, {"bank": bank})
    alm = draw_alm(np.random.default_rng(0), CL)
    sky, rng = synthesis(healpix_plan(NSIDE, LMAX), alm, windows[:1])[0], np.random.default_rng(1)
    # Negating the sky removes what the noise gives alone, and keeps what it gives with the sky.
    cubic, linear = np.zeros((2, 30, len(bank.triples)))
    for index in range(30):
        noise = np.sqrt(VARIANCE) * rng.standard_normal(sky.size, np.float32)
        for sign in (1, -1):
            record = analyse(analyser, noise + sign * sky)
            cubic[index] += sign * record["bank/cubic"] / 2
            linear[index] += sign * bank.linear_term @ record["bank/noise_sums"] / 2
    squeezed = (bank.triples[:, 0] == 0) & (bank.triples[:, 1] > 0)
    residual, term = (cubic - linear)[:, squeezed], linear[:, squeezed].mean(axis=0)
    error = residual.std(axis=0, ddof=1) / np.sqrt(30)
    assert (np.abs(term) > 10 * error).all()
    # Pixels beside the mask keep a little less noise than the closed form supposes.
    assert (np.abs(residual.mean(axis=0)) < 2.5 * error + 0.05 * np.abs(term)).all()
