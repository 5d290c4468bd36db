from functools import cache

import healpy as hp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.linalg import spsolve

from fnlhpc.errors import InputError
from fnlhpc.wavelets.inpaint import inpaint, plan_inpainting
from tests.oracles.healpix_wavelet import ragged_mask


def filled(mask, sky, *, nthreads=1):
    """Inpaint a copy of the sky whose masked pixels are NaN."""
    sky = np.where(mask, sky, np.nan).astype(np.float32)
    inpaint(plan_inpainting(mask, hp.npix2nside(mask.size)), sky, nthreads=nthreads)
    return sky


def laplace_solution(mask, sky):
    """Solve exactly for the fill in which each masked pixel is the mean of the four beside it."""
    holes = np.flatnonzero(~mask)
    sides = hp.get_all_neighbours(hp.npix2nside(mask.size), holes)[::2]
    entries = np.full(sides.size, 0.25), (np.tile(np.arange(holes.size), 4), sides.ravel())
    mean = sparse.csc_array(entries, shape=(holes.size, mask.size))
    solution = sky * mask
    solution[holes] = spsolve(sparse.eye_array(holes.size) - mean[:, holes], mean @ solution)
    return solution


@cache
def large_scale_sky():
    """Return a mask at nside 128, a sky with power up to l = 30, and its exact Laplace fill."""
    mask, rng = ragged_mask(128, holes=60, radius_deg=2.4), np.random.default_rng(1)
    l, m = hp.Alm.getlm(30)
    alm = (rng.normal(size=l.size) + 1j * (m > 0) * rng.normal(size=l.size)) / np.maximum(l, 1)
    sky = hp.alm2map(alm * (l >= 2), 128)
    return mask, sky, laplace_solution(mask, sky)


def test_fill_is_close_to_the_laplace_solution(instruction_set):
    mask, sky, exact = large_scale_sky()
    error = (filled(mask, sky) - exact)[~mask]
    assert np.linalg.norm(error) < 0.1 * np.linalg.norm(exact[~mask])


def test_large_scales_leak_far_less_than_with_zeros():
    mask, sky, exact = large_scale_sky()
    ours, laplace, zeros = (
        hp.anafast(fill, lmax=255, iter=0)[64:].reshape(3, -1).mean(axis=1)
        for fill in (filled(mask, sky), exact, sky * mask)
    )
    assert np.all(ours < [0.05, 0.01, 0.01] * zeros)
    assert np.all(ours < 1.1 * laplace)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    nside=st.sampled_from([8, 16, 32]),
    patch_nside=st.sampled_from([1, 2, 4, 8]),
    kept_share=st.floats(0, 1),
    seed=st.integers(0, 2**32),
)
def test_fill_is_linear_keeps_data_and_reproduces_constants(nside, patch_nside, kept_share, seed):
    rng = np.random.default_rng(seed)
    mask = hp.ud_grade(1.0 * (rng.random(12 * patch_nside**2) < kept_share), nside) > 0.5
    mask[rng.integers(mask.size)] = True
    first, second = rng.normal(size=(2, mask.size)).astype(np.float32)
    np.testing.assert_array_equal(filled(mask, first)[mask], first[mask])
    np.testing.assert_allclose(filled(mask, 7.3), 7.3, rtol=1e-5)
    combined = 2 * filled(mask, first) - 3 * filled(mask, second)
    np.testing.assert_allclose(filled(mask, 2 * first - 3 * second), combined, atol=5e-5)


def test_threads_change_no_bit():
    mask = ragged_mask(256)
    sky = np.random.default_rng(2).normal(size=mask.size)
    np.testing.assert_array_equal(filled(mask, sky), filled(mask, sky, nthreads=3))


def test_a_full_sky_has_an_empty_plan():
    _, levels = plan_inpainting(np.ones(768, bool), 8)
    assert levels == ()


def test_an_empty_mask_is_refused():
    with pytest.raises(InputError, match="keeps no pixel"):
        plan_inpainting(np.zeros(768, bool), 8)


def test_a_map_of_another_size_never_reaches_the_kernel():
    with pytest.raises(ValueError, match="3072"):
        inpaint(plan_inpainting(ragged_mask(16), 16), np.zeros(768, np.float32))
