/* What the ranks of one trial, and their parent, know of it without asking the library. */
#ifndef TEST_SCENE_H
#define TEST_SCENE_H

#include "library/job.h"
#include "story.h"

#include <stdatomic.h>

typedef struct scene {
    story plot;
    double within, began_at;
    _Atomic double fault_at; /* 0 until the victim has set it up */
    atomic_int victim_step;  /* the last that it began, */
    atomic_int landed_step;  /* and the last that it began before the fault */
    atomic_int finished;     /* survivors that have seen their failure, or the end of the work */
    atomic_bool released;    /* the parent has woken or killed the victim */
    double lateness[MOST_RANKS];
} scene;

/* In memory that all of them share. */
extern scene *the;

/* ---- victim.c ---- */

void victim_begins(int step, hocket_comm *world);
/* Waits for a thread that may still use the communicator. */
void victim_before_destroy(void);
/* Lets a fault that comes late still find the process. */
void victim_ends(void);
/* In the parent: once the survivors are through, wakes or kills a victim that is stalled. */
void victim_attend(void);

/* ---- verdict.c ---- */

/* Judges this thread's last failure. `victim` is its rank in the communicator that failed, or -1 if it is no
 * member. */
void verdict_on_failure(const job_rank *me, hocket_status status, int step, int victim);
/* The first failure of each survivor must also come on time. */
void verdict_on_time(const job_rank *me, hocket_status status, int step);

#endif
