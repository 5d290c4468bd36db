import healpy as hp
import numpy as np
import pytest
from astropy.io import fits

from fnlhpc.errors import InputError
from fnlhpc.sky.pixel_window import pixel_window
from tests.files.fixtures import MASK, NPIX, NSIDE, SKY_UK, load, table, write_map

HITS = np.random.default_rng(5).integers(100, 600, NPIX).astype(float)
MASKED = {"mask": "mask.fits"}


@pytest.fixture(autouse=True)
def folder_with_mask(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_map("mask.fits", MASK)


def channel(keys, **tables):
    return load(keys, **tables).survey.channels[0]


def test_a_gaussian_beam_with_and_without_the_pixel_window():
    gaussian = hp.gauss_beam(np.radians(3), 47)
    keys = {"beam_fwhm_arcmin": 180}
    np.testing.assert_allclose(channel(keys | {"pixel_window": False}).beam[0], gaussian)
    np.testing.assert_allclose(channel(keys).beam[0], gaussian * pixel_window(NSIDE))
    assert channel(keys).noise_variance_uk2[0].tolist() == [0]


@pytest.mark.parametrize("shape", [{}, {"scan": "ecliptic"}, {"hits": "hits.fits"}])
def test_the_noise_level_is_the_mean_over_kept_pixels(shape):
    write_map("hits.fits", {"HITS": HITS * MASK}, ordering="NESTED")
    survey = load({"noise_uk_arcmin": 300, **shape}, sky=MASKED).survey
    np.testing.assert_allclose(survey.declared_noise_cl[0], np.radians(5) ** 2, rtol=1e-5)
    variance = survey.channels[0].noise_variance_uk2[0]
    assert variance.dtype == np.float32
    assert np.all(np.isfinite(variance) & (variance > 0))
    if "hits" in shape:
        np.testing.assert_allclose((variance * HITS)[MASK], variance[0] * HITS[0], rtol=1e-5)


def test_coarse_hits_can_shape_the_noise():
    write_map("hits.fits", np.arange(1.0, 49))
    variance = channel({"noise_uk_arcmin": 1, "hits": "hits.fits"}).noise_variance_uk2[0]
    np.testing.assert_allclose(variance[0] / variance, hp.ud_grade(np.arange(1.0, 49), 16), 1e-5)


@pytest.mark.parametrize(
    "keys",
    [
        {"map": "wmap.fits", "sigma0": 3},
        {"map": "kelvin.fits", "sigma0": 0.003, "hits": "wmap.fits"},
        {"unit": "uK", "sigma0": 3000, "hits": "wmap.fits"},
        {"map": "wmap.fits", "variance": "plain.fits"},
        {"map": "wmap.fits", "variance": "planck.fits"},
        {"variance": "planck.fits"},
        {"map": "kelvin.fits", "variance": "inverse_mk.fits"},
        {"map": "kelvin.fits", "variance": "inverse_uk.fits"},
    ],
)
def test_ways_to_give_the_same_variance(keys):
    write_map("wmap.fits", {"TEMPERATURE": SKY_UK, "N_OBS": HITS}, unit="mK", ordering="NESTED")
    write_map("kelvin.fits", SKY_UK, unit="K")
    write_map("inverse_mk.fits", HITS / 9, unit="(mK_CMB)^(-2)")
    write_map("inverse_uk.fits", {"IVAR": HITS / 9e6}, unit="1/uK^2")
    write_map("plain.fits", 9 / HITS, unit=None)
    write_map("planck.fits", {"I_STOKES": SKY_UK, "II_COV": 9e-6 / HITS}, unit="(K_CMB)^2")
    np.testing.assert_allclose(channel(keys).noise_variance_uk2[0], 9e6 / HITS, rtol=1e-5)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"noise_uk_arcmin": 1, "hits": "mask.fits"}, "outside the mask have zero"),
        ({"map": "sky.fits", "sigma0": 3}, r"no column N_OBS .* channel\[1\].hits"),
        ({"sigma0": 3, "hits": "coarse.fits"}, r"set channel\[1\].unit"),
        ({"unit": "K", "sigma0": 3, "hits": "coarse.fits"}, "noise in a pixel is ambiguous"),
        ({"map": "sky.fits", "variance": "fine.fits"}, "noise in a pixel is ambiguous"),
        ({"map": "sky.fits", "variance": "coarse.fits"}, "not a squared"),
        ({"map": "sky.fits", "variance": "weights.fits"}, "column IVAR, in no stated unit"),
        ({"noise_uk_arcmin": 1, "hits": "fine.fits"}, "and not hits"),
        ({"noise_uk_arcmin": 1, "hits": "rms.fits"}, "RMS holds variances or their roots"),
        ({"map": "sky.fits", "variance": "wht.fits"}, "column WHT, in no stated unit"),
        ({"beam_fwhm_arcmin": 1500}, "only rounding is left"),
    ],
)
def test_refusals(keys, cause):
    write_map("sky.fits", SKY_UK)
    write_map("coarse.fits", np.ones(48))
    write_map("rms.fits", {"RMS": HITS**-0.5})
    write_map("wht.fits", {"WHT": HITS}, unit=None)
    write_map("weights.fits", {"IVAR": HITS}, unit=None)
    write_map("fine.fits", np.ones(4 * NPIX), unit="uK^2")
    with pytest.raises(InputError, match=cause):
        load(keys)


