/* The collectives whose pieces all have one size. */
#include "api/collective.h"

/* How a rank uses one of its two buffers. */
typedef enum use {
    UNUSED,
    WHOLE,     /* the same bytes for every peer */
    PIECES,    /* a piece for each peer */
    WITH_ROOT, /* the whole buffer, for the root alone */
} use;

static inline hk_side side_for(use how, size_t bytes, int size, int root)
{
    if (how == UNUSED)
        return (hk_side){.only = HK_EVERY_PEER};
    return (hk_side){.bytes = bytes,
                     .stride = how == PIECES ? bytes : 0,
                     .extent = how == PIECES ? bytes * (size_t)size : bytes,
                     .only = how == WITH_ROOT ? root : HK_EVERY_PEER};
}

/* In place, this rank's piece of the input is exactly its piece of the output. */
static inline hocket_status check_overlap(const hocket_comm *comm, hk_call *call)
{
    uintptr_t in = (uintptr_t)call->in, out = (uintptr_t)call->out;
    if (!hk_ranges_overlap(in, call->sends.extent, out, call->receives.extent))
        return HOCKET_OK;
    if (in + (size_t)comm->rank * call->sends.stride != out + (size_t)comm->rank * call->receives.stride)
        return hk_refuse_overlap();
    call->private_input = call->kind == HK_ALLTOALL || call->kind <= HK_EXSCAN;
    return HOCKET_OK;
}

typedef struct arguments {
    hk_kind kind;
    const void *in;
    void *out;
    size_t count;
    hocket_dtype dtype;
    hocket_op op;
    int root;
    use in_use, out_use;
} arguments;

static inline __attribute__((always_inline)) hocket_status check(const hocket_comm *comm, hk_call *call,
                                                                 arguments given)
{
    bool pieces = given.kind > HK_BROADCAST;
    hocket_status status = hk_check_collective(comm, call, given.kind, given.dtype, given.op, given.root);
    if (status || (status = hk_check_count(pieces ? "count_per_rank" : "count", given.count, given.dtype,
                                           pieces ? comm->size : 1)))
        return status;
    call->in = given.in;
    call->out = given.out;
    call->count = given.count;
    call->bytes = given.count * hk_dtypes[given.dtype].size;
    call->sends = side_for(given.in_use, call->bytes, comm->size, given.root);
    call->receives = side_for(given.out_use, call->bytes, comm->size, given.root);
    if (given.kind == HK_SCAN || given.kind == HK_EXSCAN)
        call->fold_count = comm->rank + (given.kind == HK_SCAN);
    bool one_buffer = given.kind == HK_BROADCAST;
    if ((status = hk_check_buffer(one_buffer ? "buffer" : "in", given.in, call->sends.extent, given.dtype)) ||
        (status =
             hk_check_buffer(one_buffer ? "buffer" : "out", given.out, call->receives.extent, given.dtype)))
        return status;
    return check_overlap(comm, call);
}

/* Inlined, so that each collective keeps only its own checks. */
static inline __attribute__((always_inline)) hocket_status
collective(hocket_comm *comm, const hocket_opts *opts, arguments given)
{
    hocket_request request;
    hocket_opts options;
    if (hk_check_comm(comm, hk_kinds[given.kind].name))
        return HOCKET_ERR_ARGUMENT;
    if (hk_enter(comm, &request, given.kind, opts, &options) || check(comm, &request.call, given))
        return hk_refuse_call(comm, given.kind);
    return hk_collective_dispatch(&request, opts ? &options : NULL);
}

static inline use at_root(const hocket_comm *comm, int root, use how, use elsewhere)
{
    return comm && comm->rank == root ? how : elsewhere;
}

hocket_status hocket_barrier(hocket_comm *comm, const hocket_opts *opts)
{
    return collective(comm, opts, (arguments){.kind = HK_BARRIER});
}

