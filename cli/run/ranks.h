/* Starts the rank processes and signals them.
 *
 * Each leads its own process group, so that a signal reaches it once, through the launcher. The exception
 * is rank 0 when the input is a terminal: only the front's group may read that. */
#ifndef CLI_RUN_RANKS_H
#define CLI_RUN_RANKS_H

#include "run/output.h"
#include "run/supervisor.h"

#include <hocket.h>

typedef struct rank_set {
    int started;
    int running;
    bool first_has_terminal;
    pid_t pids[HOCKET_MAX_HOST_RANKS]; /* 0 once reaped */
    int *start_errors;                 /* shared with the children until they exec */
} rank_set;

/* False, with errno set, if some could not be forked. The caller must have no other thread. */
bool ranks_start(rank_set *ranks, const supervisor_setup *setup, output *streams);

/* The rank of a process, or -1. */
int ranks_find(const rank_set *ranks, pid_t pid);
void ranks_forget(rank_set *ranks, int rank);
/* For a rank that has ended: the errno that kept its program from starting, or 0. */
int ranks_start_error(const rank_set *ranks, int rank);

void ranks_signal_each(const rank_set *ranks, int number);
/* Reaches their children too. A signal from the terminal skips the rank that has had it already. */
void ranks_signal_groups(const rank_set *ranks, int number, bool from_terminal);

#endif
