import healpy as hp
import numpy as np
import pytest

from fnlhpc.errors import InputError
from fnlhpc.sky.standin import ecliptic_hits, generate_mask

WMAP_LIKE = {"f_sky": 0.706, "holes": 700, "hole_radius_deg": 0.6}


@pytest.mark.parametrize("nside", [8, 64, 512])
def test_the_mask_keeps_the_fraction_asked(nside):
    assert generate_mask(nside, **WMAP_LIKE).mean() == pytest.approx(0.706, rel=1e-3)


def test_the_geometry_is_the_same_at_every_resolution():
    kept_share = hp.ud_grade(1.0 * generate_mask(256, **WMAP_LIKE), 64)
    coarse = generate_mask(64, **WMAP_LIKE)
    assert coarse[kept_share == 1].all()
    assert not coarse[kept_share == 0].any()


def test_the_band_is_uneven_and_the_holes_have_their_area():
    mask = generate_mask(256, **WMAP_LIKE)
    longitude, latitude = hp.pix2ang(256, np.arange(mask.size), lonlat=True)
    assert not mask[np.abs(latitude) < 5].any()
    assert (~mask[longitude < 30]).mean() > 1.3 * (~mask[np.abs(longitude - 180) < 30]).mean()
    in_holes = 700 * np.sin(np.radians(0.3)) ** 2
    # Half of the holes fall here, give or take 3.8%.
    assert (~mask[np.abs(latitude) > 30]).mean() == pytest.approx(in_holes, rel=2.5 * 0.038)


def test_the_whole_sky_can_be_kept_only_without_holes():
    assert generate_mask(16, f_sky=1, holes=0, hole_radius_deg=1).all()
    with pytest.raises(InputError, match="alone leave"):
        generate_mask(16, f_sky=1, holes=50, hole_radius_deg=5)


def test_hits_follow_ecliptic_latitude():
    sine = hp.Rotator(coord="GE")(hp.pix2vec(32, np.arange(12 * 32**2)))[2]
    np.testing.assert_allclose(ecliptic_hits(32), (1.03 - sine**2) ** -0.5, rtol=1e-3)
