import healpy as hp
import numpy as np
import pytest

from fnlhpc.report.skymaps import healpix_details, project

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
    images = healpix_details(sky, mask, levels=3)
    assert len(images) == 3
    for j, image in enumerate(images):
        expected = project(means[j] - means[j + 1], mask, width=image.values.shape[1])
        expected /= np.sqrt(np.nanmean(expected**2))
        np.testing.assert_allclose(image.values, expected, atol=1e-4)
