import numpy as np
import pytest
from astropy.io import fits

from fnlhpc.sky.pixel_window import pixel_window


@pytest.mark.parametrize("nside", [32, 128, 512])
def test_it_matches_the_healpix_tables(nside, shared_data):
    path = shared_data / "pixel_windows" / f"pixel_window_n{nside:04d}.fits"
    tabulated = fits.getdata(path)["TEMPERATURE"][: 3 * nside]
    np.testing.assert_allclose(pixel_window(nside), tabulated, rtol=1e-3)


def test_small_pixels_differ_only_in_scale():
    scaled = np.interp((np.arange(1536) + 0.5) * 4 - 0.5, np.arange(6144), pixel_window(2048))
    np.testing.assert_allclose(scaled, pixel_window(512), rtol=1e-3)
