cdef extern from "simd.h" nogil:
    enum: LANES
    # Declared as a number, so that Cython passes + - * on to the C compiler's vector type.
    ctypedef float vfloat
    vfloat *aligned(float *memory)
    vfloat splat(float value)
    float lane_sum(vfloat v)
    void prefetch "__builtin_prefetch"(const void *memory)
