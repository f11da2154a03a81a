/* Decides which rank a job's failure is put down to, says so, and picks the exit code. */
#ifndef CLI_RUN_VERDICT_H
#define CLI_RUN_VERDICT_H

#include "run/launch.h"
#include "run/output.h"
#include "run/ranks.h"

typedef struct verdict {
    const launch_options *options;
    output *output;
    int exit_code;
    double open_until;  /* until then, a rank that crashed takes the blame from one that exited */
    sigset_t sent;      /* the signals that the launcher has ended the job with */
    bool ending;        /* whether there is any */
    bool start_refused; /* the program could not be started, and that has been said */
} verdict;

void verdict_init(verdict *self, const launch_options *options, output *notices);
void verdict_note_signal(verdict *self, int number);
/* A failure that is not a rank's. An earlier failure keeps its code. */
void verdict_note_failure(verdict *self, int exit_code);
/* `status` is from waitpid. Returns whether the rank failed. */
bool verdict_note_end(verdict *self, const rank_set *ranks, int rank, int status);

#endif
