/* sums[r][c] += sum over a tile's columns of left[r] * middle * right[c], held in registers. */
#pragma once
#include "simd.h"

#define TILE 32
#define MOST_ROWS (REGISTERS == 32 ? 4 : 3)
#define MOST_COLUMNS (REGISTERS == 32 ? 6 : 4)

SPECIALISED void add_fixed(const int rows, const int columns, const vfloat *left,
                           const vfloat *middle, const vfloat *right, vfloat *sums, long stride) {
  vfloat sum[MOST_ROWS][MOST_COLUMNS] = {{{0}}}, pair[MOST_ROWS];
  for (int p = 0; p < TILE; p++) {
    UNROLLED(r, rows) pair[r] = left[r * TILE + p] * middle[p];
    UNROLLED(c, columns) UNROLLED(r, rows) sum[r][c] += pair[r] * right[c * TILE + p];
  }
  UNROLLED(r, rows) UNROLLED(c, columns) sums[r * stride + c] += sum[r][c];
}

#define SHAPE(r, c)                                                                        \
  case r * 8 + c:                                                                          \
    if (r <= MOST_ROWS && c <= MOST_COLUMNS) add_fixed(r, c, left, middle, right, sums, stride); \
    break;
#define SHAPES(r) SHAPE(r, 1) SHAPE(r, 2) SHAPE(r, 3) SHAPE(r, 4) SHAPE(r, 5) SHAPE(r, 6)

static void add_products(int rows, int columns, const vfloat *left, const vfloat *middle,
                         const vfloat *right, vfloat *sums, long stride) {
  switch (rows * 8 + columns) { SHAPES(1) SHAPES(2) SHAPES(3) SHAPES(4) }
}
