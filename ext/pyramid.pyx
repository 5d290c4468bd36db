"""The HEALPix pyramid: merge NESTED cells four at a time, and sum the details' third moments.

The cells of level j are the columns of a (2 + j, cells) array. Its rows are the number of kept
pixels, their mean, and the sum over them of each squared detail D_1 ... D_j.
"""

from libc.stdint cimport int32_t, uint8_t

from tiles cimport AREA, SIDE, gather_tile

import numpy as np

cdef extern from *:
    # Without restrict, the compiler has too many overlaps to rule out and does not vectorise.
    ctypedef double* output "double* __restrict"

ctypedef fused real:
    float
    double

cdef enum:
    PARENTS = AREA // 4
    LANES = 16

TILE_SIDE = SIDE

# The NESTED index of (x, y) within a tile is SPREAD[x] + 2 SPREAD[y].
cdef int SPREAD[SIDE]
SPREAD[:] = [int(f"{x:b}", 4) for x in range(SIDE)]


cdef inline double total(const double* terms, Py_ssize_t size) noexcept nogil:
    cdef double lanes[LANES]
    cdef double result = 0
    cdef Py_ssize_t i, lane
    for lane in range(LANES):
        lanes[lane] = 0
    for i in range(size // LANES):
        for lane in range(LANES):
            lanes[lane] += terms[i * LANES + lane]
    for i in range(size - size % LANES, size):
        result += terms[i]
    for lane in range(LANES):
        result += lanes[lane]
    return result


cdef void merge_means(
    Py_ssize_t parents, const real* counts, const real* means,
    output parent_counts, output parent_means, output squares, output cubes,
) noexcept nogil:
    """Give each parent its count and mean, and its sums of the new detail squared and cubed."""
    cdef Py_ssize_t i, child
    cdef double count, weighted, mean, detail, energy, square, cube
    for i in range(parents):
        count = weighted = square = cube = 0
        for child in range(4):
            count += counts[4 * i + child]
            weighted += <double>counts[4 * i + child] * means[4 * i + child]
        mean = weighted / (count + 1e-300)  # zero for an empty cell, without a branch
        for child in range(4):
            detail = means[4 * i + child] - mean
            energy = counts[4 * i + child] * detail * detail
            square += energy
            cube += energy * detail
        parent_counts[i], parent_means[i], squares[i], cubes[i] = count, mean, square, cube


cdef void merge_energies(
    Py_ssize_t parents, const double* energies, const double* means, const double* parent_means,
    output parent_energies, output products,
) noexcept nogil:
    """Give each parent its sums of a finer detail squared, alone and times the new detail."""
    cdef Py_ssize_t i, child
    cdef double energy, product
    for i in range(parents):
        energy = product = 0
        for child in range(4):
            energy += energies[4 * i + child]
            product += energies[4 * i + child] * (means[4 * i + child] - parent_means[i])
        parent_energies[i], products[i] = energy, product


cdef void merge_cells(
    Py_ssize_t parents, Py_ssize_t level, const double* fine, double* coarse,
    double* terms, double* cubic,
) noexcept nogil:
    """Merge the cells of `level`, and add the sum of D_a² D_(level + 1) to cubic[a - 1]."""
    cdef Py_ssize_t children = 4 * parents, finer
    merge_means(
        parents, fine, fine + children,
        coarse, coarse + parents, coarse + (2 + level) * parents, terms,
    )
    cubic[level] += total(terms, parents)
    for finer in range(level):
        merge_energies(
            parents, fine + (2 + finer) * children, fine + children, coarse + parents,
            coarse + (2 + finer) * parents, terms,
        )
        cubic[finer] += total(terms, parents)


def merge(const double[:, ::1] cells):
    """Return the next level's cells, and the sums of D_a² times its detail for each a up to it."""
    cdef Py_ssize_t level = cells.shape[0] - 2, parents = cells.shape[1] // 4
    merged, sums = np.empty((level + 3, parents)), np.zeros(level + 1)
    cdef double[:, ::1] coarse = merged
    cdef double[::1] cubic = sums, terms = np.empty(parents)
    with nogil:
        merge_cells(parents, level, &cells[0, 0], &coarse[0, 0], &terms[0], &cubic[0])
    return merged, sums


def merge_tiles(
    const float[::1] sky, Py_ssize_t nside, const int32_t[::1] tiles, const uint8_t[:, ::1] kept,
    double[:, ::1] cells,
):
    """Take tiles of a RING map up to the level of `cells`, and fill in their columns of it.

    `kept` is the (tiles, pixels) NESTED mask of those tiles. Returns the (level, level) sums of
    D_a² D_b at [b - 1, a - 1], for a <= b.
    """
    cdef Py_ssize_t top = cells.shape[0] - 2, side = min(nside, SIDE), area = side * side
    cdef Py_ssize_t last = tiles.shape[0] - 1, t, i, row, level, size
    cdef float pixels[AREA]
    cdef float counts[AREA]
    cdef float pixel
    cdef double terms[PARENTS]
    cdef double levels[2][3 * PARENTS]
    cdef double* current
    cdef const uint8_t* keep
    sums = np.zeros((top, top))
    cdef double[:, ::1] cubic = sums
    with nogil:
        for t in range(tiles.shape[0]):
            keep = &kept[t, 0]
            gather_tile(&sky[0], nside, side, tiles[t], tiles[min(t + 1, last)], SPREAD, 2, pixels)
            for i in range(area):
                pixel = pixels[i]
                counts[i], pixels[i] = keep[i], (pixel if keep[i] else 0)
            size, current = area // 4, levels[0]
            merge_means(
                size, &counts[0], &pixels[0], current, current + size, current + 2 * size, terms
            )
            cubic[0, 0] += total(terms, size)
            for level in range(1, top):
                size //= 4
                merge_cells(size, level, current, levels[level % 2], terms, &cubic[level, 0])
                current = levels[level % 2]
            for row in range(top + 2):
                for i in range(size):
                    cells[row, tiles[t] * size + i] = current[row * size + i]
    return sums
