"""Sums of all products of two wavelet maps, in each coarse cell that a block of rings crosses."""

import numpy as np

from depth cimport any_weight, chebyshev, series
from simd cimport LANES, aligned, splat, vfloat


def sum_products(const float[:, :, ::1] pixels, const float[:, ::1] depth_weights,
                 const int[::1] columns, const float[:, ::1] weights, const float[:, ::1] depth,
                 const int[::1] order, const int[::1] ends, const short[:, ::1] cells, int n_cells):
    """Return the (n_cells, pairs) sums of w_i w_j, for i <= j, over (maps, columns, LANES) pixels.

    Taken in `order`, the listed `columns` and their `weights` form runs, each as far as one of the
    `ends`. In a run a lane stays in one of the (runs, LANES) `cells`, so it is scattered only once.
    The maps are weighted for their `depth` as in `sum_triples`.
    """
    cdef long maps = pixels.shape[0], pairs = maps * (maps + 1) // 2, stride = pixels.shape[1]
    cdef long run, index = 0, lane, pair, i, j
    cdef int degree = depth_weights.shape[1] - 1
    cdef bint is_weighted = any_weight(depth_weights)
    result = np.zeros((n_cells, pairs), np.float32)
    cdef float[:, ::1] sums = result
    cdef float[::1] memory = np.empty((pairs + maps + degree + 1) * LANES, np.float32)
    cdef vfloat *along = aligned(&memory[0])
    cdef vfloat *column = along + pairs
    cdef vfloat *polynomials = column + maps
    cdef vfloat *total
    cdef vfloat first
    cdef float *row
    with nogil:
        for run in range(ends.shape[0]):
            for pair in range(pairs):
                along[pair] = splat(0)
            while index < ends[run]:
                for i in range(maps):
                    column[i] = (<vfloat *>&pixels[0, 0, 0])[i * stride + columns[order[index]]]
                if is_weighted:
                    chebyshev((<vfloat *>&depth[order[index], 0])[0], degree, polynomials, 1)
                    for i in range(maps):
                        column[i] = column[i] * series(&depth_weights[i, 0], degree, polynomials, 1)
                total = along
                for i in range(maps):
                    first = column[i] * (<vfloat *>&weights[order[index], 0])[0]
                    for j in range(i, maps):
                        total[0] = total[0] + first * column[j]
                        total += 1
                index += 1
            for lane in range(LANES):
                row = &sums[cells[run, lane], 0]
                for pair in range(pairs):
                    row[pair] += (<float *>along)[pair * LANES + lane]
    return result
