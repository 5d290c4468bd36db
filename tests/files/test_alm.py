import healpy as hp
import numpy as np
import pytest

from fnlhpc.errors import InputError
from fnlhpc.files.alm import read_alm_uk
from tests.files.fixtures import SKY_UK, write_map


@pytest.mark.parametrize("lmax", [50, 192])
def test_another_codes_alm_are_truncated_and_in_microkelvin(lmax, shared_data):
    path = shared_data / "injected" / "alm_l_0001_v3.fits"
    expected = hp.resize_alm(hp.read_alm(path), 192, 192, lmax, lmax) * 2.725e6
    alm = read_alm_uk(path, lmax=lmax, t_cmb_k=2.725)
    assert alm.dtype == np.complex64
    np.testing.assert_allclose(alm, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("size", "written", "cause"),
    [
        (1e-6, {"lmax": 15}, "end at l = 15, before lmax = 16"),
        (1e-6, {"mmax": 10}, "21 a_lm up to lmax = 16 are missing"),
        (1.0, {}, "too large for ΔT/T"),
    ],
)
def test_refusals(size, written, cause, tmp_path):
    hp.write_alm(tmp_path / "alm.fits", np.full(hp.Alm.getsize(16), size + 0j), **written)
    with pytest.raises(InputError, match=cause):
        read_alm_uk(tmp_path / "alm.fits", lmax=16, t_cmb_k=2.725)


def test_a_map_is_not_taken_for_alm(tmp_path):
    with pytest.raises(InputError, match="not INDEX, REAL and IMAG"):
        read_alm_uk(write_map(tmp_path / "map.fits", SKY_UK), lmax=16, t_cmb_k=2.725)
