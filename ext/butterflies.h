/* One in-place pass of LANES Fourier transforms side by side.
 *
 * Forward passes decimate in frequency and backward ones are their adjoints, so a spectrum is always
 * in digit-reversed order and a convolution needs no reordering.
 */
#pragma once
#include "simd.h"

typedef struct { vfloat re, im; } vcomplex;

/* In place of a braced initialiser, in which GCC 8 and 9 reject may_alias vectors. */
SPECIALISED vcomplex complex_of(vfloat re, vfloat im) {
  vcomplex z;
  z.re = re, z.im = im;
  return z;
}

SPECIALISED vcomplex plus(vcomplex a, vcomplex b) { return complex_of(a.re + b.re, a.im + b.im); }
SPECIALISED vcomplex minus(vcomplex a, vcomplex b) { return complex_of(a.re - b.re, a.im - b.im); }

/* a b, or a conj(b). */
SPECIALISED vcomplex times(vcomplex a, vcomplex b, const int conjugate) {
  return conjugate ? complex_of(a.re * b.re + a.im * b.im, a.im * b.re - a.re * b.im)
                   : complex_of(a.re * b.re - a.im * b.im, a.im * b.re + a.re * b.im);
}

/* The pair a - i b and a + i b, in the other order for a backward transform. */
SPECIALISED void quarter_turns(vcomplex a, vcomplex b, vcomplex *x, vcomplex *y, const int backward) {
  *(backward ? y : x) = complex_of(a.re + b.im, a.im - b.re);
  *(backward ? x : y) = complex_of(a.re - b.im, a.im + b.re);
}

SPECIALISED void small_transform(vcomplex *x, const int radix, const int backward) {
  vcomplex first = x[0];
  if (radix == 2) {
    x[0] = plus(first, x[1]), x[1] = minus(first, x[1]);
  } else if (radix == 3) {
    const float sine = 0.8660254037844386f;
    vcomplex sum = plus(x[1], x[2]), gap = minus(x[1], x[2]);
    x[0] = plus(first, sum);
    quarter_turns(complex_of(first.re - 0.5f * sum.re, first.im - 0.5f * sum.im),
                  complex_of(sine * gap.re, sine * gap.im), x + 1, x + 2, backward);
  } else {
    vcomplex even = plus(first, x[2]), odd = plus(x[1], x[3]);
    quarter_turns(minus(first, x[2]), minus(x[1], x[3]), x + 1, x + 3, backward);
    x[0] = plus(even, odd), x[2] = minus(even, odd);
  }
}

SPECIALISED void butterfly(vcomplex *data, long gap, const vcomplex *turn, const int radix,
                           const int backward) {
  vcomplex x[4];
  UNROLLED(r, radix) x[r] = data[r * gap];
  if (turn && backward) UNROLLED(r, radix - 1) x[r + 1] = times(x[r + 1], turn[r], 1);
  small_transform(x, radix, backward);
  if (turn && !backward) UNROLLED(r, radix - 1) x[r + 1] = times(x[r + 1], turn[r], 0);
  UNROLLED(r, radix) data[r * gap] = x[r];
}

/* Split each `span` of the `count` points in `radix`. roots[k * stride] is exp(-2 pi i k / span). */
SPECIALISED void radix_pass(vcomplex *data, long count, long span, const float (*roots)[2],
                            long stride, const int radix, const int backward) {
  long gap = span / radix;
  for (long i = 0; i < count; i += span) butterfly(data + i, gap, 0, radix, backward);
  for (long k = 1; k < gap; k++) {
    vcomplex turn[3];
    UNROLLED(r, radix - 1) {
      const float *root = roots[(r + 1) * k * stride];
      turn[r] = complex_of(splat(root[0]), splat(root[1]));
    }
    for (long i = k; i < count; i += span) butterfly(data + i, gap, turn, radix, backward);
  }
}

static void fourier_pass(vcomplex *data, long count, long span, const void *roots, long stride,
                         int radix, int backward) {
  UNROLLED(r, 3) UNROLLED(b, 2)
    if (radix == r + 2 && backward == b) radix_pass(data, count, span, roots, stride, r + 2, b);
}
