/* What the ranks of one trial, and their parent, know of it without asking the library. */
#ifndef TEST_SCENE_H
#define TEST_SCENE_H

#include "library/job.h"
#include "story.h"

#include <stdatomic.h>

enum { SHRINK_ROUNDS = 2 };

typedef struct shrinking {
    double began_at, ended_at; /* 0 if it never did */
    hocket_status status;
    uint32_t members;
    uint64_t calls_completed;
} shrinking;

typedef struct scene {
    story plot;
    double within, began_at;
    _Atomic double fault_at; /* 0 until the victim has set it up */
    atomic_int victim_step;  /* the last that it began, */
    atomic_int landed_step;  /* and the last that it began before the fault */
    atomic_int finished;     /* survivors that have seen their failure, or the end of the work */
    atomic_bool released;    /* the parent has woken or killed the victim */
    double lateness[MOST_RANKS], excused[MOST_RANKS];

    atomic_int recovered;     /* ranks that are through with shrinking */
    atomic_bool all_released; /* only ranks that the others gave up are left, and they are woken or killed */
    uint64_t calls_completed[MOST_RANKS];
    shrinking shrinkings[SHRINK_ROUNDS][MOST_RANKS];
    double all_failed_at, shrink_lateness; /* the parent's */
} scene;

/* In memory that all of them share. */
extern scene *the;

/* ---- victim.c ---- */

void victim_begins(int step, hocket_comm *world);
/* Waits for a thread that may still abort the communicator. */
void victim_joins_aborter(void);
/* Lets a fault that comes late still find the process. */
void victim_ends(void);
void second_victim_begins(void);
void second_victim_awaits_fate(void);
/* In the parent: once the survivors are through, wakes or kills a victim that is stalled. */
void victim_attend(void);

/* ---- verdict.c ---- */

/* Judges this thread's last failure. `victim` is its rank in the communicator that failed, or -1 if it is no
 * member. */
void verdict_on_failure(const job_rank *me, hocket_status status, int step, int victim);
/* The first failure of each survivor must also come on time. */
void verdict_on_time(const job_rank *me, hocket_status status, int step);

/* ---- recovery.c ---- */

/* Shrinks me->comm, on which this rank has completed that many collectives. */
void recovery_play(job_rank *me, uint64_t calls_completed);
/* In the parent, at the end. */
bool recovery_judge(void);

#endif
