/* The process that sees a job from its start to the end of its last process. */
#ifndef CLI_RUN_SUPERVISOR_H
#define CLI_RUN_SUPERVISOR_H

#include "run/launch.h"

#include <signal.h>
#include <sys/types.h>

typedef struct signal_message {
    int number;
    int from_terminal; /* the front's whole process group got it */
} signal_message;

typedef struct supervisor_setup {
    const launch_options *options;
    int front_pipe; /* carries signal_messages, and closes when the front dies */
    pid_t front_group;
    sigset_t signals; /* those to handle; they are blocked */
    sigset_t inherited_mask;
} supervisor_setup;

/* Returns the exit code. Threads may still be stuck on the output, so the caller must _exit. */
int supervise(const supervisor_setup *setup);

#endif
