"""How rough a map is in each block of a tile, at each scale, for the data checks.

A masked pixel is NaN here, so any difference or mean that touches one drops out by itself.
"""

from libc.math cimport NAN
from libc.stdint cimport int32_t, uint8_t

from tiles cimport AREA, SIDE, gather_tile

cdef int IDENTITY[SIDE]
IDENTITY[:] = list(range(SIDE))

# Running sums down the columns of one row of blocks.
cdef struct Columns:
    float squares[SIDE]
    float counts[SIDE]


cdef inline void add_details(const float* row, Py_ssize_t half, Columns* columns) noexcept nogil:
    """Add two rows' finest HEALPix-wavelet details: each kept pixel less its four's mean."""
    cdef Py_ssize_t x, child
    cdef float four[4]
    cdef float count, mean, squares
    for x in range(half):
        four[0], four[1] = row[2 * x], row[2 * x + 1]
        four[2], four[3] = row[SIDE + 2 * x], row[SIDE + 2 * x + 1]
        count = mean = squares = 0
        for child in range(4):
            count += kept_or_zero(four[child], 1)
            mean += kept_or_zero(four[child], four[child])
        mean /= count + <float>1e-30
        for child in range(4):
            squares += kept_or_zero(four[child], (four[child] - mean) * (four[child] - mean))
        columns.squares[x] += squares
        columns.counts[x] += count


cdef inline void add_laplacians(const float* row, Py_ssize_t side, Columns* columns) noexcept nogil:
    """Add a row's squared five-point Laplacians, but for the two at the tile's edges."""
    cdef Py_ssize_t x
    cdef float value
    for x in range(1, side - 1):
        value = row[x - 1] + row[x + 1] + row[x - SIDE] + row[x + SIDE] - <float>4 * row[x]
        columns.squares[x] += kept_or_zero(value, value * value)
        columns.counts[x] += kept_or_zero(value, 1)


cdef inline float kept_or_zero(float pixel, float value) noexcept nogil:
    return value if pixel == pixel else 0


cdef void flush(Columns* columns, Py_ssize_t side, Py_ssize_t block, double* sums) noexcept nogil:
    """Move the columns' sums into the (blocks, 2) of one row of blocks."""
    cdef Py_ssize_t first, x
    for first in range(side // block):
        for x in range(first * block, (first + 1) * block):
            sums[2 * first] += columns.squares[x]
            sums[2 * first + 1] += columns.counts[x]
            columns.squares[x] = columns.counts[x] = 0


cdef void halve(float* pixels, Py_ssize_t half) noexcept nogil:
    """Replace the tile's corner by the means of four pixels."""
    cdef Py_ssize_t x, y
    cdef float means[SIDE]
    cdef const float* row
    for y in range(half):
        row = pixels + 2 * y * SIDE
        for x in range(half):
            means[x] = row[2 * x] + row[2 * x + 1] + row[SIDE + 2 * x] + row[SIDE + 2 * x + 1]
        for x in range(half):
            pixels[y * SIDE + x] = <float>0.25 * means[x]


def sum_tiles(
    const float[::1] sky, Py_ssize_t nside, const int32_t[::1] tiles, const uint8_t[:, :, ::1] kept,
    double[:, :, :, :, ::1] sums,
):
    """Add to the (tiles, 1 + levels, blocks in y, blocks in x, 2) sums of squares, and their counts.

    The finest detail comes first. The Laplacian follows, of the map and then of each halving of it.
    `kept` is the (tiles, y, x) mask.
    """
    cdef Py_ssize_t full = kept.shape[1], blocks = sums.shape[2], last = tiles.shape[0] - 1
    cdef Py_ssize_t t, level, side, block, x, y
    cdef float pixels[AREA]
    cdef float pixel
    cdef const uint8_t* keep
    cdef Columns columns
    for x in range(SIDE):
        columns.squares[x] = columns.counts[x] = 0
    with nogil:
        for t in range(tiles.shape[0]):
            gather_tile(
                &sky[0], nside, full, tiles[t], tiles[min(t + 1, last)], IDENTITY, SIDE, pixels
            )
            for y in range(full):
                keep = &kept[t, y, 0]
                for x in range(full):
                    pixel = pixels[y * SIDE + x]
                    pixels[y * SIDE + x] = pixel if keep[x] else <float>NAN
            side, block = full // 2, full // blocks // 2
            for y in range(side):
                add_details(pixels + 2 * y * SIDE, side, &columns)
                if (y + 1) % block == 0:
                    flush(&columns, side, block, &sums[t, 0, y // block, 0, 0])
            for level in range(sums.shape[1] - 1):
                side, block = full >> level, (full // blocks) >> level
                for y in range(side):
                    if 0 < y < side - 1:
                        add_laplacians(pixels + y * SIDE, side, &columns)
                    if (y + 1) % block == 0:
                        flush(&columns, side, block, &sums[t, 1 + level, y // block, 0, 0])
                halve(pixels, side // 2)
