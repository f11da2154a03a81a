/* Kernels for AVX2 with F16C. */
#define VECTOR_BYTES 32
#define SET hk_kernels_avx2
#define SET_NAME "avx2"
#define NARROWER_SET hk_kernels_portable
#include "reduce/kernel_set.h"

#include <immintrin.h>

static inline vector widen_f16(vector elements, int part)
{
    __m256i all = (__m256i)elements;
    return (vector)_mm256_cvtph_ps(part == 0 ? _mm256_castsi256_si128(all)
                                             : _mm256_extracti128_si256(all, 1));
}

static inline vector narrow_f16(vector accumulator, int part)
{
    __m128i half = _mm256_cvtps_ph((__m256)accumulator, _MM_FROUND_TO_NEAREST_INT);
    __m256i zero = _mm256_setzero_si256();
    return (vector)(part == 0 ? _mm256_inserti128_si256(zero, half, 0)
                              : _mm256_inserti128_si256(zero, half, 1));
}
