/* One trial of the fault test, all of which follows from its seed: the job, its work, and what befalls one
 * rank when. */
#ifndef TEST_STORY_H
#define TEST_STORY_H

#include "work.h"

enum { MOST_RANKS = 17, STEP_COUNT = 16 };

typedef enum fault {
    FAULT_KILL,
    FAULT_EXIT, /* between two calls, without hocket_destroy */
    FAULT_FREEZE,
    FAULT_SKIP,  /* it runs on, but makes no more calls */
    FAULT_PAUSE, /* frozen, but for less than the timeout */
    FAULT_ABORT, /* another of its threads calls hocket_abort */
    FAULT_COUNT,
    FAULT_NONE
} fault;

/* What a step does, unless it is a `work`. */
enum { STEP_SPLIT = WORK_COUNT, STEP_INIT, STEP_DESTROY, STEP_NOTHING, STEP_KINDS };

/* What the survivors do once a call has failed. */
typedef enum sequel {
    SEQUEL_STAY,    /* keep the communicator until all have seen the failure */
    SEQUEL_DESTROY, /* at once, as is the next */
    SEQUEL_EXIT,
    SEQUEL_SHRINK,
    SEQUEL_COUNT
} sequel;

typedef struct story {
    uint64_t seed;
    int size;
    char hosts[MOST_RANKS + 1];
    int ranks_per_root;
    bool tcp_store, scheduled;
    double timeout;
    int steps[STEP_COUNT]; /* from STEP_INIT to STEP_DESTROY, which a collective precedes */

    fault fault;
    int victim;
    int aim;      /* the fault comes once the victim has begun this step, */
    double delay; /* and this much later */
    bool wakes;   /* a victim that is frozen or idle goes on at last, instead of being killed */
    sequel sequel;

    /* Only with a shrink. */
    double thaw; /* if not 0, the victim wakes this long after the others have failed, and may be in time */
    fault second_fault; /* a kill, a freeze, a pause or none; `wakes` applies to it too */
    int second_victim;
    double second_delay; /* from when it calls hocket_shrink */
} story;

extern const char *const FAULT_NAMES[FAULT_COUNT];
const char *step_name(int kind);

/* `timeout` is for the trials that must wait for one. */
story story_of(uint64_t seed, double timeout);
void story_print(const story *plot);

/* Whether only the deadline can tell the others. */
static inline bool story_stalls(const story *plot)
{
    return plot->fault == FAULT_FREEZE || plot->fault == FAULT_SKIP;
}

#endif
