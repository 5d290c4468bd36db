"""The HEALPix wavelet from its definition: whole float64 maps, and every triple multiplied out."""

from itertools import combinations_with_replacement

import healpy as hp
import numpy as np


def kept_cells(mask, level):
    """Return the NESTED cell, `level` steps coarser, of each kept pixel of a RING mask."""
    return hp.ring2nest(hp.npix2nside(mask.size), np.flatnonzero(mask)) // 4**level


def cell_mean(values, cells):
    """Replace each value by the mean of those in its cell."""
    return np.bincount(cells, values)[cells] / np.bincount(cells)[cells]


def wavelet_maps(sky, mask, levels):
    """Return the (2 levels + 1, kept pixels) centred original, approximations and details."""
    values = sky[mask].astype(np.float64)
    smooth = np.array([cell_mean(values, kept_cells(mask, j)) for j in range(levels + 1)])
    maps = np.vstack([smooth, smooth[:-1] - smooth[1:]])
    return maps - maps.mean(axis=1, keepdims=True)


def third_moments(maps):
    """Return the mean product of every triple of maps, in lexicographic order."""
    pairs = combinations_with_replacement(range(len(maps)), 2)
    return np.concatenate([maps[j:] @ (maps[i] * maps[j]) for i, j in pairs]) / maps.shape[1]


def ragged_mask(nside, *, holes=30, radius_deg=5.0):
    """Return a RING mask with a wavy band and round holes, some of them on awkward pixels."""
    theta, phi = hp.pix2ang(nside, np.arange(12 * nside**2))
    mask = np.abs(90 - np.degrees(theta)) > 14 + 6 * np.cos(phi) + 3 * np.sin(5 * phi)
    pole, three_faces_meet = [0, 0, 1], [5**0.5, 0, 2]
    for centre in [pole, three_faces_meet, *np.random.default_rng(0).normal(size=(holes, 3))]:
        mask[hp.query_disc(nside, centre / np.linalg.norm(centre), np.radians(radius_deg))] = False
    return mask
