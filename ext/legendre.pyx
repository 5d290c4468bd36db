"""The Legendre half of a spherical transform, for many wavelet scales at once.

A block is LANES ring pairs, and a group is the blocks that share one loop over l. `phases` is
(blocks, fields, m, 4, LANES): the real and imaginary Fourier terms of the north ring, then the south.
"""

import numpy as np

from libc.math cimport M_PI, exp, fabs, log, sqrt
from libc.string cimport memset

from simd cimport LANES, aligned, lane_sum, vfloat

cdef extern from "legendre_loops.h" nogil:
    enum: FIELDS
    enum: GROUP_BLOCKS
    enum: GROUP "(GROUP_BLOCKS * LANES)"
    enum: PARTS "(FIELDS * 4 * GROUP_BLOCKS)"
    void sum_over_l(int fields, long count, const float *step, const vfloat *y, const vfloat *start,
                    const float *terms, long stride, vfloat *parts)
    void project_on_l(int fields, long count, const float *step, const vfloat *y, const vfloat *start,
                      const float *windows, long stride, const vfloat *parts, vfloat *sums)

BLOCK_RINGS = LANES
GROUP_RINGS = GROUP

# The recursion runs in float32. It starts where a group's largest function reaches NEGLIGIBLE, from
# values found in float64 and raised by HEADROOM so that the rings nearer the pole do not underflow.
cdef double NEGLIGIBLE = 1e-7, HEADROOM = 2.0 ** 64, SMALLEST_START = 1e-25
cdef double RESCALE = 1e100


