"""Square tiles of HEALPix's NESTED grid, gathered from a RING map."""

from simd cimport prefetch

cdef enum:
    SIDE = 64  # a tile of float32 pixels stays in the L1 cache
    AREA = SIDE * SIDE

# A tile's southern pixel: its ring, its face's longitude in 45° steps, and its x - y in the face.
cdef struct Corner:
    Py_ssize_t ring, octant, east

# A tile's diagonal lies on one ring, where its column x is pixel offset + x. That is negative
# west of longitude zero, which only the equatorial rings' tiles cross.
cdef struct Diagonal:
    Py_ssize_t ring_start, offset


cdef inline Py_ssize_t even_bits(Py_ssize_t index) noexcept nogil:
    cdef Py_ssize_t packed = 0, bit
    for bit in range(16):
        packed |= ((index >> 2 * bit) & 1) << bit
    return packed


cdef inline Corner corner_of(Py_ssize_t tile, Py_ssize_t side, Py_ssize_t nside) noexcept nogil:
    cdef Py_ssize_t face = tile * side * side // (nside * nside)
    cdef Py_ssize_t within = tile * side * side % (nside * nside)
    cdef Py_ssize_t x = even_bits(within), y = even_bits(within >> 1)
    return Corner((2 + face // 4) * nside - x - y - 1, 2 * (face % 4) + (face // 4 != 1), x - y)


cdef inline Diagonal diagonal_of(Corner corner, Py_ssize_t index, Py_ssize_t nside) noexcept nogil:
    cdef Py_ssize_t ring = corner.ring - index, quarter = min(ring, nside, 4 * nside - ring)
    cdef Py_ssize_t start, shifted = 0
    if ring < nside:
        start = 2 * quarter * (quarter - 1)
    elif ring > 3 * nside:
        start = 12 * nside * nside - 2 * quarter * (quarter + 1)
    else:
        start = 2 * nside * (nside - 1) + 4 * nside * (ring - nside)
        shifted = (ring - nside) & 1
    return Diagonal(start, (corner.octant * quarter + corner.east - index + shifted - 1) >> 1)


cdef inline void gather_tile(
    const float* sky, Py_ssize_t nside, Py_ssize_t side, Py_ssize_t tile, Py_ssize_t next_tile,
    const int* place, int y_factor, float* pixels,
) noexcept nogil:
    """Copy a tile of a RING map to pixels[place[x] + y_factor place[y]], and start on the next."""
    cdef Corner corner = corner_of(tile, side, nside), ahead = corner_of(next_tile, side, nside)
    cdef Diagonal diagonal
    cdef const float* row
    cdef Py_ssize_t index, first, last, wrap, x
    for index in range(2 * side - 1):
        first, last = max(0, index - side + 1), min(index + 1, side)
        # The processor cannot foresee these short runs, and waiting for them would take most time.
        diagonal = diagonal_of(ahead, index, nside)
        row = sky + diagonal.ring_start + diagonal.offset
        for x in range(first, last, 16):
            prefetch(row + x)
        prefetch(row + last - 1)

        diagonal = diagonal_of(corner, index, nside)
        row = sky + diagonal.ring_start + diagonal.offset
        wrap = min(max(first, -diagonal.offset), last)
        for x in range(first, wrap):
            pixels[place[x] + y_factor * place[index - x]] = row[x + 4 * nside]
        for x in range(wrap, last):
            pixels[place[x] + y_factor * place[index - x]] = row[x]
