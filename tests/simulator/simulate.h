/* Runs a schedule for every rank of a job in one thread, with no I/O. Each send blocks until its receive. */
#ifndef TEST_SIMULATE_H
#define TEST_SIMULATE_H

#include "engine/step.h"
#include "schedule/algorithms.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

typedef enum placement {
    FLAT,        /* a host for each rank */
    ONE_HOST,    /* or as few full hosts as hold the ranks */
    EVEN,        /* four ranks to a host, and the rest on the last */
    UNEVEN,      /* runs of 2 to 11 ranks */
    INTERLEAVED, /* dealt to the hosts in turn */
    SHUFFLED,    /* at random */
    PLACEMENT_COUNT
} placement;

typedef enum in_place { NOBODY_IN_PLACE, SOME_IN_PLACE, ALL_IN_PLACE } in_place;

typedef enum depth {
    WITH_DATA,    /* tokens move and fold, and the results are checked */
    WITHOUT_DATA, /* every step is audited and every message matched */
    SAMPLED,      /* the steps of a few ranks are audited */
} depth;

typedef struct scenario {
    const hk_algorithm *algorithm; /* NULL for auto */
    hk_schedule *bare;             /* instead, a schedule whose call has no plan and counts in bytes */
    hk_kind kind;
    int size, root;
    placement placement;
    size_t count; /* tokens in the message or in a piece; a v-form's pieces have from none to so many */
    size_t chunk; /* in bytes; 0 for the library's own */
    in_place in_place;
    depth depth;
} scenario;

typedef enum fault {
    NO_FAULT,
    BAD_MOVE, /* empty, to itself, to nobody, or one too many */
    OUT_OF_BOUNDS,
    WRITES_INPUT,
    HAZARD,
    SIZES_DIFFER,
    DEADLOCK,
    WRONG_RESULT,
    ORDERS_DIFFER,
    ROUNDS_TOO_OFTEN,
    OVER_COST,
} fault;

typedef struct cost {
    double steps, bytes, peers; /* as in hk_algorithm */
} cost;

typedef struct outcome {
    fault fault; /* the first */
    char words[512];
    cost measured, stated; /* the most of any rank, and the table's bound if it has one */
    size_t scratch_bytes;
    uint64_t messages;  /* a hash of who sent how much to whom in which step */
    uint64_t orders;    /* a hash of every result's order of folding */
    bool in_rank_order; /* every result is a left fold of the ranks in order */
} outcome;

outcome simulate(const scenario *plan);
/* Fails the current test on any fault. */
outcome simulate_cleanly(const scenario *plan);

/* The row of the table, which must exist. */
const hk_algorithm *algorithm_named(hk_kind kind, const char *name);
void lay_out(hk_layout *layout, int size, placement how);

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares its arguments */
#define FOR_EACH_SCHEDULE(algorithm, kind)                                                \
    for (const hk_algorithm *algorithm = hk_algorithms; (algorithm)->name; (algorithm)++) \
        for (hk_kind kind = HK_ALLREDUCE; (kind) <= HK_ALLTOALLV; (kind)++)               \
            if ((algorithm)->schedule && ((algorithm)->kinds & HK_KIND_BIT(kind)))
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
