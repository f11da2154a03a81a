/* Kernels for the NEON of every aarch64 CPU. */
#define VECTOR_BYTES 16
#define SET hk_kernels_neon
#define SET_NAME "neon"
#define NARROWER_SET hk_kernels_portable
#include "reduce/kernel_set.h"

#include <arm_neon.h>

static inline vector widen_f16(vector elements, int part)
{
    float16x8_t all = (float16x8_t)elements;
    return (vector)vcvt_f32_f16(part == 0 ? vget_low_f16(all) : vget_high_f16(all));
}

static inline vector narrow_f16(vector accumulator, int part)
{
    float16x4_t half = vcvt_f16_f32((float32x4_t)accumulator);
    float16x4_t zero = vcreate_f16(0);
    return (vector)(part == 0 ? vcombine_f16(half, zero) : vcombine_f16(zero, half));
}
