/* Every kernel set. Only those of the target architecture are built, and only dispatch.c may hand one out. */
#ifndef HK_REDUCE_SETS_H
#define HK_REDUCE_SETS_H

#include "reduce/reduce.h"

#pragma GCC visibility push(hidden)
extern const hk_kernels hk_kernels_portable, hk_kernels_avx2, hk_kernels_avx512, hk_kernels_neon;
#pragma GCC visibility pop

#endif
