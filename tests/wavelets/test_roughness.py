import healpy as hp
import numpy as np
import pytest

from fnlhpc.wavelets.roughness import Roughness, roughness_windows
from tests.oracles.healpix_wavelet import kept_cells, ragged_mask, wavelet_maps


def laplacian_variance(sky, mask, level, nside_out):
    """Take whole base pixels as images, leaving out the edges of each tile of 64 pixels."""
    nside = hp.npix2nside(sky.size) >> level
    coarse = hp.reorder(np.where(mask, sky, np.nan), r2n=True).reshape(-1, 4**level).mean(axis=1)
    face, x, y = np.meshgrid(range(12), range(nside), range(nside), indexing="ij")
    pixels = hp.xyf2pix(nside, x, y, face, nest=True)
    image = coarse[pixels]
    laplacian = sum(np.roll(image, step, axis) - image for step in (1, -1) for axis in (1, 2))
    side = min(64 >> level, nside)
    valid = np.isfinite(laplacian) & ((x + 1) % side > 1) & ((y + 1) % side > 1)
    cells = pixels[valid] // (nside // nside_out) ** 2
    counts = np.bincount(cells, minlength=12 * nside_out**2)
    return np.bincount(cells, laplacian[valid] ** 2, counts.size) / np.maximum(counts, 1)


@pytest.mark.parametrize(("nside", "nside_out", "levels"), [(8, 2, 2), (128, 8, 4), (128, 1, 5)])
def test_it_matches_the_definition(instruction_set, nside, nside_out, levels):
    mask, sky = ragged_mask(nside), np.random.default_rng(0).normal(50, 10, 12 * nside**2)
    holed = np.where(mask, sky, np.inf)
    found = Roughness(mask, nside, nside_out)(holed, nthreads=2)
    expected = [laplacian_variance(sky, mask, level, nside_out) for level in range(levels)]
    cells, size = kept_cells(mask, int(np.log2(nside // nside_out))), found.shape[1]
    squares = np.bincount(cells, wavelet_maps(sky, mask, 1)[2] ** 2, size)
    np.testing.assert_allclose(
        found[0], squares / np.bincount(cells, None, size).clip(1), 1e-3, 1e-9
    )
    np.testing.assert_allclose(found[1:], expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("slope", [0, -2])
def test_the_windows_predict_a_skys_roughness(slope):
    nside, l = 64, np.arange(192)
    white = np.random.default_rng(1).normal(size=12 * nside**2)
    alm = hp.almxfl(hp.map2alm(white, iter=0), (l + 1.0) ** (slope / 2))
    found = Roughness(np.ones(white.size, bool), nside, 8)(hp.alm2map(alm, nside)).mean(axis=1)
    windows = roughness_windows(nside, l, measures=len(found))
    np.testing.assert_allclose(found, windows @ ((2 * l + 1) * hp.alm2cl(alm)) / (4 * np.pi), 0.12)
