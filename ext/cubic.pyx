"""Weighted sums of all triple products of the wavelet maps on one block of rings."""

import numpy as np

from depth cimport any_weight, chebyshev, series
from simd cimport LANES, aligned, splat, vfloat

cdef extern from "moment_tile.h" nogil:
    enum: TILE
    enum: MOST_ROWS
    enum: MOST_COLUMNS
    void add_products(int rows, int columns, const vfloat *left, const vfloat *middle,
                      const vfloat *right, vfloat *sums, long stride)

TILE_COLUMNS = TILE


def sum_triples(const float[:, :, ::1] pixels, const float[:, ::1] mixtures,
                const float[:, ::1] depth_weights, const int[::1] columns,
                const float[:, ::1] weights, const float[:, ::1] depth):
    """Return the float64 sums (mixtures, sums) over the listed columns, a whole number of tiles.

    `pixels` is (sources × maps, columns, LANES), and each row of `mixtures` combines the sources.
    Each map is multiplied by its row of `depth_weights`, a Chebyshev series in `depth`.
    A map of ones follows the maps, so that the triples hold the first and second moments too. Sums
    come in the order j, i ≤ j, k ≥ j, followed by each map's sum against T_1(depth), T_2 and so on.
    """
    cdef int sources = mixtures.shape[1], maps = pixels.shape[0] // sources
    cdef int degree = depth_weights.shape[1] - 1
    cdef bint is_weighted = any_weight(depth_weights)
    cdef long n_sums = (maps + 1) * (maps + 2) * (maps + 3) // 6 + maps * degree
    cdef long rows = 2 * maps + 2 + degree, n_mixtures = mixtures.shape[0]
    cdef float[::1] memory = np.zeros((rows * TILE + n_mixtures * n_sums + 1) * LANES, np.float32)
    cdef vfloat *tile = aligned(&memory[0])
    cdef vfloat *polynomials = tile + (maps + 2) * TILE
    cdef vfloat *gains = polynomials + degree * TILE
    cdef vfloat *sums = tile + rows * TILE
    result = np.zeros((n_mixtures, n_sums))
    cdef double[::1] totals = result.reshape(-1)
    cdef long index, first, mixture, i, p, lane
    with nogil:
        for i in range(TILE):
            tile[maps * TILE + i] = splat(1)
        for index in range(columns.shape[0] // TILE):
            first = index * TILE
            for p in range(TILE):
                chebyshev((<vfloat *>&depth[first + p, 0])[0], degree, polynomials + p, TILE)
            for i in range(maps * is_weighted):
                for p in range(TILE):
                    gains[i * TILE + p] = series(&depth_weights[i, 0], degree, polynomials + p,
                                                 TILE)
            for mixture in range(n_mixtures):
                for i in range(maps):
                    mix(<vfloat *>&pixels[i, 0, 0], maps * pixels.shape[1], &mixtures[mixture, 0],
                        sources, &columns[first], tile + i * TILE)
                for p in range(maps * TILE * is_weighted):
                    tile[p] = tile[p] * gains[p]
                add_tile(tile, maps, <vfloat *>&weights[first, 0], polynomials, degree,
                         sums + mixture * n_sums)
        for i in range(n_mixtures * n_sums):
            for lane in range(LANES):
                totals[i] += (<float *>sums)[i * LANES + lane]
    return result


cdef inline void mix(const vfloat *field, long stride, const float *shares, int sources,
                     const int *columns, vfloat *row) noexcept nogil:
    cdef int p, source
    cdef float share = shares[0]
    for p in range(TILE):
        row[p] = field[columns[p]] * share
    for source in range(1, sources):
        share = shares[source]
        for p in range(TILE):
            row[p] = row[p] + field[source * stride + columns[p]] * share


cdef void add_tile(vfloat *tile, int maps, const vfloat *weights, const vfloat *polynomials,
                   int degree, vfloat *sums) noexcept nogil:
    """With the middle index fixed, the triples form a rectangle, which tiles without waste."""
    cdef vfloat *middle = tile + (maps + 1) * TILE
    cdef int j, p
    for j in range(maps + 1):
        for p in range(TILE):
            middle[p] = tile[j * TILE + p] * weights[p]
        add_rectangle(j + 1, maps + 1 - j, tile, middle, tile + j * TILE, sums)
        sums += (j + 1) * (maps + 1 - j)
    add_rectangle(degree, maps, polynomials, weights, tile, sums)


cdef void add_rectangle(int rows, int columns, const vfloat *left, const vfloat *middle,
                        const vfloat *right, vfloat *sums) noexcept nogil:
    cdef int row = 0, column, height, width
    while row < rows:
        height, column = even_share(rows - row, MOST_ROWS), 0
        while column < columns:
            width = even_share(columns - column, MOST_COLUMNS)
            add_products(height, width, left + row * TILE, middle, right + column * TILE,
                         sums + row * columns + column, columns)
            column += width
        row += height


cdef inline int even_share(int left, int most) noexcept nogil:
    """Return the next piece's size, avoiding a thin last piece."""
    if left <= most:
        return left
    return (left + 1) // 2 if left < 2 * most else most
