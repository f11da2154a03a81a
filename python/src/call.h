/* One collective, send, receive or batch: its checked arguments, and the arrays that it holds. */
#ifndef BINDING_CALL_H
#define BINDING_CALL_H

#include "array.h"
#include "parameters.h"

typedef enum call_kind {
    BARRIER,
    ALLREDUCE,
    REDUCE,
    SCAN,
    EXSCAN,
    BROADCAST,
    ALLGATHER,
    GATHER,
    SCATTER,
    REDUCE_SCATTER,
    ALLTOALL,
    ALLGATHERV,
    GATHERV,
    SCATTERV,
    REDUCE_SCATTERV,
    ALLTOALLV,
    SEND, /* the first that is no collective */
    RECV,
    BATCH,
    CALL_KIND_COUNT
} call_kind;

/* A buffer as the library takes it. All is zero if this rank does not use it. */
typedef struct side {
    char *data;
    size_t count;
    size_t *counts, *offsets;
} side;

/* It must not move once it is prepared. */
typedef struct call {
    call_kind kind;
    int rank, size;
    hocket_dtype dtype;
    hocket_op op;
    int root, peer, tag, source;
    hocket_opts opts;
    side in, out;
    size_t *sizes; /* room for the counts and offsets of both sides */

    hocket_transfer *transfers; /* of a batch: one for each array, the sends first */
    int *sources;
    size_t send_count, recv_count;

    bool copies; /* some array goes through a packed copy */
    size_t array_count;
    array *arrays, few[2];
} call;

extern const signature call_signatures[CALL_KIND_COUNT];

/* Checks all that the library cannot. Release the call even if this fails. */
bool call_prepare(call *self, call_kind kind, int rank, int size, PyObject *const *values, Py_ssize_t count,
                  PyObject *names);
/* Keeps the sources, for call_sources. */
void call_release_arrays(call *self);
void call_release(call *self);
/* A list with the sender of each receive. */
PyObject *call_sources(const call *self);

/* These two need no GIL. The second is for a call that has succeeded. */
hocket_status call_start(call *self, hocket_comm *comm);
void call_deliver(const call *self);

#endif
