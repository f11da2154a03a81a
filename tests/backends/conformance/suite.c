#include "suite.h"

#include <stdio.h>
#include <string.h>

/* Mismatches come last: a vendor that cannot abort may hold the device afterwards. */
static const struct {
    const char *name;
    void (*check)(hocket_comm *comm, void *stream);
} PARTS[] = {{"sizes", check_sizes},
             {"roots", check_roots},
             {"reductions", check_reductions},
             {"requests", check_requests},
             {"stream_order", check_stream_order},
             {"transfers", check_transfers},
             {"batches", check_batches},
             {"matching", check_matching},
             {"splits", check_splits},
             {"refusals", check_refusals},
             {"mismatches", check_mismatches}};

bool conformance_run(hocket_comm *comm, const char *part)
{
    void *stream = device_new_stream();
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(PARTS); i++) {
        if (part && strcmp(part, PARTS[i].name) != 0)
            continue;
        found = true;
        double start = job_now();
        job_note("%s", PARTS[i].name);
        PARTS[i].check(comm, stream);
        CHECK_OK(hocket_barrier(comm, NULL));
        if (hocket_rank(comm) == 0) {
            printf("%s: passed in %.2f s\n", PARTS[i].name, job_now() - start);
            fflush(stdout);
        }
    }
    return found;
}
