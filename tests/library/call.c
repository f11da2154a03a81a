#include "call.h"

#include "job.h"

static const struct {
    const char *name;
    unsigned traits;
} COLLECTIVES[COLLECTIVE_COUNT] = {
    [BARRIER] = {"barrier", 0},
    [ALLREDUCE] = {"allreduce", HAS_DATA | REDUCES},
    [REDUCE] = {"reduce", HAS_DATA | REDUCES | TO_ROOT},
    [SCAN] = {"scan", HAS_DATA | REDUCES},
    [EXSCAN] = {"exscan", HAS_DATA | REDUCES},
    [BROADCAST] = {"broadcast", HAS_DATA | FROM_ROOT},
    [ALLGATHER] = {"allgather", HAS_DATA | GATHERS},
    [ALLGATHERV] = {"allgatherv", HAS_DATA | GATHERS | VARIES},
    [GATHER] = {"gather", HAS_DATA | GATHERS | TO_ROOT},
    [GATHERV] = {"gatherv", HAS_DATA | GATHERS | TO_ROOT | VARIES},
    [SCATTER] = {"scatter", HAS_DATA | SCATTERS | FROM_ROOT},
    [SCATTERV] = {"scatterv", HAS_DATA | SCATTERS | FROM_ROOT | VARIES},
    [REDUCE_SCATTER] = {"reduce_scatter", HAS_DATA | REDUCES | SCATTERS},
    [REDUCE_SCATTERV] = {"reduce_scatterv", HAS_DATA | REDUCES | SCATTERS | VARIES},
    [ALLTOALL] = {"alltoall", HAS_DATA | SCATTERS | GATHERS},
    [ALLTOALLV] = {"alltoallv", HAS_DATA | SCATTERS | GATHERS | VARIES},
};

const char *collective_name(collective kind)
{
    return COLLECTIVES[kind].name;
}

bool collective_has(collective kind, unsigned traits)
{
    return (COLLECTIVES[kind].traits & traits) != 0;
}

hocket_status call_issue(hocket_comm *comm, const call *arguments, const hocket_opts *opts)
{
    const call_side in = arguments->in, out = arguments->out;
    const hocket_dtype dtype = arguments->dtype;
    const hocket_op op = arguments->op;
    const int root = arguments->root;
    switch (arguments->kind) {
    case BARRIER:
        return hocket_barrier(comm, opts);
    case ALLREDUCE:
        return hocket_allreduce(comm, in.buffer, out.buffer, in.count, dtype, op, opts);
    case REDUCE:
        return hocket_reduce(comm, in.buffer, out.buffer, in.count, dtype, op, root, opts);
    case SCAN:
        return hocket_scan(comm, in.buffer, out.buffer, in.count, dtype, op, opts);
    case EXSCAN:
        return hocket_exscan(comm, in.buffer, out.buffer, in.count, dtype, op, opts);
    case BROADCAST:
        return hocket_broadcast(comm, out.buffer, in.count, dtype, root, opts);
    case ALLGATHER:
        return hocket_allgather(comm, in.buffer, out.buffer, in.count, dtype, opts);
    case ALLGATHERV:
        return hocket_allgatherv(comm, in.buffer, in.count, out.buffer, out.counts, out.offsets, dtype, opts);
    case GATHER:
        return hocket_gather(comm, in.buffer, out.buffer, in.count, dtype, root, opts);
    case GATHERV:
        return hocket_gatherv(comm, in.buffer, in.count, out.buffer, out.counts, out.offsets, dtype, root,
                              opts);
    case SCATTER:
        return hocket_scatter(comm, in.buffer, out.buffer, in.count, dtype, root, opts);
    case SCATTERV:
        return hocket_scatterv(comm, in.buffer, in.counts, in.offsets, out.buffer, out.count, dtype, root,
                               opts);
    case REDUCE_SCATTER:
        return hocket_reduce_scatter(comm, in.buffer, out.buffer, in.count, dtype, op, opts);
    case REDUCE_SCATTERV:
        return hocket_reduce_scatterv(comm, in.buffer, out.buffer, in.counts, dtype, op, opts);
    case ALLTOALL:
        return hocket_alltoall(comm, in.buffer, out.buffer, in.count, dtype, opts);
    case ALLTOALLV:
        return hocket_alltoallv(comm, in.buffer, in.counts, in.offsets, out.buffer, out.counts, out.offsets,
                                dtype, opts);
    case COLLECTIVE_COUNT:
        break;
    }
    FAIL("no collective %d", arguments->kind);
}

hocket_opts opts_with_request(hocket_request **request)
{
    hocket_opts opts = HOCKET_OPTS_INIT;
    opts.request = request;
    return opts;
}

hocket_opts opts_with_timeout(double seconds)
{
    hocket_opts opts = HOCKET_OPTS_INIT;
    opts.timeout = seconds;
    return opts;
}
