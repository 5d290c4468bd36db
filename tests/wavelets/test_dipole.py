import healpy as hp
import numpy as np
import pytest

from fnlhpc.errors import InputError
from fnlhpc.wavelets.dipole import plan_dipole, remove_dipole
from tests.oracles.healpix_wavelet import ragged_mask


def templates(nside):
    return np.column_stack([np.ones(12 * nside**2), *hp.pix2vec(nside, np.arange(12 * nside**2))])


MASKS = {
    "full": lambda nside: np.ones(12 * nside**2, bool),
    "ragged": ragged_mask,
    "patch": lambda nside: templates(nside)[:, 1] > 0.9,
}


@pytest.mark.parametrize("monopole_uk", [0, 2.725e6])
@pytest.mark.parametrize("mask_name", MASKS)
@pytest.mark.parametrize("nside", [8, 128])
def test_matches_a_float64_fit(instruction_set, nside, mask_name, monopole_uk):
    mask, basis = MASKS[mask_name](nside), templates(nside)
    anisotropy = np.random.default_rng(1).normal(0, 100, mask.size)
    sky = (anisotropy + basis @ [monopole_uk, -230, -2230, 2510]).astype(np.float32)
    expected = sky - basis @ np.linalg.lstsq(basis[mask], sky[mask].astype(float))[0]
    sky[~mask] = np.nan
    given = sky.copy()
    cleaned = remove_dipole(plan_dipole(mask, nside), sky)
    assert cleaned.dtype == np.float32
    np.testing.assert_allclose(cleaned, np.where(mask, expected, 0), atol=1e-3, rtol=0)
    np.testing.assert_array_equal(sky, given)


def test_threads_change_no_bit():
    plan = plan_dipole(ragged_mask(256), 256)
    sky = np.random.default_rng(2).normal(50, 100, 12 * 256**2)
    np.testing.assert_array_equal(remove_dipole(plan, sky), remove_dipole(plan, sky, nthreads=3))


@pytest.mark.parametrize("kept", [slice(0), slice(100, 103), slice(24, 40)], ids=str)
def test_a_mask_that_cannot_fix_a_dipole_is_refused(kept):
    mask = np.zeros(768, bool)
    mask[kept] = True
    with pytest.raises(InputError, match="monopole and a dipole"):
        plan_dipole(mask, 8)


def test_a_map_of_another_size_never_reaches_the_kernel():
    with pytest.raises(ValueError, match="size 768"):
        remove_dipole(plan_dipole(ragged_mask(16), 16), np.zeros(768))
