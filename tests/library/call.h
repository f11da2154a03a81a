/* Every collective behind one signature, so that a test can loop over them. */
#ifndef TEST_CALL_H
#define TEST_CALL_H

#include <hocket.h>
#include <stdbool.h>

typedef enum collective {
    BARRIER,
    ALLREDUCE,
    REDUCE,
    SCAN,
    EXSCAN,
    BROADCAST,
    ALLGATHER,
    ALLGATHERV,
    GATHER,
    GATHERV,
    SCATTER,
    SCATTERV,
    REDUCE_SCATTER,
    REDUCE_SCATTERV,
    ALLTOALL,
    ALLTOALLV,
    COLLECTIVE_COUNT
} collective;

enum { DTYPE_COUNT = HOCKET_C128 + 1, OP_COUNT = HOCKET_BXOR + 1 };

typedef enum trait {
    HAS_DATA = 1 << 0,
    REDUCES = 1 << 1,
    SCATTERS = 1 << 2,  /* `in` has a piece for each rank */
    GATHERS = 1 << 3,   /* `out` has a piece from each rank */
    FROM_ROOT = 1 << 4, /* only the root's input counts */
    TO_ROOT = 1 << 5,   /* only the root has an output */
    VARIES = 1 << 6,    /* a v-form */
    ROOTED = FROM_ROOT | TO_ROOT
} trait;

const char *collective_name(collective kind);
/* Whether it has any of the traits. */
bool collective_has(collective kind, unsigned traits);

/* One side's arguments. A collective takes those that it has parameters for. */
typedef struct call_side {
    void *buffer;
    size_t count; /* of the only piece, or of each */
    size_t *counts;
    size_t *offsets;
} call_side;

/* A broadcast's buffer is that of `out`. */
typedef struct call {
    collective kind;
    call_side in, out;
    hocket_dtype dtype;
    hocket_op op;
    int root;
} call;

hocket_status call_issue(hocket_comm *comm, const call *arguments, const hocket_opts *opts);

/* Options that make a call non-blocking, or give it a timeout. */
hocket_opts opts_with_request(hocket_request **request);
hocket_opts opts_with_timeout(double seconds);

#endif
