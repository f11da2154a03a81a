/* A call in flight. A blocking call keeps its request on the stack; the others own a heap copy. Everything
 * here is guarded by the communicator's lock. */
#ifndef HK_REQUEST_H
#define HK_REQUEST_H

#include "base/clock.h"
#include "base/list.h"
#include "engine/call.h"

typedef enum hk_transfer_state {
    HK_TO_ANNOUNCE, /* send, in the outbox */
    HK_ANNOUNCED,   /* send, awaiting the receiver's answer */
    HK_TO_STREAM,   /* send, in the outbox */
    HK_UNMATCHED,   /* receive */
    HK_TO_INVITE,   /* receive, in the outbox */
    HK_INVITED,     /* receive, awaiting the data */
    HK_TO_FETCH,    /* receive, in the outbox, copying straight from the sender's memory */
} hk_transfer_state;

/* What only sends and receives need. */
typedef struct hk_transfer {
    hk_transfer_state state;
    int peer; /* HOCKET_ANY_SOURCE until matched */
    int tag;
    bool internal;
    uint64_t id; /* the sender's name for it; while a receive is unmatched, its place in line */
    size_t done;
    const char *lent;
    int *source;
} hk_transfer;

struct hocket_request {
    hk_call call;
    hocket_comm *comm;
    hocket_status status;
    bool done;
    bool on_heap, detached;
    bool moved, warned; /* for engine/watch.c */
    int waiters;
    hk_time timeout, since;
    uint64_t number;
    void (*callback)(void *context, hocket_status status);
    void *callback_context;

    hk_list pending; /* in comm->pending, unless it has a parent; then in comm->callbacks */
    hk_list queue;   /* among the collectives, or in a list of engine/messages.c */

    /* A batch, and a collective that runs a schedule, are made of sends and receives. */
    hocket_request *parent, *children;
    size_t child_count, unfinished_children;

    hk_transfer transfer;
};

/* Sets all but `call` and `transfer`. */
static inline void hk_request_init(hocket_request *request, hocket_comm *comm, hk_time timeout)
{
    request->comm = comm;
    request->status = HOCKET_OK;
    request->done = request->on_heap = request->detached = request->warned = false;
    request->moved = true;
    request->waiters = 0;
    request->timeout = timeout;
    request->number = 0;
    request->callback = NULL;
    request->parent = request->children = NULL;
    request->child_count = request->unfinished_children = 0;
}

static inline bool hk_request_is_collective(const hocket_request *request)
{
    return request->call.kind <= HK_REFUSED;
}

/* A heap copy that also owns its label and pieces, with room for `child_count` children. */
hocket_request *hk_request_clone(const hocket_request *request, size_t child_count);
/* The caller has taken it out of its queue. It may be freed by this. */
void hk_request_finish(hocket_request *request, hocket_status status);
/* Runs the callbacks that are due, without the lock. */
void hk_request_run_callbacks(hocket_comm *comm);
/* As in: call 7, allreduce(count 100, f32, sum). */
void hk_request_describe(hk_text *text, const hocket_request *request);

#endif
