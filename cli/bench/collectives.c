#include "bench/collectives.h"

#include <string.h>

static hocket_status run_barrier(const call *c)
{
    return hocket_barrier(c->comm, NULL);
}

static hocket_status run_allreduce(const call *c)
{
    return hocket_allreduce(c->comm, c->in, c->out, c->count, c->dtype, c->op, NULL);
}

static hocket_status run_reduce(const call *c)
{
    return hocket_reduce(c->comm, c->in, c->out, c->count, c->dtype, c->op, c->root, NULL);
}

static hocket_status run_scan(const call *c)
{
    return hocket_scan(c->comm, c->in, c->out, c->count, c->dtype, c->op, NULL);
}

static hocket_status run_exscan(const call *c)
{
    return hocket_exscan(c->comm, c->in, c->out, c->count, c->dtype, c->op, NULL);
}

static hocket_status run_allgather(const call *c)
{
    return hocket_allgather(c->comm, c->in, c->out, c->count, c->dtype, NULL);
}

static hocket_status run_allgatherv(const call *c)
{
    return hocket_allgatherv(c->comm, c->in, c->count, c->out, c->counts, NULL, c->dtype, NULL);
}

static hocket_status run_gather(const call *c)
{
    return hocket_gather(c->comm, c->in, c->out, c->count, c->dtype, c->root, NULL);
}

static hocket_status run_gatherv(const call *c)
{
    return hocket_gatherv(c->comm, c->in, c->count, c->out, c->counts, NULL, c->dtype, c->root, NULL);
}

static hocket_status run_scatter(const call *c)
{
    return hocket_scatter(c->comm, c->in, c->out, c->count, c->dtype, c->root, NULL);
}

static hocket_status run_scatterv(const call *c)
{
    return hocket_scatterv(c->comm, c->in, c->counts, NULL, c->out, c->count, c->dtype, c->root, NULL);
}

static hocket_status run_reduce_scatter(const call *c)
{
    return hocket_reduce_scatter(c->comm, c->in, c->out, c->count, c->dtype, c->op, NULL);
}

static hocket_status run_reduce_scatterv(const call *c)
{
    return hocket_reduce_scatterv(c->comm, c->in, c->out, c->counts, c->dtype, c->op, NULL);
}

static hocket_status run_alltoall(const call *c)
{
    return hocket_alltoall(c->comm, c->in, c->out, c->count, c->dtype, NULL);
}

static hocket_status run_alltoallv(const call *c)
{
    return hocket_alltoallv(c->comm, c->in, c->counts, NULL, c->out, c->counts, NULL, c->dtype, NULL);
}

/* hocket's broadcast has one buffer. Out of place, the root makes the copy that NCCL's would. */
static hocket_status run_broadcast(const call *c)
{
    if (c->in && c->in != c->out)
        memcpy(c->out, c->in, c->count * hocket_dtype_size(c->dtype));
    return hocket_broadcast(c->comm, c->out, c->count, c->dtype, c->root, NULL);
}

static hocket_status run_sendrecv(const call *c)
{
    const hocket_transfer ring[] = {
        {HOCKET_SEND, c->in, c->count, c->dtype, (c->rank + 1) % c->ranks, 0, NULL},
        {HOCKET_RECV, c->out, c->count, c->dtype, (c->rank + c->ranks - 1) % c->ranks, 0, NULL}};
    return hocket_batch(c->comm, ring, 2, NULL);
}

const collective collectives[] = {
    {"allreduce", run_allreduce, FOLD_OF_ALL, TRAFFIC_OTHERS_TWICE, 0},
    {"reduce", run_reduce, FOLD_OF_ALL, TRAFFIC_WHOLE, ONLY_ROOT_RECEIVES},
    {"reduce_scatter", run_reduce_scatter, FOLD_OF_ALL, TRAFFIC_OTHERS, SPLITS_INPUT},
    {"reduce_scatterv", run_reduce_scatterv, FOLD_OF_ALL, TRAFFIC_OTHERS, SPLITS_INPUT},
    {"scan", run_scan, FOLD_UP_TO_SELF, TRAFFIC_WHOLE, 0},
    {"exscan", run_exscan, FOLD_BELOW_SELF, TRAFFIC_WHOLE, 0},
    {"broadcast", run_broadcast, FROM_ROOT, TRAFFIC_WHOLE, 0},
    {"scatter", run_scatter, FROM_ROOT, TRAFFIC_OTHERS, SPLITS_INPUT},
    {"scatterv", run_scatterv, FROM_ROOT, TRAFFIC_OTHERS, SPLITS_INPUT},
    {"gather", run_gather, FROM_EACH_RANK, TRAFFIC_OTHERS, ONLY_ROOT_RECEIVES},
    {"gatherv", run_gatherv, FROM_EACH_RANK, TRAFFIC_OTHERS, ONLY_ROOT_RECEIVES},
    {"allgather", run_allgather, FROM_EACH_RANK, TRAFFIC_OTHERS, 0},
    {"allgatherv", run_allgatherv, FROM_EACH_RANK, TRAFFIC_OTHERS, 0},
    {"alltoall", run_alltoall, FROM_EACH_RANK, TRAFFIC_OTHERS, SPLITS_INPUT},
    {"alltoallv", run_alltoallv, FROM_EACH_RANK, TRAFFIC_OTHERS, SPLITS_INPUT},
    {"sendrecv", run_sendrecv, FROM_PREVIOUS_RANK, TRAFFIC_WHOLE, NO_IN_PLACE},
    {"barrier", run_barrier, FROM_NOBODY, TRAFFIC_WHOLE, NO_IN_PLACE},
    {.name = NULL},
};

bool collective_reduces(const collective *kind)
{
    return kind->origin == FOLD_OF_ALL || kind->origin == FOLD_UP_TO_SELF || kind->origin == FOLD_BELOW_SELF;
}

bool collective_has_root(const collective *kind)
{
    return kind->origin == FROM_ROOT || (kind->traits & ONLY_ROOT_RECEIVES);
}

int collective_input_pieces(const collective *kind, int ranks)
{
    return kind->traits & SPLITS_INPUT ? ranks : 1;
}

int collective_output_pieces(const collective *kind, int ranks)
{
    return kind->origin == FROM_EACH_RANK ? ranks : 1;
}

int collective_pieces(const collective *kind, int ranks)
{
    return kind->traits & SPLITS_INPUT ? ranks : collective_output_pieces(kind, ranks);
}

double collective_bus_factor(const collective *kind, int ranks)
{
    if (kind->traffic == TRAFFIC_WHOLE)
        return 1;
    return (kind->traffic == TRAFFIC_OTHERS_TWICE ? 2.0 : 1.0) * (ranks - 1) / ranks;
}
