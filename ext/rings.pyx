"""The Fourier half of a spherical transform, on one block of LANES ring pairs.

A north ring and its mirror image are the real and imaginary parts of one complex transform.
`pixels` is (fields, positions, 2, LANES). Where the rings of a block differ in length, each lane is a
chirp-z transform, so that they can still share one FFT.
"""

import numpy as np

from libc.string cimport memset

from simd cimport LANES, vfloat

cdef extern from "butterflies.h" nogil:
    ctypedef struct vcomplex:
        vfloat re
        vfloat im
    vcomplex plus(vcomplex a, vcomplex b)
    vcomplex times(vcomplex a, vcomplex b, bint conjugate)
    void fourier_pass(vcomplex *data, long count, long span, const void *roots, long stride,
                      int radix, bint backward)

cdef enum:
    CACHED_BYTES = 24576  # a transform this small stays in the first-level cache
    STRIP = 16  # positions copied at a time between a map and a block


cdef inline int radix_of(long span) noexcept nogil:
    if span % 3 == 0:
        return 3
    return 4 if span % 4 == 0 else 2


cdef class Fourier:
    """An unnormalised transform of a length 2^a 3^b."""

    cdef readonly long length
    cdef float[::1] roots
    cdef int[::1] place  # of each frequency, in digit-reversed order

    def __init__(self, long length):
        cdef long k, rest, span
        self.length = length
        angles = -2 * np.pi / length * np.arange(length)
        self.roots = np.exp(1j * angles).astype(np.complex64).view(np.float32)
        self.place = np.zeros(length, np.intc)
        for k in range(length):
            rest, span = k, length
            while span > 1:
                self.place[k] += rest % radix_of(span) * (span // radix_of(span))
                rest, span = rest // radix_of(span), span // radix_of(span)

    cdef void run(self, vcomplex *data, long count, long span, bint backward) noexcept nogil:
        if span == 1:
            return
        cdef int radix = radix_of(span)
        cdef long part, piece = span // radix
        if not backward:
            fourier_pass(data, count, span, &self.roots[0], self.length // span, radix, False)
        if count * sizeof(vcomplex) <= CACHED_BYTES:
            self.run(data, count, piece, backward)
        else:
            for part in range(radix):
                self.run(data + part * piece, piece, piece, backward)
        if backward:
            fourier_pass(data, count, span, &self.roots[0], self.length // span, radix, True)

    def forward(self, float[:, :, ::1] data):
        """Transform (length, 2, LANES) in place, into digit-reversed order."""
        self.run(<vcomplex *>&data[0, 0, 0], self.length, self.length, False)


cdef class Block:
    """Transforms between the phases and the pixels of one block.

    `turn` is (2 m_limit + 1, 2, LANES): the factor on each m from -m_limit up. A chirp-z block also
    has the spectrum of its convolution kernel and the factor on each position; others have None.
    """

    cdef readonly long positions, m_limit
    cdef readonly Fourier fourier
    cdef const float[:, :, ::1] turn, kernel, chirp
    cdef bint chirped

    def __init__(self, Fourier fourier, long positions, turn, kernel=None, chirp=None):
        self.fourier, self.positions, self.m_limit = fourier, positions, len(turn) // 2
        self.turn, self.kernel, self.chirp, self.chirped = turn, kernel, chirp, kernel is not None

    cdef inline long slot(self, long m) noexcept nogil:
        cdef long length = self.fourier.length
        while m < 0:
            m += length
        while m >= length:
            m -= length
        return m if self.chirped else self.fourier.place[m]

    cdef void convolve(self, vcomplex *data, bint adjoint) noexcept nogil:
        cdef long length = self.fourier.length
        self.fourier.run(data, length, length, False)
        scale(data, <vcomplex *>&self.kernel[0, 0, 0], data, length, adjoint)
        self.fourier.run(data, length, length, True)

    def synthesize(self, const float[:, :, :, ::1] phases, const int[::1] limits,
                   float[:, :, :, ::1] pixels, float[:, :, ::1] work):
        """Fill each field's pixels from its phases up to m = limits[field]."""
        cdef const vcomplex *turn = <vcomplex *>&self.turn[self.m_limit, 0, 0]
        cdef const vcomplex *ring
        cdef vcomplex *out
        cdef vcomplex *data
        cdef vcomplex term
        cdef long field, m, length = self.fourier.length
        with nogil:
            for field in range(limits.shape[0]):
                out = <vcomplex *>&pixels[field, 0, 0, 0]
                data = <vcomplex *>&work[0, 0, 0] if self.chirped else out
                memset(data, 0, length * sizeof(vcomplex))
                ring = <vcomplex *>&phases[field, 0, 0, 0]
                term.re, term.im = ring[0].re, ring[1].re
                data[0] = times(term, turn[0], False)
                for m in range(1, min(limits[field], self.m_limit) + 1):
                    ring += 2
                    term.re, term.im = ring[0].re - ring[1].im, ring[0].im + ring[1].re
                    add(&data[self.slot(m)], times(term, turn[m], False))
                    term.re, term.im = ring[0].re + ring[1].im, ring[1].re - ring[0].im
                    add(&data[self.slot(-m)], times(term, turn[-m], False))
                if self.chirped:
                    self.convolve(data, False)
                    scale(data, <vcomplex *>&self.chirp[0, 0, 0], out, self.positions, False)
                else:
                    self.fourier.run(data, length, length, True)

    def analyse(self, float[:, :, :, ::1] pixels, const float[::1] weights,
                float[:, :, :, ::1] phases, float[:, :, ::1] work):
        """Fill each field's phases from its pixels, times each ring's weight. Spoils the pixels."""
        cdef const vcomplex *turn = <vcomplex *>&self.turn[self.m_limit, 0, 0]
        cdef vfloat half = (<vfloat *>&weights[0])[0] * <float>0.5
        cdef vcomplex *ring
        cdef vcomplex *data
        cdef vcomplex up, down
        cdef long field, m, length = self.fourier.length
        with nogil:
            for field in range(pixels.shape[0]):
                data = <vcomplex *>&pixels[field, 0, 0, 0]
                if self.chirped:
                    scale(data, <vcomplex *>&self.chirp[0, 0, 0], <vcomplex *>&work[0, 0, 0],
                          self.positions, True)
                    data = <vcomplex *>&work[0, 0, 0]
                    memset(data + self.positions, 0, (length - self.positions) * sizeof(vcomplex))
                    self.convolve(data, True)
                else:
                    self.fourier.run(data, length, length, False)
                ring = <vcomplex *>&phases[field, 0, 0, 0]
                for m in range(self.m_limit + 1):
                    up = times(data[self.slot(m)], turn[m], True)
                    down = times(data[self.slot(-m)], turn[-m], True)
                    ring[0].re, ring[0].im = (up.re + down.re) * half, (up.im - down.im) * half
                    ring[1].re, ring[1].im = (up.im + down.im) * half, (down.re - up.re) * half
                    ring += 2


cdef inline void add(vcomplex *total, vcomplex term) noexcept nogil:
    total[0] = plus(total[0], term)


cdef inline void scale(const vcomplex *values, const vcomplex *factors, vcomplex *out, long count,
                       bint conjugate) noexcept nogil:
    cdef long i
    for i in range(count):
        out[i] = times(values[i], factors[i], conjugate)


def copy_to_map(const float[:, :, ::1] pixels, const long[:, ::1] starts,
                const long[:, ::1] lengths, float[::1] sky):
    """Write one field's pixels into a map. `starts` and `lengths` are (2, LANES)."""
    with nogil:
        exchange(<float *>&pixels[0, 0, 0], pixels.shape[0], &starts[0, 0], &lengths[0, 0],
                 &sky[0], True)


def copy_from_map(const float[::1] sky, const long[:, ::1] starts, const long[:, ::1] lengths,
                  float[:, :, ::1] pixels):
    """Read one field's pixels from a map, with zeros past the end of each ring."""
    with nogil:
        exchange(&pixels[0, 0, 0], pixels.shape[0], &starts[0, 0], &lengths[0, 0],
                 <float *>&sky[0], False)


cdef inline void exchange(float *pixels, long positions, const long *starts, const long *lengths,
                          float *sky, bint to_map) noexcept nogil:
    cdef long strip, first, ring, j
    for strip in range((positions + STRIP - 1) // STRIP):
        first = strip * STRIP
        if not to_map:
            memset(pixels + first * 2 * LANES, 0, min(STRIP, positions - first) * sizeof(vcomplex))
        for ring in range(2 * LANES):
            for j in range(first, min(first + STRIP, lengths[ring])):
                if to_map:
                    sky[starts[ring] + j] = pixels[j * 2 * LANES + ring]
                else:
                    pixels[j * 2 * LANES + ring] = sky[starts[ring] + j]
