/* Python threads that finish the requests for which nobody waits. The library's service thread must never
 * wait for the GIL, or the rank would look frozen, so its callbacks only queue a job here. */
#ifndef BINDING_REAPER_H
#define BINDING_REAPER_H

#include "errors.h"

typedef struct reaper_job {
    struct reaper_job *next;
    void (*run)(struct reaper_job *job); /* with the GIL; it may block */
} reaper_job;

bool reaper_init(void);
/* Makes sure that a thread is free to take a job. */
bool reaper_start(void);
/* A callback for the library, whose context is the job. */
void reaper_submit(void *job, hocket_status status);
/* For when the interpreter has gone: no thread is woken any more. */
void reaper_stop(void);

#endif
