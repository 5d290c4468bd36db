"""Masks in the wrong ordering, filled regions, and stacks that are not I, Q and U."""

import healpy as hp
import numpy as np
import pytest

from fnlhpc.diagnostics.ordering import is_pattern_misordered
from fnlhpc.errors import InputError
from fnlhpc.files.sky import read_sky
from fnlhpc.sky.channel import Channel
from fnlhpc.sky.standin import ecliptic_hits, generate_mask
from fnlhpc.sky.survey import Survey
from tests.files.fixtures import load, table, write_map

NSIDE = 32
X, Y, Z = hp.pix2vec(NSIDE, np.arange(12 * NSIDE**2))
KEPT = np.abs(Z) > 0.2
PERFECT = Channel("perfect", np.ones((1, 3 * NSIDE)), np.zeros((1, 1)))
SURVEY = Survey(NSIDE, 2, 2 * NSIDE, KEPT[None], (PERFECT,))


def near(longitude, latitude, radius_deg):
    centre = hp.ang2vec(longitude, latitude, lonlat=True)
    return centre @ [X, Y, Z] > np.cos(np.radians(radius_deg))


def holes(count, radius_deg):
    places = np.random.default_rng(count).uniform([0, -70], [360, 70], (count, 2))
    return ~np.any([near(*place, radius_deg) for place in places], axis=0)


def nested(values):
    return values[hp.nest2ring(hp.npix2nside(values.size), np.arange(values.size))]


def sky_uk(seed):
    l = np.arange(65)
    alm = np.random.default_rng(seed).standard_normal((hp.Alm.getsize(64), 2)) @ [1, 1j]
    return hp.alm2map(hp.almxfl(alm, np.sqrt(3000 / (l * (l + 1) + 1e-9)) * (l > 1)), NSIDE)


def noise_uk(seed, level):
    return level * np.random.default_rng(seed).standard_normal(Z.size)


PATTERNS = {
    "galaxy": generate_mask(NSIDE, f_sky=0.75, holes=700, hole_radius_deg=0.6),
    "latitude cut": KEPT,
    "thin band": np.abs(Z - 0.3) < 0.03,
    "tilted cut": np.abs(X) > 0.3,
    "disc": near(40, 30, 20),
    "holes": holes(100, 4),
    "hits": ecliptic_hits(NSIDE) * np.random.default_rng(0).gamma(50, size=Z.size),
    "zonal hits": 1 + Z**2,
}


@pytest.mark.parametrize("name", PATTERNS)
def test_a_pattern_is_refused_in_the_wrong_ordering_only(name):
    files = {"RING": PATTERNS[name], "NESTED": nested(PATTERNS[name])}
    for truth, values in files.items():
        assert [label for label in files if not is_pattern_misordered(values, label)] == [truth]


def test_masks_that_look_alike_in_both_orderings_pass():
    rng = np.random.default_rng(1)
    masks = [
        np.ones(Z.size, bool),
        rng.random(Z.size) > 0.1,
        near(0, 90, 12),
        near(10, 0, 3),
        Z == 0,
        PATTERNS["thin band"] & holes(20, 2),
        PATTERNS["thin band"] & (X > 0),
        *(hp.ud_grade(rng.random(size), NSIDE) > 0.5 for size in [12] * 6 + [48, 192]),
    ]
    assert not any(is_pattern_misordered(mask, "RING") for mask in masks)
    assert not any(is_pattern_misordered(nested(mask), "NESTED") for mask in masks)


@pytest.mark.parametrize(
    "name", ["planck_common_mask_n128", "wmap_temperature_analysis_mask_r9_7yr_v4_udgraded32"]
)
def test_real_masks(name, shared_data):
    mask = hp.read_map(shared_data / "real" / f"{name}.fits") > 0.9
    assert not is_pattern_misordered(mask, "RING")
    assert not is_pattern_misordered(nested(mask), "NESTED")
    assert is_pattern_misordered(mask, "NESTED")
    assert is_pattern_misordered(nested(mask), "RING")


