/* Seeded pieces of work that all ranks of a communicator do together. Whatever a call returns as OK is
 * checked against the oracle. The first call that fails ends the piece, which frees what it holds and returns
 * that status. */
#ifndef TEST_WORK_H
#define TEST_WORK_H

#include <hocket.h>
#include <stdbool.h>

typedef enum work {
    WORK_SMALL, /* a collective */
    WORK_LARGE,
    WORK_BURST,  /* collectives and transfers in flight together, some with callbacks */
    WORK_ALLOC,  /* hocket_alloc, and calls whose buffers peers read in place */
    WORK_SHIFT,  /* a batch that sends to one rank and receives from another */
    WORK_RELAY,  /* blocking transfers, one rank after another */
    WORK_FUNNEL, /* one rank receives from any source */
    WORK_COUNT
} work;

extern const char *const WORK_NAMES[WORK_COUNT];

/* Whether no rank can finish it before all have begun it. */
static inline bool work_needs_all(work kind)
{
    return kind <= WORK_ALLOC;
}

/* How many collectives the work of this thread has seen succeed. */
extern _Thread_local uint64_t work_collectives_done;

hocket_status work_do(hocket_comm *comm, work kind, uint64_t seed);
/* WORK_BURST, with this many calls. A transfer counts as two. */
hocket_status work_burst(hocket_comm *comm, int calls, uint64_t seed);

#endif
