/* Runs a schedule, a step at a time, as sends and receives. */
#ifndef HK_RUNNER_H
#define HK_RUNNER_H

#include "engine/request.h"
#include "engine/step.h"

typedef struct hk_runner {
    const hk_call *call; /* NULL once it has finished */
    int tag;             /* keeps the messages of two runners apart */
    uint64_t next;       /* the number of the step to start next */
    bool step_is_new;
    hk_step step;
    hocket_request transfers; /* only a parent for those of the current step */
    char *scratch;
} hk_runner;

/* Sets its memory aside at start-up, so that no call has to allocate. */
hocket_status hk_runner_reserve(hocket_comm *comm, hk_runner *runner, int tag);
void hk_runner_destroy(hk_runner *runner);

static inline void hk_runner_begin(hk_runner *runner, const hk_call *call)
{
    runner->call = call;
    runner->next = 0;
}

/* If the step's transfers are over, ends it and starts the next. Returns whether anything happened. */
bool hk_runner_advance(hocket_comm *comm, hk_runner *runner);
/* Once the new step's messages are on their way: the local work that need not wait for them. */
void hk_runner_use_the_wait(hk_runner *runner);

#endif
