import healpy as hp
import numpy as np
import pytest

from fnlhpc.errors import InputError
from fnlhpc.files.alm import read_alm_uk
from tests.files.fixtures import SKY_UK, table, write_map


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


def write_as_fortran_does(path, alm, unit):
    l, m = hp.Alm.getlm(16)
    columns = {"index=l^2+l+m+1": l * l + l + m + 1, "real": alm.real, "imag": alm.imag}
    table(columns, unit=unit).writeto(path)
    return path


@pytest.mark.parametrize(("unit", "size_uk"), [(None, 2.725e6), ("K", 1e6), ("muK", 1)])
def test_a_stated_unit_is_used(unit, size_uk, tmp_path):
    alm_uk = SKY_UK[: hp.Alm.getsize(16)] * (0.1 + 0.2j)
    path = write_as_fortran_does(tmp_path / "alm.fits", alm_uk / size_uk, unit)
    used = hp.Alm.getlm(16)[0] >= 2
    np.testing.assert_allclose(read_alm_uk(path, lmax=16, t_cmb_k=2.725), alm_uk * used, rtol=1e-6)


def test_an_unknown_unit_is_refused(tmp_path):
    path = write_as_fortran_does(tmp_path / "alm.fits", np.zeros(153, complex), "K_RJ")
    with pytest.raises(InputError, match="the unit 'K_RJ' is unknown"):
        read_alm_uk(path, lmax=16, t_cmb_k=2.725)