@pytest.mark.parametrize("has_window", [True, False])
def test_a_finer_map_ends_with_the_beam_that_the_simulations_use(has_window, shared_data):
    """Recover the beam from a known sky, at Nside 128 and brought down to 32."""
    alm = np.random.default_rng(6).standard_normal((hp.Alm.getsize(64), 2)) @ [1, 1j]
    alm[:65] = alm[:65].real
    window = fits.getdata(shared_data / "pixel_windows" / "pixel_window_n0128.fits")["TEMPERATURE"]
    fine = hp.alm2map(hp.almxfl(alm, window.astype(float)) if has_window else alm, 128)
    keys = {"map": write_map("sky.fits", fine), "pixel_window": has_window}
    inputs = load(keys, sky={"nside": 32})
    measured = hp.alm2cl(hp.map2alm(inputs.sky.values_uk[0], lmax=64), alm) / hp.alm2cl(alm)
    ratio = (measured / inputs.survey.channels[0].beam[0, :65])[45:]
    # The other choice of window would be 0.8% off.
    assert ratio.mean() == pytest.approx(1, abs=0.003)


def test_a_finer_map_ends_with_the_white_noise_that_the_simulations_use():
    rng = np.random.default_rng(7)
    hits = rng.uniform(1, 30, 16 * NPIX)
    noise = 3 * rng.standard_normal(hits.size) / np.sqrt(hits)
    inputs = load({"map": write_map("sky.fits", {"T": noise, "N_OBS": hits}), "sigma0": 3})
    variance = inputs.survey.channels[0].noise_variance_uk2[0]
    np.testing.assert_allclose(variance, hp.ud_grade(9 / hits, NSIDE) / 16, rtol=1e-5)
    chi2 = np.mean(inputs.sky.values_uk[0] ** 2 / variance)
    assert chi2 == pytest.approx(1, abs=2.5 * np.sqrt(2 / NPIX))


def test_a_finer_maps_noise_spectrum_is_smoothed_but_for_its_white_level():
    coloured = 5.0 * (np.arange(192) < 30)
    np.savetxt("noise.txt", 2 + coloured)
    keys = {"map": write_map("sky.fits", np.ones(16 * NPIX)), "noise_spectrum": "noise.txt"}
    survey = load(keys).survey
    smoothing = (pixel_window(16) / pixel_window(64)[:48]) ** 2
    np.testing.assert_allclose(survey.declared_noise_cl[0], 2 + coloured[:48] * smoothing, 1e-6)
    assert survey.channels[0].noise_variance_uk2[0] == pytest.approx(2 / hp.nside2pixarea(NSIDE))


def test_keys_choose_the_table_column_form_and_unit():
    l = np.arange(10, 48)
    columns = {"ELL": l, "A": 0.5 + 0 * l, "B": np.exp(-l / 100)}
    bands = [table({"ELL": l, "B": 0.9 + 0 * l}), table(columns, EXTNAME="W")]
    fits.HDUList([fits.PrimaryHDU(), *bands]).writeto("bands.fits")
    beam = {"beam": "bands.fits", "beam_table": "W", "beam_column": "B", "beam_form": "b_l^2"}
    noise = {"": "bands.fits", "_table": 2, "_column": 2, "_unit": "mK^2"}
    keys = beam | {f"noise_spectrum{key}": value for key, value in noise.items()}
    loaded = channel(keys | {"pixel_window": False}, sky={"lmin": 10})
    np.testing.assert_allclose(loaded.beam[0, 10:], np.exp(-l / 200))
    np.testing.assert_allclose(loaded.noise_spectrum_uk2[0, 2:], 0.5e6)
