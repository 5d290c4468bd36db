import healpy as hp
import numpy as np
import pytest

from fnlhpc.sky.channel import Channel
from fnlhpc.sky.survey import Survey
from fnlhpc.wavelets.coadd import coadd
from fnlhpc.wavelets.treatment import with_combinations
from tests.healpy_skies import cosine_from, gaussian_alm

NSIDE, LMAX = 32, 64
NPIX, L = 12 * NSIDE**2, np.arange(3 * NSIDE)
BEAMS = [hp.gauss_beam(np.radians(fwhm), L[-1]) for fwhm in (2, 6)]
SLOPE = 10 ** cosine_from(NSIDE, 40, 50)


def combined(*variances, beams=BEAMS):
    channels = tuple(
        Channel(str(n), beam[None], np.array(variance, np.float32).reshape(1, -1))
        for n, (beam, variance) in enumerate(zip(beams, variances, strict=True))
    )
    sky_cl = np.full((L.size, 1, 1), 1e-3)
    return with_combinations(Survey(NSIDE, 2, LMAX, np.ones((1, NPIX), bool), channels, sky_cl))


@pytest.mark.parametrize("variances", [(9, 1), (9 * SLOPE, SLOPE), (9 * SLOPE, 1 / SLOPE)])
def test_the_signal_has_one_beam_and_the_noise_is_the_least(variances):
    survey, rng = combined(*variances), np.random.default_rng(1)
    alm = gaussian_alm(rng, (L >= 2) * (L <= 50) / (L + 1.0) ** 2)
    seen = [hp.alm2map(hp.almxfl(alm, beam), NSIDE)[None] for beam in BEAMS]
    expected = hp.alm2map(hp.almxfl(alm, survey.beam[0]), NSIDE)
    assert np.std(coadd(survey, seen)[0] - expected) < 1e-3 * expected.std()

    precision = sum(
        np.outer(b**2, 1 / np.atleast_1d(v)) for b, v in zip(BEAMS, variances, strict=True)
    )
    least = (np.mean(1 / precision, axis=1) * survey.beam[0] ** 2 * 4 * np.pi / NPIX)[2 : LMAX + 1]
    np.testing.assert_allclose(survey.noise_cl[0, 2:], least, rtol=0.06)
    noise = (
        coadd(survey, [np.sqrt(v) * rng.normal(size=(1, NPIX)) for v in variances])
        for _ in range(30)
    )
    found = np.mean([hp.anafast(each[0], lmax=LMAX, iter=0)[2:] for each in noise], axis=0)
    assert np.average(found / least, weights=L[2 : LMAX + 1]) == pytest.approx(1, abs=0.05)


def test_only_channels_that_need_it_are_combined_by_multipole_or_by_region():
    assert not combined(SLOPE, 1 / SLOPE, beams=BEAMS[:1] * 2).combinations
    assert len(combined(9 * SLOPE, SLOPE).combinations[0].gains) == 1
    assert len(combined(SLOPE, 1 / SLOPE).combinations[0].gains) > 3
