/* The loops over l, for one m, one group of rings and up to FIELDS fields.
 *
 * p_{l+1} = step_l (1 - y) p_l - p_{l-1}, with y = 1 - cos(theta). l - m starts even, and the loops
 * take an even and an odd l in each turn. Even terms are the same on a ring and its mirror image, and
 * odd ones change sign, so `parts` is [field][even, odd][real, imaginary][block].
 */
#pragma once
#include "simd.h"

#define FIELDS 3
#define GROUP_BLOCKS (REGISTERS / 16)

SPECIALISED void advance(vfloat *older, const vfloat *newer, const vfloat *y, float step) {
  UNROLLED(b, GROUP_BLOCKS) older[b] = (step - step * y[b]) * newer[b] - older[b];
}

SPECIALISED void sum_fields(const int fields, long count, const float *step, const vfloat *y,
                            const vfloat *start, const float *terms, long stride, vfloat *parts) {
  vfloat p[2][GROUP_BLOCKS], sum[FIELDS][2][2][GROUP_BLOCKS] = {{{{{0}}}}};
  UNROLLED(odd, 2) UNROLLED(b, GROUP_BLOCKS) p[odd][b] = start[odd * GROUP_BLOCKS + b];
  for (long l = 0; l < count; l += 2) UNROLLED(odd, 2) {
    UNROLLED(f, fields) UNROLLED(c, 2) UNROLLED(b, GROUP_BLOCKS)
      sum[f][odd][c][b] += terms[f * stride + 2 * (l + odd) + c] * p[odd][b];
    advance(p[odd], p[!odd], y, step[l + odd + 1]);
  }
  UNROLLED(f, fields) UNROLLED(odd, 2) UNROLLED(c, 2) UNROLLED(b, GROUP_BLOCKS)
    *parts++ = sum[f][odd][c][b];
}

SPECIALISED void project_fields(const int fields, long count, const float *step, const vfloat *y,
                                const vfloat *start, const float *windows, long stride,
                                const vfloat *parts, vfloat *restrict sums) {
  vfloat p[2][GROUP_BLOCKS], part[FIELDS][2][2][GROUP_BLOCKS];
  UNROLLED(odd, 2) UNROLLED(b, GROUP_BLOCKS) p[odd][b] = start[odd * GROUP_BLOCKS + b];
  UNROLLED(f, fields) UNROLLED(odd, 2) UNROLLED(c, 2) UNROLLED(b, GROUP_BLOCKS)
    part[f][odd][c][b] = *parts++;
  for (long l = 0; l < count; l += 2) UNROLLED(odd, 2) {
    UNROLLED(c, 2) {
      vfloat sum = sums[2 * (l + odd) + c];
      UNROLLED(b, GROUP_BLOCKS) {
        vfloat filtered = windows[2 * (l + odd)] * part[0][odd][c][b];
        UNROLLED(f, fields - 1)
          filtered += windows[(f + 1) * stride + 2 * (l + odd)] * part[f + 1][odd][c][b];
        sum += filtered * p[odd][b];
      }
      sums[2 * (l + odd) + c] = sum;
    }
    advance(p[odd], p[!odd], y, step[l + odd + 1]);
  }
}

#define WITH_FIELD_COUNT(loop, fields, ...) \
  ((fields) == 1 ? loop(1, __VA_ARGS__) : (fields) == 2 ? loop(2, __VA_ARGS__) : loop(3, __VA_ARGS__))
#define sum_over_l(fields, ...) WITH_FIELD_COUNT(sum_fields, fields, __VA_ARGS__)
#define project_on_l(fields, ...) WITH_FIELD_COUNT(project_fields, fields, __VA_ARGS__)