hocket_status hocket_allreduce(hocket_comm *comm, const void *in, void *out, size_t count, hocket_dtype dtype,
                               hocket_op op, const hocket_opts *opts)
{
    return collective(comm, opts, (arguments){HK_ALLREDUCE, in, out, count, dtype, op, 0, WHOLE, WHOLE});
}

hocket_status hocket_reduce(hocket_comm *comm, const void *in, void *out, size_t count, hocket_dtype dtype,
                            hocket_op op, int root, const hocket_opts *opts)
{
    return collective(comm, opts,
                      (arguments){HK_REDUCE, in, out, count, dtype, op, root, WITH_ROOT,
                                  at_root(comm, root, WHOLE, UNUSED)});
}

hocket_status hocket_scan(hocket_comm *comm, const void *in, void *out, size_t count, hocket_dtype dtype,
                          hocket_op op, const hocket_opts *opts)
{
    return collective(comm, opts, (arguments){HK_SCAN, in, out, count, dtype, op, 0, WHOLE, WHOLE});
}

hocket_status hocket_exscan(hocket_comm *comm, const void *in, void *out, size_t count, hocket_dtype dtype,
                            hocket_op op, const hocket_opts *opts)
{
    return collective(
        comm, opts,
        (arguments){HK_EXSCAN, in, out, count, dtype, op, 0, WHOLE, at_root(comm, 0, UNUSED, WHOLE)});
}

hocket_status hocket_broadcast(hocket_comm *comm, void *buffer, size_t count, hocket_dtype dtype, int root,
                               const hocket_opts *opts)
{
    return collective(comm, opts,
                      (arguments){HK_BROADCAST, buffer, buffer, count, dtype, 0, root,
                                  at_root(comm, root, WHOLE, UNUSED),
                                  at_root(comm, root, UNUSED, WITH_ROOT)});
}

hocket_status hocket_allgather(hocket_comm *comm, const void *in, void *out, size_t count_per_rank,
                               hocket_dtype dtype, const hocket_opts *opts)
{
    return collective(comm, opts,
                      (arguments){HK_ALLGATHER, in, out, count_per_rank, dtype, 0, 0, WHOLE, PIECES});
}

hocket_status hocket_gather(hocket_comm *comm, const void *in, void *out, size_t count_per_rank,
                            hocket_dtype dtype, int root, const hocket_opts *opts)
{
    return collective(comm, opts,
                      (arguments){HK_GATHER, in, out, count_per_rank, dtype, 0, root, WITH_ROOT,
                                  at_root(comm, root, PIECES, UNUSED)});
}

hocket_status hocket_scatter(hocket_comm *comm, const void *in, void *out, size_t count_per_rank,
                             hocket_dtype dtype, int root, const hocket_opts *opts)
{
    return collective(comm, opts,
                      (arguments){HK_SCATTER, in, out, count_per_rank, dtype, 0, root,
                                  at_root(comm, root, PIECES, UNUSED), WITH_ROOT});
}

hocket_status hocket_reduce_scatter(hocket_comm *comm, const void *in, void *out, size_t count_per_rank,
                                    hocket_dtype dtype, hocket_op op, const hocket_opts *opts)
{
    return collective(comm, opts,
                      (arguments){HK_REDUCE_SCATTER, in, out, count_per_rank, dtype, op, 0, PIECES, WHOLE});
}

hocket_status hocket_alltoall(hocket_comm *comm, const void *in, void *out, size_t count_per_rank,
                              hocket_dtype dtype, const hocket_opts *opts)
{
    return collective(comm, opts,
                      (arguments){HK_ALLTOALL, in, out, count_per_rank, dtype, 0, 0, PIECES, PIECES});
}

hocket_status hk_exchange_records(hocket_request *request, const void *own, void *all, size_t bytes)
{
    hk_call *call = &request->call;
    *call = (hk_call){.kind = call->kind, .label = call->label, .in = own, .out = all, .bytes = bytes};
    call->sends = side_for(WHOLE, bytes, request->comm->size, 0);
    call->receives = side_for(PIECES, bytes, request->comm->size, 0);
    hk_choice_plan(request->comm, call);
    return hk_run(request);
}
