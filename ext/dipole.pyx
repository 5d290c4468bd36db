"""Project a RING map on (1, x, y, z), and subtract a sum of those, over its kept pixels.

A ring goes in blocks of BLOCK pixels. A pixel's longitude is its block's plus its lane's, so the
addition theorem stands in for a table of directions. Rings are rows of (cos theta, sin theta,
cos phi_0, sin phi_0, cos step, sin step), and `starts` has one entry more than there are rings.
"""

from libc.stdint cimport int64_t, uint8_t

from simd cimport prefetch

cdef enum:
    BLOCK = 64
    AHEAD = 16 * BLOCK

cdef struct Turn:
    double cos
    double sin


cdef inline Turn add(Turn first, Turn second) noexcept nogil:
    return Turn(
        first.cos * second.cos - first.sin * second.sin,
        first.sin * second.cos + first.cos * second.sin,
    )


cdef inline Turn fill_lanes(Turn step, double* cosines, double* sines) noexcept nogil:
    """Tabulate each lane's turn from the start of its block, and return a whole block's."""
    cdef Py_ssize_t filled = 1, lane
    cdef Turn turn
    cosines[0], sines[0] = 1, 0
    while filled < BLOCK:
        for lane in range(filled):
            turn = add(Turn(cosines[lane], sines[lane]), step)
            cosines[filled + lane], sines[filled + lane] = turn.cos, turn.sin
        filled, step = 2 * filled, add(step, step)
    return step


cdef inline void fetch_ahead(const float* pixels, const uint8_t* kept) noexcept nogil:
    cdef Py_ssize_t lane
    for lane in range(0, BLOCK, 16):
        prefetch(pixels + AHEAD + lane)
    prefetch(kept + AHEAD)


cdef inline void select(
    const float* values, const uint8_t* kept, Py_ssize_t size, float* selected
) noexcept nogil:
    cdef Py_ssize_t lane
    cdef float value
    for lane in range(size):
        value = values[lane]
        selected[lane] = value if kept[lane] else 0


def project(
    const float[::1] sky, const uint8_t[::1] kept, const int64_t[::1] starts,
    const double[:, ::1] rings,
):
    """Return the sums of the map times 1, x, y and z over the kept pixels of these rings."""
    cdef double cosines[BLOCK]
    cdef double sines[BLOCK]
    cdef double plain[BLOCK]
    cdef double with_cos[BLOCK]
    cdef double with_sin[BLOCK]
    cdef float values[BLOCK]
    cdef double monopole = 0, x = 0, y = 0, z = 0
    cdef Py_ssize_t ring, start, size, lane
    cdef Turn block, stride, turned
    with nogil:
        for ring in range(rings.shape[0]):
            stride = fill_lanes(Turn(rings[ring, 4], rings[ring, 5]), cosines, sines)
            block = Turn(rings[ring, 2], rings[ring, 3])
            for lane in range(BLOCK):
                plain[lane] = with_cos[lane] = with_sin[lane] = 0
            start = starts[ring]
            while start < starts[ring + 1]:
                size = min(starts[ring + 1] - start, BLOCK)
                fetch_ahead(&sky[start], &kept[start])
                select(&sky[start], &kept[start], size, values)
                for lane in range(size):
                    plain[lane] += values[lane]
                    with_cos[lane] += values[lane] * block.cos
                    with_sin[lane] += values[lane] * block.sin
                start, block = start + BLOCK, add(block, stride)
            for lane in range(BLOCK):
                turned = add(Turn(with_cos[lane], with_sin[lane]), Turn(cosines[lane], sines[lane]))
                monopole += plain[lane]
                x += rings[ring, 1] * turned.cos
                y += rings[ring, 1] * turned.sin
                z += rings[ring, 0] * plain[lane]
    return monopole, x, y, z


def subtract(
    const float[::1] sky, const uint8_t[::1] kept, const int64_t[::1] starts,
    const double[:, ::1] rings, float[::1] out, double monopole, double x, double y, double z,
):
    """Write the map less this monopole and dipole to these rings of `out`; zero where masked."""
    cdef double cosines[BLOCK]
    cdef double sines[BLOCK]
    cdef float values[BLOCK]
    cdef const float* pixels
    cdef double level
    cdef Py_ssize_t ring, start, size, lane
    cdef Turn wave, stride
    with nogil:
        for ring in range(rings.shape[0]):
            stride = fill_lanes(Turn(rings[ring, 4], rings[ring, 5]), cosines, sines)
            level = monopole + z * rings[ring, 0]
            wave = add(
                Turn(x * rings[ring, 1], -y * rings[ring, 1]), Turn(rings[ring, 2], rings[ring, 3])
            )
            start = starts[ring]
            while start < starts[ring + 1]:
                size, pixels = min(starts[ring + 1] - start, BLOCK), &sky[start]
                fetch_ahead(pixels, &kept[start])
                for lane in range(size):
                    values[lane] = <float>(
                        pixels[lane] - level - wave.cos * cosines[lane] + wave.sin * sines[lane]
                    )
                select(values, &kept[start], size, &out[start])
                start, wave = start + BLOCK, add(wave, stride)
