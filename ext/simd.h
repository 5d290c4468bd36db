/* The vector type of this build. In every harmonic kernel a lane is one north-south pair of rings. */
#pragma once
#include <stddef.h>

#if defined(__AVX512F__)
#define LANES 16
#define REGISTERS 32
#elif defined(__AVX2__)
#define LANES 8
#define REGISTERS 16
#elif defined(__aarch64__)
#define LANES 4
#define REGISTERS 32
#else
#define LANES 4
#define REGISTERS 16
#endif

typedef float vfloat __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

/* Loops over compile-time sizes must unroll, or their arrays leave the registers. */
#define SPECIALISED static inline __attribute__((always_inline))
#define UNROLLED(i, n) _Pragma("GCC unroll 8") for (int i = 0; i < (n); i++)

/* The first whole vector in memory that has LANES floats to spare. */
SPECIALISED vfloat *aligned(float *memory) {
  return (vfloat *)((size_t)(memory + LANES - 1) & ~(sizeof(vfloat) - 1));
}

SPECIALISED vfloat splat(float value) { return value - (vfloat){0}; }

SPECIALISED float lane_sum(vfloat v) {
  typedef float quad __attribute__((vector_size(16)));
  union { vfloat whole; quad part[LANES / 4]; } split = {v};
  quad sum = {0};
  UNROLLED(i, LANES / 4) sum += split.part[i];
  return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}
