/* Builds the AVX-512 source for the baseline CPU, and offers it in place of dispatch.c. */

/* Short buffers go to the AVX2 set, which this CPU may lack too. */
#define hk_kernels_avx2 hk_kernels_portable
#include "reduce/avx512.c" // NOLINT(bugprone-suspicious-include)

const hk_kernels *hk_kernels_available(int index)
{
    return index == 0 ? &hk_kernels_avx512 : NULL;
}
