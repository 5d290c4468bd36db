from functools import cache

import healpy as hp
import numpy as np
import pytest

from fnlhpc.errors import InputError
from fnlhpc.theory.cubic import all_triples
from fnlhpc.wavelets import healpix
from fnlhpc.wavelets.banks.hw import HealpixBank
from fnlhpc.wavelets.statistics import join
from tests.oracles import healpix_wavelet as oracle


def make_mask(nside, masked):
    return oracle.ragged_mask(nside) if masked else np.ones(12 * nside**2, bool)


def make_sky(nside, rng):
    """Return a skewed float32 sky with an offset and power on every scale."""
    sky = np.zeros(12)
    while sky.size < 12 * nside**2:
        sky = np.repeat(sky, 4) + rng.normal(size=4 * sky.size)
    return hp.reorder(300 + 30 * sky + sky**2, n2r=True).astype(np.float32)


def positions(levels):
    """Return where the kept triples lie among all of them."""
    every = all_triples(2 * levels + 1).tolist()
    return [every.index(triple) for triple in healpix.triples(levels).tolist()]


@cache
def reference(nside, levels, masked):
    """Return a mask, six skies, and the oracle's moments of all triples and variances of each."""
    rng, mask = np.random.default_rng(1), make_mask(nside, masked)
    skies = [make_sky(nside, rng) for _ in range(6)]
    maps = (oracle.wavelet_maps(sky, mask, levels) for sky in skies)
    cubic, variance = zip(*((oracle.third_moments(w), w.var(axis=1)) for w in maps), strict=True)
    return mask, skies, np.array(cubic), np.array(variance)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(("nside", "levels"), [(8, 1), (8, 3), (32, 3), (64, 4), (128, 7)])
def test_moments_match_the_oracle(instruction_set, nside, levels, masked):
    mask, skies, cubic, variance = reference(nside, levels, masked)
    plan = healpix.plan_pyramid(mask, nside, levels=levels)
    spoilt = [np.where(mask, sky, np.nan) for sky in skies]
    moments = join([healpix.measure(plan, sky, None) for sky in spoilt])
    expected = cubic[:, positions(levels)]
    assert np.all(np.abs(moments.cubic[:, 0] - expected) < 1e-6 * expected.std(axis=0))
    np.testing.assert_allclose(moments.variance[:, 0], variance, rtol=1e-9)
    np.testing.assert_allclose(healpix.model_sigma(plan, skies), variance.mean(axis=0) ** 0.5)


@pytest.mark.parametrize("masked", [False, True])
def test_the_rule_drops_only_zeros_and_duplicates(masked):
    cubic = reference(128, 7, masked)[2]
    size = np.abs(cubic).max(axis=0)
    is_zero = size < 1e-10 * size.max()
    same = (
        np.abs(cubic[:, :, None] - cubic[:, None, positions(7)]).max(axis=0) < 1e-8 * size[:, None]
    )
    assert (len(size), np.count_nonzero(~is_zero), len(positions(7))) == (680, 428, 127)
    np.testing.assert_array_equal(same.sum(axis=1), ~is_zero)


def test_36_statistics_are_independent():
    rng, plan = np.random.default_rng(2), healpix.plan_pyramid(make_mask(128, True), 128, levels=7)
    skies = (rng.exponential(size=12 * 128**2) for _ in range(45))
    cubic = join([healpix.measure(plan, sky, None) for sky in skies]).cubic[:, 0]
    assert np.linalg.matrix_rank(cubic / cubic.std(axis=0), rtol=1e-10) == 36


def test_threads_change_no_bit():
    rng, plan = np.random.default_rng(3), healpix.plan_pyramid(make_mask(256, True), 256, levels=6)
    sky = make_sky(256, rng)
    energy = healpix.noise_energy(plan, [make_sky(256, rng)])
    one, three = (healpix.measure(plan, sky, energy, nthreads=n) for n in (1, 3))
    np.testing.assert_equal(one.arrays, three.arrays)


def test_moments_match_the_oracle_where_whole_tiles_are_masked():
    nside, levels = 512, 3
    mask = hp.pix2vec(nside, np.arange(12 * nside**2))[0] > 0.8
    sky = np.random.default_rng(4).exponential(size=mask.size).astype(np.float32)
    moments = healpix.measure(healpix.plan_pyramid(mask, nside, levels=levels), sky, None)
    expected = oracle.third_moments(oracle.wavelet_maps(sky, mask, levels))
    np.testing.assert_allclose(moments.cubic[0, 0], expected[positions(levels)], rtol=1e-7)


