import numpy as np
import pytest

from fnlhpc.wavelets.banks import SMHW_SCALES_ARCMIN
from fnlhpc.wavelets.banks.smhw import smhw_window, smhw_windows
from tests.oracles import isotropic_wavelet as oracle


@pytest.mark.parametrize(
    ("l", "scale_arcmin", "value"),
    [(458, 10.6, 5.686656e-3), (82, 58.7, 3.148944e-2), (6, 767.3, 0.4096225)],
)
def test_reference_values(l, scale_arcmin, value):
    window = smhw_window(scale_arcmin, 1024)
    assert window[l] == pytest.approx(value, rel=1e-6)
    assert window[0] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("scale_arcmin", [2.9, 138.3, 767.3, 5400])
def test_the_band_limit_drops_only_a_faint_tail(scale_arcmin):
    truth = oracle.smhw_window(scale_arcmin, 300)
    atol = 2e-5 * truth.max() + 1e-9
    np.testing.assert_allclose(smhw_window(scale_arcmin, 300), truth, atol=atol)


def test_the_bank_starts_with_the_unfiltered_map():
    windows = smhw_windows(SMHW_SCALES_ARCMIN, lmin=5, lmax=64)
    assert windows.shape == (15, 65)
    assert not windows[:, :5].any()
    assert (windows[0, 5:] == 1).all()
