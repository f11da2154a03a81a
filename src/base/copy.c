#include "base/copy.h"

#include "base/cores.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))

enum { LINE = 64, CLAIM_AHEAD = 512 };

AVX2 static inline void copy_line(char *to, const char *from)
{
    __m256i low = _mm256_loadu_si256((const __m256i *)from),
            high = _mm256_loadu_si256((const __m256i *)from + 1);
    _mm256_storeu_si256((__m256i *)to, low);
    _mm256_storeu_si256((__m256i *)to + 1, high);
}

AVX2 static inline void stream_line(char *to, const char *from)
{
    __m256i low = _mm256_loadu_si256((const __m256i *)from),
            high = _mm256_loadu_si256((const __m256i *)from + 1);
    _mm256_stream_si256((__m256i *)to, low);
    _mm256_stream_si256((__m256i *)to + 1, high);
}

/* The first and last lines overlap the middle, whose stores are aligned. */
AVX2 static void copy_avx2(char *to, const char *from, size_t bytes, hk_copy_style style)
{
    size_t done = LINE - (uintptr_t)to % LINE;
    copy_line(to, from);
    if (style == HK_COPY_OVER_SHARED) {
        for (; done + CLAIM_AHEAD < bytes; done += LINE) {
            hk_claim_line(to + done + CLAIM_AHEAD);
            copy_line(to + done, from + done);
        }
    } else if (style == HK_COPY_PAST_CACHE) {
        for (; done + LINE <= bytes; done += LINE)
            stream_line(to + done, from + done);
        _mm_sfence();
    }
    for (; done + 2 * LINE <= bytes; done += 2 * LINE) {
        copy_line(to + done, from + done);
        copy_line(to + done + LINE, from + done + LINE);
    }
    if (done + LINE < bytes)
        copy_line(to + done, from + done);
    if (done < bytes)
        copy_line(to + bytes - LINE, from + bytes - LINE);
}
#endif

void hk_copy_long(char *to, const char *from, size_t bytes, hk_copy_style style)
{
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2")) {
        copy_avx2(to, from, bytes, style);
        return;
    }
#endif
    (void)style;
    memcpy(to, from, bytes);
}
