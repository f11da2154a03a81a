/* Kernels need the default floating-point mode: round to nearest even, subnormals kept, no traps. A caller
 * may be in another, as after loading a library built with -ffast-math, so bracket kernels with these two.
 * In the default mode they cost one register read between them. */
#ifndef HK_FLOAT_MODE_H
#define HK_FLOAT_MODE_H

#include <stdint.h>

#if defined(__x86_64__)

typedef uint32_t hk_float_mode; /* MXCSR */
enum { HK_FLOAT_MODE_DEFAULT = 0x1f80, HK_FLOAT_MODE_STATUS_FLAGS = 0x3f };

static inline hk_float_mode hk_float_mode_read(void)
{
    hk_float_mode mode;
    __asm__ volatile("stmxcsr %0" : "=m"(mode));
    return mode;
}

static inline void hk_float_mode_write(hk_float_mode mode)
{
    __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory");
}

#elif defined(__aarch64__)

typedef uint64_t hk_float_mode; /* FPCR; the status flags are in another register */
enum { HK_FLOAT_MODE_DEFAULT = 0, HK_FLOAT_MODE_STATUS_FLAGS = 0 };

static inline hk_float_mode hk_float_mode_read(void)
{
    hk_float_mode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void hk_float_mode_write(hk_float_mode mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

#else
#error "hocket supports x86-64 and aarch64; another architecture needs its floating-point mode added here"
#endif

static inline int hk_float_mode_is_default(hk_float_mode mode)
{
    return (mode & ~(hk_float_mode)HK_FLOAT_MODE_STATUS_FLAGS) == HK_FLOAT_MODE_DEFAULT;
}

static inline hk_float_mode hk_float_mode_enter(void)
{
    hk_float_mode saved = hk_float_mode_read();
    if (__builtin_expect(!hk_float_mode_is_default(saved), 0))
        hk_float_mode_write(HK_FLOAT_MODE_DEFAULT);
    return saved;
}

static inline void hk_float_mode_leave(hk_float_mode saved)
{
    if (__builtin_expect(!hk_float_mode_is_default(saved), 0))
        hk_float_mode_write(saved);
}

#endif
