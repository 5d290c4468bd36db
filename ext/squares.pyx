"""Sums of squares of linear combinations of fields, pixel by pixel."""

import numpy as np

from simd cimport LANES, aligned, splat, vfloat

cdef enum:
    STRIP = 8  # columns a time: enough independent sums to fill the pipeline


def mix_squares(float[:, :, ::1] pixels, long columns, const float[:, ::1] inner,
                const float[:, ::1] outer):
    """Replace the leading fields of (fields, columns, LANES) by outer @ (inner @ fields)².

    Rows must have room for `columns` rounded up to a multiple of 8.
    """
    cdef long nodes = inner.shape[0], strip, first, node, field, p
    cdef float[::1] memory = np.empty((nodes * STRIP + 1) * LANES, np.float32)
    cdef vfloat *squares = aligned(&memory[0])
    cdef vfloat *square
    with nogil:
        for strip in range((columns + STRIP - 1) // STRIP):
            first = strip * STRIP
            for node in range(nodes):
                square = squares + node * STRIP
                combine(<vfloat *>&pixels[0, first, 0], pixels.shape[1], &inner[node, 0],
                        inner.shape[1], square)
                for p in range(STRIP):
                    square[p] = square[p] * square[p]
            for field in range(outer.shape[0]):
                combine(squares, STRIP, &outer[field, 0], nodes, <vfloat *>&pixels[field, first, 0])


cdef inline void combine(const vfloat *rows, long stride, const float *shares, long count,
                         vfloat *out) noexcept nogil:
    cdef vfloat sums[STRIP]
    cdef long row, p
    for p in range(STRIP):
        sums[p] = splat(0)
    for row in range(count):
        for p in range(STRIP):
            sums[p] = sums[p] + rows[row * stride + p] * shares[row]
    for p in range(STRIP):
        out[p] = sums[p]
