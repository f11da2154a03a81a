/* Runs the checks in a cross build, which has no cmocka to link. */
#include "checks.h"
#include "reduce/reduce.h"

#include <stdio.h>
#include <string.h>

int main(void)
{
    if (strcmp(hk_kernels_available(0)->name, "neon") != 0) {
        puts("FAILED: neon is not the first kernel set");
        return 1;
    }
    bool all_passed = true;
    for (int i = 0; i < CHECK_COUNT; i++) {
        bool passed = checks[i].passes();
        printf("%s: %s\n", passed ? "ok" : "FAILED", checks[i].name);
        all_passed &= passed;
    }
    return !all_passed;
}
