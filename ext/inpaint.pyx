"""Weighted sums of four gathered values: the one operation of the inpainting schedule."""

from libc.stdint cimport int32_t


cdef inline float weighted_sum(
    const float* values, const int32_t* at, const float* weights
) noexcept nogil:
    return (
        (weights[0] * values[at[0]] + weights[1] * values[at[1]])
        + (weights[2] * values[at[2]] + weights[3] * values[at[3]])
    )


def gather(
    const float[::1] source, float[::1] target, const int32_t[:, ::1] rows,
    const float[:, ::1] weights,
):
    """Set target[row[0]] to the weighted sum of source[row[1:]], for each of the (n, 5) rows.

    `weights` is (n, 4), or (1, 4) where every row has the same.
    """
    cdef Py_ssize_t i, own = weights.shape[0] > 1
    with nogil:
        for i in range(rows.shape[0]):
            target[rows[i, 0]] = weighted_sum(&source[0], &rows[i, 1], &weights[i * own, 0])


def relax(float[::1] values, const int32_t[:, ::1] rows, int sweeps, float overshoot):
    """Move values[row[0]] `overshoot` times the way to the mean of values[row[1:]], row by row."""
    cdef float weights[4]
    cdef float remainder = 1 - overshoot
    cdef Py_ssize_t _sweep, i
    weights[:] = [overshoot / 4, overshoot / 4, overshoot / 4, overshoot / 4]
    with nogil:
        for _sweep in range(sweeps):
            for i in range(rows.shape[0]):
                values[rows[i, 0]] = (
                    remainder * values[rows[i, 0]] + weighted_sum(&values[0], &rows[i, 1], weights)
                )
