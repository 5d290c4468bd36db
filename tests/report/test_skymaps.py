import healpy as hp
import numpy as np
import pytest

from fnlhpc.report.skymaps import project
from fnlhpc.wavelets.healpix import detail_map, plan_pyramid

NSIDE = 16
NPIX = 12 * NSIDE**2


@pytest.mark.parametrize("ordering", ["RING", "NEST"])
def test_the_projection_is_healpy_s_mollweide(ordering):
    sky, width = np.arange(NPIX, dtype=np.float32), 200
    view = project(sky, sky % 7 > 0, width=width, ordering=ordering)
    x, y = np.meshgrid((np.arange(200) + 0.5) / 50 - 2, 1 - (np.arange(100) + 0.5) / 50)
    inside = x**2 / 4 + y**2 < 1
    theta, phi = hp.projector.MollweideProj().xy2ang(x[inside], y[inside])
    pixels = hp.ang2pix(NSIDE, theta, phi, nest=ordering == "NEST")
    assert np.isnan(view[~inside]).all()
    np.testing.assert_array_equal(view[inside], np.where(pixels % 7 > 0, pixels, np.nan))


def test_healpix_details_are_differences_of_means_over_kept_pixels():
    rng = np.random.default_rng(0)
    sky, mask = rng.normal(size=NPIX).astype(np.float32), rng.random(NPIX) < 0.7
    masked = np.where(mask, sky, hp.UNSEEN)
    means = [hp.ud_grade(hp.ud_grade(masked, NSIDE >> j), NSIDE) for j in range(4)]
    plan = plan_pyramid(mask, NSIDE, levels=3)
    for level in (1, 2, 3):
        expected = np.where(mask, means[level - 1] - means[level], 0)
        np.testing.assert_allclose(detail_map(plan, sky, level), expected, atol=1e-5)
