/* Kernels for AVX-512 F, BW, DQ and VL. */
#define VECTOR_BYTES 64
#define SET hk_kernels_avx512
#define SET_NAME "avx512"
#define NARROWER_SET hk_kernels_avx2
#include "reduce/kernel_set.h"

#include <immintrin.h>

static inline vector widen_f16(vector elements, int part)
{
    __m512i all = (__m512i)elements;
    return (vector)_mm512_cvtph_ps(part == 0 ? _mm512_castsi512_si256(all)
                                             : _mm512_extracti64x4_epi64(all, 1));
}

static inline vector narrow_f16(vector accumulator, int part)
{
    __m256i half = _mm512_cvtps_ph((__m512)accumulator, _MM_FROUND_TO_NEAREST_INT);
    __m512i zero = _mm512_setzero_si512();
    return (vector)(part == 0 ? _mm512_inserti64x4(zero, half, 0) : _mm512_inserti64x4(zero, half, 1));
}
