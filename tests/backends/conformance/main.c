/* One rank of the conformance suite, for any launcher. HOCKET_BACKEND picks the back end:
 *
 *     HOCKET_BACKEND=nccl hocket run -n 4 conformance cuda [PART]...
 *
 * Rank r takes device r, modulo the number that it sees. */
#include "suite.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const MEMORIES[] = {
    [HOCKET_MEMORY_HOST] = "host", [HOCKET_MEMORY_CUDA] = "cuda", [HOCKET_MEMORY_NPU] = "npu"};

int main(int argc, char **argv)
{
    size_t memory = 0;
    while (memory < COUNT_OF(MEMORIES) && (argc < 2 || strcmp(argv[1], MEMORIES[memory]) != 0))
        memory++;
    if (memory == COUNT_OF(MEMORIES)) {
        fprintf(stderr, "usage: conformance host|cuda|npu [PART]...\n");
        return 2;
    }
    device_load((hocket_memory)memory);
    hocket_comm *comm = NULL;
    CHECK_OK(hocket_init(NULL, &comm));
    job_name_rank(hocket_rank(comm));
    device_select(hocket_rank(comm));

    /* Neither a launcher that starts jobs of one rank nor a swapped back end may pass unseen. */
    const char *backend = getenv("HOCKET_BACKEND");
    if (backend && backend[0] && strcmp(backend, "auto") != 0)
        CHECK_TEXT(hocket_describe(comm), backend);
    const char *ranks = getenv("CONFORMANCE_RANKS");
    if (ranks)
        CHECK_EQUAL(hocket_size(comm), strtol(ranks, NULL, 10));
    if (hocket_rank(comm) == 0)
        printf("%d ranks, %s memory\n", hocket_size(comm), MEMORIES[memory]);

    if (argc == 2)
        conformance_run(comm, NULL);
    for (int i = 2; i < argc; i++)
        if (!conformance_run(comm, argv[i]))
            FAIL("the suite has no part \"%s\"", argv[i]);
    CHECK_OK(hocket_destroy(comm));
    return 0;
}
