"""Ask the processor which instruction sets it runs."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define HAS(feature) (__builtin_cpu_supports(feature) != 0)
    #else
    #define HAS(feature) 0
    #endif
    #define RUNS_AVX2 (HAS("avx2") && HAS("fma"))
    #define RUNS_AVX512 (HAS("avx512f") && HAS("avx512dq") && HAS("avx512vl") && HAS("avx512bw"))
    """
    const bint RUNS_AVX2, RUNS_AVX512


def instruction_sets():
    """Return the names of the builds that this processor runs, fastest first."""
    return ["avx512"] * RUNS_AVX512 + ["avx2"] * RUNS_AVX2 + ["baseline"]
