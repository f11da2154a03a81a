/* Stands in for the few intrinsics that src/reduce/avx512.c uses, so that its source runs on any CPU. The
 * compiler splits the rest, which is generic 64-byte vectors, into what the CPU has. */
#ifndef TEST_IMMINTRIN_H
#define TEST_IMMINTRIN_H

#include "support/oracle.h"

typedef long long __m256i __attribute__((vector_size(32)));
typedef long long __m512i __attribute__((vector_size(64)));
typedef float __m512 __attribute__((vector_size(64)));
typedef uint16_t sixteen_halves __attribute__((vector_size(32)));

#define _MM_FROUND_TO_NEAREST_INT 0

static inline __m512i _mm512_setzero_si512(void)
{
    return (__m512i){0};
}

static inline __m256i _mm512_extracti64x4_epi64(__m512i all, int half)
{
    return (__m256i){all[4 * half], all[4 * half + 1], all[4 * half + 2], all[4 * half + 3]};
}

static inline __m256i _mm512_castsi512_si256(__m512i all)
{
    return _mm512_extracti64x4_epi64(all, 0);
}

static inline __m512i _mm512_inserti64x4(__m512i all, __m256i inserted, int half)
{
    for (int i = 0; i < 4; i++)
        all[4 * half + i] = inserted[i];
    return all;
}

static inline __m512 _mm512_cvtph_ps(__m256i bits)
{
    sixteen_halves halves = (sixteen_halves)bits;
    __m512 floats = {0};
    for (int i = 0; i < 16; i++)
        floats[i] = (float)oracle_decode(HOCKET_F16, halves[i]);
    return floats;
}

static inline __m256i _mm512_cvtps_ph(__m512 floats, int rounding)
{
    if (rounding != _MM_FROUND_TO_NEAREST_INT)
        __builtin_trap();
    sixteen_halves halves = {0};
    for (int i = 0; i < 16; i++)
        halves[i] = (uint16_t)oracle_encode(HOCKET_F16, floats[i]);
    return (__m256i)halves;
}

#endif