def test_linear_term_matches_its_definition():
    nside, levels, rng = 32, 4, np.random.default_rng(5)
    mask, sky = make_mask(nside, True), make_sky(nside, rng)
    noises = [make_sky(nside, rng) for _ in range(2)]
    squares = np.mean([oracle.wavelet_maps(noise, mask, levels) ** 2 for noise in noises], axis=0)
    maps, pattern_cells = oracle.wavelet_maps(sky, mask, levels), oracle.kept_cells(mask, 2)

    def holds(wavelet_map, detail):
        return wavelet_map < detail if wavelet_map <= levels else wavelet_map == levels + detail

    expected = np.zeros(len(healpix.triples(levels)))
    for detail in range(1, levels + 1):
        energy = oracle.cell_mean(squares[levels + detail], pattern_cells)
        for row, (i, j, k) in enumerate(healpix.triples(levels)):
            for first, second, third in [(i, j, k), (j, k, i), (k, i, j)]:
                if holds(first, detail) and holds(second, detail):
                    coarser = max(third, detail) if third <= levels else third
                    if coarser <= levels or coarser > levels + detail:
                        expected[row] += np.mean(energy * maps[coarser])

    plan = healpix.plan_pyramid(mask, nside, levels=levels)
    sums = healpix.measure(plan, sky, healpix.noise_energy(plan, iter(noises))).noise_sums
    term = healpix.linear_term_matrix(levels) @ sums[0, 0]
    np.testing.assert_allclose(term, expected, atol=1e-5 * np.abs(expected).max())
    np.testing.assert_array_equal(
        healpix.measure(plan, sky, None).noise_sums, 0 * sums, strict=True
    )


def test_linear_term_cuts_the_variance_and_leaves_the_mean():
    nside, levels, n_skies, rng = 32, 4, 400, np.random.default_rng(6)
    plan = healpix.plan_pyramid(make_mask(nside, True), nside, levels=levels)
    noise_sigma = np.exp(1.5 * hp.pix2vec(nside, np.arange(12 * nside**2))[0])
    coarse_cell = hp.ring2nest(nside, np.arange(noise_sigma.size)) // 256

    def noise():
        return noise_sigma * rng.normal(size=noise_sigma.size)

    energy = healpix.noise_energy(plan, (noise() for _ in range(50)))
    skies = (noise() + rng.normal(size=48)[coarse_cell] for _ in range(n_skies))
    moments = join([healpix.measure(plan, sky, energy) for sky in skies])
    bank = HealpixBank({}, healpix.triples(levels), healpix.linear_term_matrix(levels), np.ones(9))
    before, after = (bank.normalised(moments, own=False, linear_term=on) for on in (False, True))

    squeezed = bank.triples.tolist().index([0, levels, levels + 1])  # equals <D_1 D_1 A_levels>
    ratio = after.var(axis=0) / before.var(axis=0)
    assert ratio[squeezed] < 0.1
    assert ratio.max() < 1.1
    assert abs(after[:, squeezed].mean()) < 2.5 * after[:, squeezed].std() / n_skies**0.5


@pytest.mark.parametrize("nside_out", [1, 4, 64])
def test_counts_match_the_oracle(nside_out):
    mask, *_ = reference(128, 7, True)
    cells = oracle.kept_cells(mask, int(np.log2(128 // nside_out)))
    found = healpix.cell_counts(healpix.plan_pyramid(mask, 128, levels=2), nside_out)
    np.testing.assert_array_equal(found, np.bincount(cells, minlength=12 * nside_out**2))


@pytest.mark.parametrize("levels", [0, 5])
def test_levels_that_do_not_fit_are_refused(levels):
    with pytest.raises(InputError, match=r"hw_levels.*from 1 to 4"):
        healpix.plan_pyramid(make_mask(16, False), 16, levels=levels)


@pytest.mark.parametrize("kept", [slice(0), slice(512), slice(None, None, 4)])
def test_a_mask_that_leaves_a_map_no_freedom_is_refused(kept):
    nested = np.zeros(12 * 16**2, bool)
    nested[kept] = True
    with pytest.raises(InputError, match="too few cells"):
        healpix.plan_pyramid(hp.reorder(nested, n2r=True), 16, levels=4)


def test_a_map_of_another_size_never_reaches_the_kernel():
    plan = healpix.plan_pyramid(make_mask(16, False), 16, levels=2)
    with pytest.raises(ValueError, match="size 768"):
        healpix.measure(plan, np.zeros(768), None)
