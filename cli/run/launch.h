/* Runs a job on this host.
 *
 *   front        the process that the user started; hands its signals to the supervisor
 *   supervisor   starts the ranks, relays their output, and adopts whatever they leave behind
 *   ranks
 *
 * The first two are separate, and in separate process groups, so that either can clean up after the other
 * is killed. */
#ifndef CLI_RUN_LAUNCH_H
#define CLI_RUN_LAUNCH_H

#include <stdbool.h>

typedef struct launch_options {
    int ranks;
    const char *program; /* looked up in PATH unless it has a slash */
    char *const *argv;
    bool bind;
    bool prefix;
    bool keep_going;
    bool program_explains_exit; /* so a rank's exit code needs no message */
    double kill_after;          /* seconds from asking the ranks to end until SIGKILL */
} launch_options;

launch_options launch_defaults(void);

/* Returns the exit code, and leaves the job's signals blocked: the caller should exit. */
int launch(const launch_options *options);

#endif