cdef class Recursion:
    """Tables for the functions λ_lm = norm_lm p_lm on the given rings, ordered pole to equator."""

    cdef readonly int lmax
    cdef readonly int[::1] m_limit  # by group
    cdef float[::1] step, norm  # in healpy's order of (l, m)
    cdef float[:, ::1] y
    cdef int[:, ::1] first_l  # by m and group
    cdef float[:, :, :, ::1] start

    def __init__(self, const double[::1] theta, int lmax):
        cdef int groups = theta.shape[0] // GROUP, group, m
        self.lmax = lmax
        self.m_limit = np.zeros(groups, np.intc)
        self.step, self.norm = np.zeros((2, (lmax + 1) * (lmax + 2) // 2 + 2), np.float32)
        self.y = (2 * np.sin(np.reshape(theta, (groups, GROUP)) / 2) ** 2).astype(np.float32)
        self.first_l = np.full((lmax + 1, groups), lmax + 1, np.intc)
        self.start = np.zeros((lmax + 1, groups, 2, GROUP), np.float32)
        cdef double[::1] x = np.cos(theta), log_sin = np.log(np.sin(theta))
        cdef double[::1] step = np.zeros(lmax + 3), norm = np.zeros(lmax + 3)
        cdef double log_diagonal = -0.5 * log(4 * M_PI)
        with nogil:
            for m in range(lmax + 1):
                if m > 0:
                    log_diagonal += 0.5 * log((2.0 * m + 1) / (2.0 * m))
                self.tabulate(m, &step[0], &norm[0])
                for group in range(groups):
                    if self.m_limit[group] >= m - 1:
                        self.find_start(m, group, log_diagonal, &x[group * GROUP],
                                        &log_sin[group * GROUP], &step[0], &norm[0])

    cdef inline long row(self, int m) noexcept nogil:
        return <long>m * (2 * self.lmax + 1 - m) // 2

    cdef void tabulate(self, int m, double *step, double *norm) noexcept nogil:
        """Rescale the usual recursion so that p_{l-1} needs no coefficient."""
        cdef int l
        cdef double below = 0, above
        norm[m] = 1
        for l in range(m, self.lmax + 1):
            above = sqrt(((l + 1.0) * (l + 1) - <double>m * m) / (4.0 * (l + 1) * (l + 1) - 1))
            norm[l + 1] = 1 if l == m else norm[l - 1] * below / above
            step[l] = norm[l] / (above * norm[l + 1])
            self.step[self.row(m) + l] = step[l]
            self.norm[self.row(m) + l] = norm[l]
            below = above

    cdef void find_start(self, int m, int group, double log_diagonal, const double *x,
                         const double *log_sin, const double *step,
                         const double *norm) noexcept nogil:
        cdef double even[GROUP]
        cdef double odd[GROUP]
        cdef double unit[GROUP]
        cdef int rescaled[GROUP]
        cdef int l = m, i, last = GROUP - 1
        cdef double value, log_largest = log_diagonal + m * log_sin[last]
        cdef double needed = exp(min(log(NEGLIGIBLE) - log_largest, 700.0))
        for i in range(GROUP):
            even[i], odd[i], rescaled[i] = 1, step[m] * x[i], 0
        while fabs(odd[last]) * norm[l + 1] < needed and fabs(even[last]) * norm[l] < needed:
            l += 2
            if l > self.lmax:
                return
            for i in range(GROUP):
                even[i] = step[l - 1] * x[i] * odd[i] - even[i]
                odd[i] = step[l] * x[i] * even[i] - odd[i]
            if (l - m) % 32 == 0:
                for i in range(GROUP):
                    if fabs(even[i]) > RESCALE:
                        even[i], odd[i] = even[i] / RESCALE, odd[i] / RESCALE
                        rescaled[i] += 1
                value = log_largest + rescaled[last] * log(RESCALE)
                needed = exp(min(log(NEGLIGIBLE) - value, 700.0))
        self.m_limit[group], self.first_l[m, group] = m, l
        for i in range(GROUP):
            value = log_diagonal + m * log_sin[i] + rescaled[i] * log(RESCALE) + log(HEADROOM)
            unit[i] = (-1 if m % 2 else 1) * exp(value)
            if fabs(even[i] * unit[i]) > SMALLEST_START:
                self.start[m, group, 0, i] = even[i] * unit[i]
                self.start[m, group, 1, i] = odd[i] * unit[i]

    def synthesize(self, const float[:, ::1] alm, const float[:, :, ::1] windows,
                   const int[::1] limits, int first_group, float[:, :, :, :, ::1] phases,
                   int first_field):
        """Fill the phases of Σ_c windows[f, c] * alm[c], for m up to each field's and group's limit.

        `alm` is the float view of complex values, and `windows` repeats each value to match.
        Its rows are whole vectors, and end in zeros.
        """
        cdef int groups = phases.shape[0] // GROUP_BLOCKS, fields = windows.shape[0]
        cdef int last_group = first_group + groups - 1
        cdef long components = windows.shape[1], stride = windows.shape[2], c
        cdef float[::1] memory = np.zeros((FIELDS + components) * stride + LANES, np.float32)
        cdef float *scaled = <float *>aligned(&memory[0])
        cdef float *terms = scaled + components * stride
        cdef vfloat parts[PARTS]
        cdef int m, bundle, size, top, f, g, group, first, lowest
        cdef long i, row
        with nogil:
            for m in range(self.m_limit[last_group] + 1):
                row, lowest = self.row(m), self.lmax
                for group in range(first_group, last_group + 1):
                    lowest = min(lowest, self.first_l[m, group])
                for c in range(components):
                    normalise(&alm[c, 2 * (row + lowest)], &self.norm[row + lowest],
                              scaled + c * stride + 2 * lowest, self.lmax + 1 - lowest)
                size = bundle = 0
                while bundle + size < fields:
                    bundle += size
                    size = min(FIELDS, fields - bundle)
                    top = largest(&limits[bundle], size)
                    if m > top:
                        continue
                    for f in range(size):  # in whole vectors, and on to the zero after `top`
                        weigh(<vfloat *>scaled, <vfloat *>&windows[bundle + f, 0, 0], components,
                              stride // LANES, 2 * lowest // LANES, (2 * top + 3) // LANES + 1,
                              <vfloat *>(terms + f * stride))
                    for g in range(groups):
                        group = first_group + g
                        if m > self.m_limit[group]:
                            continue
                        first = self.first_l[m, group]
                        sum_over_l(size, top + 1 - first, &self.step[row + first],
                                   <vfloat *>&self.y[group, 0],
                                   <vfloat *>&self.start[m, group, 0, 0], terms + 2 * first, stride,
                                   parts)
                        for f in range(size):
                            for i in range(GROUP_BLOCKS):
                                mirror(&parts[4 * f * GROUP_BLOCKS + i], GROUP_BLOCKS, 1 / HEADROOM,
                                       <vfloat *>&phases[g * GROUP_BLOCKS + i,
                                                         first_field + bundle + f, m, 0, 0], 1)

    def project(self, const float[:, :, :, :, ::1] phases, const float[:, ::1] windows,
                int first_group):
        """Return the float view of Σ_f windows[f] * (field f's a_lm on these rings).

        It stops after the last m that these rings reach.
        """
        cdef int groups = phases.shape[0] // GROUP_BLOCKS, fields = windows.shape[0]
        cdef int m_limit = self.m_limit[first_group + groups - 1]
        result = np.empty(2 * (self.row(m_limit) + self.lmax + 1), np.float32)
        cdef float[::1] alm = result
        cdef float[::1] memory = np.empty((2 * self.lmax + 5) * LANES, np.float32)
        cdef vfloat *sums = aligned(&memory[0])
        cdef vfloat parts[PARTS]
        cdef int m, bundle, size, f, g, group, first
        cdef long i, row
        cdef float unit = 1 / HEADROOM
        with nogil:
            memset(sums, 0, (2 * self.lmax + 4) * sizeof(vfloat))
            for m in range(m_limit + 1):
                row = self.row(m)
                for g in range(groups):
                    group = first_group + g
                    if m > self.m_limit[group]:
                        continue
                    first = self.first_l[m, group]
                    size = bundle = 0
                    while bundle + size < fields:
                        bundle += size
                        size = min(FIELDS, fields - bundle)
                        for f in range(size):
                            for i in range(GROUP_BLOCKS):
                                mirror(<vfloat *>&phases[g * GROUP_BLOCKS + i, bundle + f, m, 0, 0], 1,
                                       1, &parts[4 * f * GROUP_BLOCKS + i], GROUP_BLOCKS)
                        project_on_l(size, self.lmax + 1 - first, &self.step[row + first],
                                     <vfloat *>&self.y[group, 0],
                                     <vfloat *>&self.start[m, group, 0, 0],
                                     &windows[bundle, 2 * first], windows.shape[1], parts,
                                     &sums[2 * first])
                for i in range(2 * m, 2 * self.lmax + 2):
                    alm[2 * row + i] = lane_sum(sums[i]) * self.norm[row + (i >> 1)] * unit
                    memset(&sums[i], 0, sizeof(vfloat))
        return result


cdef inline void weigh(const vfloat *alm, const vfloat *windows, long components, long stride,
                       long first, long end, vfloat *out) noexcept nogil:
    cdef long i, c
    for i in range(first, end):
        out[i] = alm[i] * windows[i]
    for c in range(1, components):
        for i in range(first, end):
            out[i] = out[i] + alm[c * stride + i] * windows[c * stride + i]


cdef inline void mirror(const vfloat *source, int source_step, float factor, vfloat *target,
                        int target_step) noexcept nogil:
    """Turn (even, odd) parts into (north, south) rings, or back: a sum and a difference."""
    cdef int c
    for c in range(2):
        target[c * target_step] = (source[c * source_step] + source[(c + 2) * source_step]) * factor
        target[(c + 2) * target_step] = (
            source[c * source_step] - source[(c + 2) * source_step]
        ) * factor


cdef inline int largest(const int *values, int count) noexcept nogil:
    cdef int i, top = values[0]
    for i in range(1, count):
        top = max(top, values[i])
    return top


cdef inline void normalise(const float *alm, const float *norm, float *out,
                           long count) noexcept nogil:
    cdef long l
    for l in range(count):
        out[2 * l], out[2 * l + 1] = alm[2 * l] * norm[l], alm[2 * l + 1] * norm[l]
