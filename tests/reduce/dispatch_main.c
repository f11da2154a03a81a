/* Checks that dispatch.c offers exactly the sets named by the arguments. The sets here have names and no
 * kernels, which keeps this program small and free of sanitizers, so that qemu can run it as any CPU. */
#include "reduce/sets.h"

#include <stdio.h>
#include <string.h>

const hk_kernels hk_kernels_portable = {.name = "portable"};
const hk_kernels hk_kernels_avx2 = {.name = "avx2"};
const hk_kernels hk_kernels_avx512 = {.name = "avx512"};

int main(int argc, char **argv)
{
    for (int i = 0; i < argc; i++) {
        const char *offered = hk_kernels_available(i) ? hk_kernels_available(i)->name : "none";
        const char *wanted = i + 1 < argc ? argv[i + 1] : "none";
        if (strcmp(offered, wanted) != 0) {
            fprintf(stderr, "set %d is %s, not %s\n", i, offered, wanted);
            return 1;
        }
    }
    return hk_kernels_available(-1) != NULL;
}
