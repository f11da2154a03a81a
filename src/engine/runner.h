/* Runs a collective's schedule, a step at a time, as sends and receives. */
#ifndef HK_RUNNER_H
#define HK_RUNNER_H

#include "engine/request.h"
#include "engine/step.h"

typedef struct hk_runner {
    uint64_t next; /* the number of the step to start next */
    hk_step step;
    hocket_request *transfers;
    char *scratch;
} hk_runner;

/* Sets its memory aside at start-up, so that no call has to allocate. */
hocket_status hk_runner_reserve(hk_runner *runner);
void hk_runner_destroy(hk_runner *runner);
/* Returns whether anything happened. */
bool hk_runner_advance(hocket_comm *comm, hocket_request *request, bool *finished);

#endif
