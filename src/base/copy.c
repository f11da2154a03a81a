#include "base/copy.h"

#include <stdint.h>

#if defined(__x86_64__)
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))

AVX2 static inline __m256i load(const char *from)
{
    return _mm256_loadu_si256((const __m256i *)from);
}

AVX2 static inline void store(char *to, __m256i value)
{
    _mm256_storeu_si256((__m256i *)to, value);
}

AVX2 static inline void copy_line(char *to, const char *from)
{
    __m256i low = load(from), high = load(from + 32);
    store(to, low);
    store(to + 32, high);
}

AVX2 static void copy_avx2(char *to, const char *from, size_t bytes)
{
    copy_line(to, from);
    size_t done = -(uintptr_t)to % 64;
    for (; done + 128 <= bytes; done += 128) {
        copy_line(to + done, from + done);
        copy_line(to + done + 64, from + done + 64);
    }
    if (done + 64 < bytes)
        copy_line(to + done, from + done);
    copy_line(to + bytes - 64, from + bytes - 64);
}

AVX2 static void stream_avx2(char *to, const char *from, size_t bytes)
{
    size_t done = -(uintptr_t)to % 64;
    memcpy(to, from, done);
    for (; done + 64 <= bytes; done += 64) {
        __m256i low = load(from + done), high = load(from + done + 32);
        _mm256_stream_si256((__m256i *)(to + done), low);
        _mm256_stream_si256((__m256i *)(to + done + 32), high);
    }
    memcpy(to + done, from + done, bytes - done);
    _mm_sfence();
}

AVX2 static void twice_avx2(char *staged, char *to, const char *from, size_t bytes)
{
    size_t done = 0;
    for (; done + 64 <= bytes; done += 64) {
        __m256i low = load(from + done), high = load(from + done + 32);
        store(staged + done, low);
        store(staged + done + 32, high);
        store(to + done, low);
        store(to + done + 32, high);
    }
    memcpy(staged + done, from + done, bytes - done);
    memcpy(to + done, from + done, bytes - done);
}
#endif

void hk_copy_long(char *to, const char *from, size_t bytes)
{
    if (__builtin_cpu_supports("avx2"))
        copy_avx2(to, from, bytes);
    else
        memcpy(to, from, bytes);
}

void hk_copy_past_cache(char *to, const char *from, size_t bytes)
{
    if (bytes > HK_SHORT_COPY && __builtin_cpu_supports("avx2"))
        stream_avx2(to, from, bytes);
    else
        memcpy(to, from, bytes);
}

void hk_copy_twice_long(char *staged, char *to, const char *from, size_t bytes)
{
    twice_avx2(staged, to, from, bytes);
}
