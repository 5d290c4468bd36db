import ducc0
import healpy as hp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fnlhpc.harmonics.alm import cross_spectrum
from fnlhpc.harmonics.plan import gauss_legendre_plan, healpix_plan
from fnlhpc.harmonics.transforms import analysis, quadratic, synthesis
from fnlhpc.sky.gaussian import draw_alm
from tests.oracles import isotropic_wavelet as oracle

# Few rings to a block, the grid's own limit (which aliases), and several bands.
SIZES = [(8, 8), (8, 23), (32, 64), (64, 191), (256, 700)]


def white_alm(lmax, seed=0):
    return draw_alm(np.random.default_rng(seed), np.ones(lmax + 1))


def relative_error(values, truth):
    return np.linalg.norm(values - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize(("nside", "lmax"), SIZES)
def test_synthesis_matches_ducc(instruction_set, nside, lmax):
    l = np.arange(lmax + 1)
    windows = np.array([l >= 0, l % 3 / 2, l <= lmax // 2, l == 3, l < 2], float)
    alm = white_alm(lmax)
    maps = synthesis(healpix_plan(nside, lmax), alm, windows)
    for sky, window in zip(maps, windows, strict=True):
        assert relative_error(sky, oracle.synthesis(hp.almxfl(alm, window), nside)) < 5e-5


@pytest.mark.parametrize(("nside", "lmax"), SIZES)
def test_analysis_matches_ducc(instruction_set, nside, lmax):
    sky = np.random.default_rng(1).standard_normal(12 * nside**2, np.float32)
    alm = analysis(healpix_plan(nside, lmax), sky)
    assert relative_error(alm, oracle.analysis(sky, lmax)) < 5e-5


def test_recursion_survives_underflow_at_high_multipoles():
    """sin^m θ leaves float64's range above l ≈ 2000, long before the functions stop mattering."""
    nside, lmax = 1024, 3071
    alm = white_alm(lmax)
    sky = synthesis(healpix_plan(nside, lmax), alm, np.ones((1, lmax + 1)))[0]
    rings = {name: values[5::97] for name, values in oracle.geometry(nside).items()}
    truth = ducc0.sht.synthesis(alm=alm[None], lmax=lmax, spin=0, map=sky[None].copy(), **rings)[0]
    for start, length, theta in zip(rings["ringstart"], rings["nphi"], rings["theta"], strict=True):
        ring = slice(start, start + length)
        # Rounding cos θ to float32 moves a ring by ε / sin θ.
        assert relative_error(sky[ring], truth[ring]) < np.finfo("f").eps * lmax / np.sin(theta)


@settings(derandomize=True, max_examples=20, deadline=None)
@given(depth=st.integers(3, 5), reach=st.floats(0.3, 2.9), seed=st.integers(0, 99))
def test_analysis_is_the_adjoint_of_synthesis(depth, reach, seed):
    nside, lmax = 2**depth, int(reach * 2**depth)
    plan, alm = healpix_plan(nside, lmax), white_alm(lmax, seed)
    sky = np.random.default_rng(seed + 100).standard_normal(plan.npix, np.float32)
    in_pixels = synthesis(plan, alm, np.ones((1, lmax + 1)))[0] @ sky * 4 * np.pi / plan.npix
    in_harmonics = cross_spectrum(alm, analysis(plan, sky)) @ (2 * np.arange(lmax + 1) + 1)
    assert in_pixels == pytest.approx(in_harmonics, abs=1e-4)


@pytest.mark.parametrize(("lmax", "inputs", "outputs"), [(9, 1, 1), (50, 4, 2), (130, 2, 7)])
def test_quadratic_matches_squaring_on_a_fine_grid(instruction_set, lmax, inputs, outputs):
    rng = np.random.default_rng(2)
    before, after = rng.normal(size=(inputs, lmax + 1)), rng.normal(size=(outputs, lmax + 1))
    inner, outer = (rng.standard_normal(shape, "f") for shape in [(5, inputs), (outputs, 5)])
    alm, grid = white_alm(lmax), {"spin": 0, "lmax": lmax, "geometry": "GL"}
    fields = [
        ducc0.sht.synthesis_2d(
            alm=hp.almxfl(alm, window)[None], ntheta=2 * lmax + 2, nphi=4 * lmax + 2, **grid
        )[0]
        for window in before
    ]
    squares = np.tensordot(outer, np.tensordot(inner, fields, 1) ** 2, 1)
    truth = sum(
        hp.almxfl(ducc0.sht.analysis_2d(map=square[None], **grid)[0], window)
        for square, window in zip(squares, after, strict=True)
    )
    # The sky is split between two components, and the second output is the first's negative.
    shares = rng.normal(size=before.shape)
    components, before = [alm, 2 * alm], np.stack([before - 2 * shares, shares], axis=1)
    after = np.stack([after, -after], axis=1)
    result = quadratic(
        gauss_legendre_plan(lmax, 3), np.array(components), before, inner, outer, after
    )
    assert relative_error(result, np.array([truth, -truth])) < 5e-5


def test_threads_change_no_bit():
    plan, alm, windows = healpix_plan(256, 300), white_alm(300), np.ones((4, 301))
    maps = [synthesis(plan, alm, windows, nthreads=n) for n in (1, 3)]
    np.testing.assert_array_equal(*maps)
    np.testing.assert_array_equal(*(analysis(plan, maps[0][0], nthreads=n) for n in (1, 3)))


def test_a_map_of_another_size_is_refused():
    with pytest.raises(ValueError, match="768 pixels"):
        analysis(healpix_plan(8, 16), np.zeros(700, np.float32))
