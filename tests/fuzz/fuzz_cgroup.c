/* /proc/self/cgroup and the quota files. Zero bytes cut the input into the files that are opened, in turn.
 * No path is ever opened. */
#include "base/cores.h"
#include "fuzz/harness.h"

#include <stdio.h>
#include <string.h>

static fuzz_input files;
static bool serving;

FILE *__real_fopen(const char *path, const char *mode);

FILE *__wrap_fopen(const char *path, const char *mode)
{
    if (!serving)
        return __real_fopen(path, mode);
    REQUIRE(strcmp(path, "groups") == 0 || strncmp(path, "mount", strlen("mount")) == 0);
    const uint8_t *start = files.data;
    size_t length = 0;
    while (input_byte(&files))
        length++;
    return length ? fmemopen((void *)start, length, "r") : NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    files = (fuzz_input){data, size};
    serving = true;
    int32_t quota = hk_cores_quota("groups", "mount");
    serving = false;
    REQUIRE(quota >= 0);
    const uint8_t *second = size ? memchr(data, 0, size) : NULL;
    bool has_number = false;
    for (; second && second < data + size; second++)
        has_number |= *second >= '1' && *second <= '9';
    REQUIRE(has_number || quota == INT32_MAX);
    return 0;
}
