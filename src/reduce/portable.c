/* Kernels with no intrinsics, for the architecture's baseline. */
#define VECTOR_BYTES 16
#define SET hk_kernels_portable
#define SET_NAME "portable"
#include "reduce/kernel_set.h"

static const small_float f16 = {16, 10, 15, .largest_finite = 0x7bff, .overflow = 0x7c00, .nan = 0x7e00};

static inline vector widen_f16(vector elements, int part)
{
    return widen_small(&f16, elements, part);
}

static inline vector narrow_f16(vector accumulator, int part)
{
    return narrow_small(&f16, accumulator, part);
}