def test_the_refusal_names_the_file_and_the_key(tmp_path):
    table({"T": nested(PATTERNS["galaxy"])}, ORDERING="RING").writeto(tmp_path / "mask.fits")
    with pytest.raises(InputError, match=r"mask\.fits: it is labelled RING.*sky\.mask_ordering"):
        load(sky={"mask": tmp_path / "mask.fits"})
    hits = write_map(tmp_path / "hits.fits", PATTERNS["hits"], ordering=None)
    with pytest.raises(InputError, match=r"hits\.fits: it is labelled NESTED.*\[1\]\.ordering"):
        load({"noise_uk_arcmin": 1, "hits": hits, "ordering": "NESTED"})


@pytest.mark.parametrize(("value", "named"), [(0, "zeros"), (-12.5, "the constant -12.5")])
@pytest.mark.parametrize("ordering", ["RING", "NESTED"])
def test_a_filled_region_is_refused_by_value_share_and_place(value, named, ordering, tmp_path):
    path = write_map(
        tmp_path / "sky.fits", np.where(near(60, 50, 20), value, sky_uk(0)), ordering=ordering
    )
    # A disc of 20° is 3.0% of the sky, and its centre is known to a pixel.
    place = "longitude (59|60|61)°, latitude (49|50|51)°"
    with pytest.raises(InputError, match=f"3% of the sky.* filled with {named}, around {place}"):
        load({"map": path})
    assert load(contaminants={"template": path}).template_uk.any()


@pytest.mark.parametrize(
    "filled",
    [sky_uk(0) * near(0, -90, 130), sky_uk(0) * holes(40, 1), sky_uk(0).round() * holes(2, 25)],
    ids=["cap", "small holes", "integers"],
)
def test_other_filled_regions(filled):
    with pytest.raises(InputError, match="filled with zeros"):
        read_sky(filled, SURVEY, unit="uK")


@pytest.mark.parametrize("step_uk", [0.01, 1, 10, 50, 200])
@pytest.mark.parametrize("rounding", [np.round, np.trunc])
def test_rounding_and_zeros_under_the_mask_are_no_filled_region(step_uk, rounding):
    sky = step_uk * rounding(sky_uk(1) / step_uk) * KEPT
    np.testing.assert_allclose(read_sky(sky, SURVEY, unit="uK").values_uk[0], sky, rtol=1e-6)


@pytest.mark.parametrize("level_uk", [0, 40, 100])
def test_three_temperature_maps_are_not_taken_for_i_q_and_u(level_uk):
    stack = np.array([sky_uk(n) + noise_uk(n, level_uk) for n in range(3)])
    with pytest.raises(InputError, match=r"read as I, Q and U.*give one map"):
        read_sky(stack, SURVEY, unit="uK")


@pytest.mark.parametrize("level_uk", [0, 40, 4000])
def test_i_q_and_u_give_i_however_noisy(level_uk):
    uneven = level_uk * (1 + Z**2)
    polarised = [0.05 * sky_uk(n) + noise_uk(n, np.sqrt(2) * uneven) for n in (1, 2)]
    stack = np.array([sky_uk(0) + noise_uk(0, uneven), *polarised])
    values = read_sky(stack, SURVEY, unit="uK").values_uk[0]
    np.testing.assert_allclose(values, stack[0] * KEPT, rtol=1e-6)


@pytest.mark.parametrize(
    "name", ["planck_commander_iqu_n64", "wmap_band_iqumap_r9_7yr_W_v4_udgraded32"]
)
def test_real_i_q_and_u_pass(name, shared_data):
    stack = hp.read_map(shared_data / "real" / f"{name}.fits", field=(0, 1, 2))
    values = read_sky(stack, SURVEY, unit="uK").values_uk[0]
    np.testing.assert_allclose(values, hp.ud_grade(stack[0], NSIDE) * KEPT, atol=1e-4)
