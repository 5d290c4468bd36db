"""Functions of a pixel's depth t, from −1 to 1, as series of Chebyshev polynomials."""

from simd cimport splat, vfloat


cdef inline void chebyshev(vfloat t, int degree, vfloat *values, long stride) noexcept nogil:
    """Set values[0], values[stride] and so on to T_1(t) … T_degree(t)."""
    cdef vfloat before = splat(1), now = t
    cdef int order
    for order in range(degree):
        values[order * stride] = now
        before, now = now, (t + t) * now - before


cdef inline vfloat series(const float *coefficients, int degree, const vfloat *values,
                          long stride) noexcept nogil:
    """Return the series with degree + 1 coefficients, on the values that `chebyshev` set."""
    cdef vfloat total = splat(coefficients[0])
    cdef int order
    for order in range(degree):
        total = total + values[order * stride] * coefficients[order + 1]
    return total


cdef inline bint any_weight(const float[:, ::1] coefficients) noexcept nogil:
    """Say whether any row's series is other than the constant 1."""
    cdef Py_ssize_t row, order
    for row in range(coefficients.shape[0]):
        for order in range(coefficients.shape[1]):
            if coefficients[row, order] != (order == 0):
                return True
    return False
