/* hocket_alloc: one allgather of sizes, and then a meeting that hands out the new memory. */
#include "api/entry.h"
#include "api/form.h"

typedef struct order {
    uint64_t bytes;
    hk_token token;
} order;

typedef struct allocation {
    hk_region_plan plan;
    void *own;
} allocation;

static hocket_status attach(void *context, int memory)
{
    hk_reunion *reunion = context;
    allocation *made = reunion->subject;
    hk_comm_lock(reunion->comm);
    hocket_status status = hk_heap_map(&reunion->comm->heap, &made->plan, memory, &made->own);
    hk_comm_unlock(reunion->comm);
    return status;
}

/* After a failure a peer may free a part that one of our requests still points into. */
static void sweep(hocket_comm *comm)
{
    if (!hk_shm_notice(&comm->shm) || hk_list_empty(&comm->pending))
        hk_heap_sweep(&comm->heap, comm->size);
}

static hocket_status plan_region(hocket_comm *comm, const order *orders, hk_region_plan *plan)
{
    uint64_t sizes[HOCKET_MAX_HOST_RANKS];
    for (int peer = 0; peer < comm->size; peer++)
        sizes[peer] = orders[peer].bytes;
    hk_comm_lock(comm);
    sweep(comm);
    hocket_status status = hk_heap_plan(&comm->heap, sizes, comm->rank, comm->size, plan);
    hk_comm_unlock(comm);
    return status;
}

static hocket_status check_arguments(void **pointer, const hocket_opts *options)
{
    if (!pointer)
        return hk_refuse("pointer is NULL");
    if (hk_returns_at_once(options))
        return hk_fail(HOCKET_ERR_UNSUPPORTED,
                       "it always blocks, so opts.request and opts.callback must be NULL");
    return HOCKET_OK;
}

hocket_status hocket_alloc(hocket_comm *comm, size_t bytes, void **pointer, const hocket_opts *opts)
{
    if (pointer)
        *pointer = NULL;
    if (hk_check_comm(comm, "alloc"))
        return HOCKET_ERR_ARGUMENT;
    hocket_request request;
    hocket_opts options = HOCKET_OPTS_INIT;
    order own = {.bytes = bytes}, orders[HOCKET_MAX_HOST_RANKS];
    if (hk_enter(comm, &request, HK_ALLOC, opts, &options) || check_arguments(pointer, &options) ||
        hk_token_make(&own.token))
        return hk_refuse_call(comm, HK_ALLOC);
    hocket_status status = hk_exchange_records(&request, &own, orders, sizeof own);
    if (status)
        return status;

    allocation made = {0};
    if (plan_region(comm, orders, &made.plan))
        return hk_failure_prefix("hocket_alloc: ");
    hk_reunion reunion;
    hk_reunion_init(&reunion, comm, "hocket_alloc", orders[0].token, NULL, comm->size);
    reunion.subject = &made;
    reunion.meeting.attach = attach;
    reunion.meeting.memory_name = "hocket-alloc";
    reunion.meeting.memory_bytes = made.plan.bytes;
    reunion.meeting.timeout = request.timeout;
    if (hk_meet(&reunion.meeting)) {
        hk_comm_lock(comm);
        hk_heap_cancel(&comm->heap, &made.plan);
        hk_comm_unlock(comm);
        return hk_reunion_failed(&reunion);
    }
    *pointer = made.own;
    return HOCKET_OK;
}

hocket_status hocket_free(hocket_comm *comm, void *pointer)
{
    if (hk_check_comm(comm, "free"))
        return HOCKET_ERR_ARGUMENT;
    if (!pointer)
        return HOCKET_OK;
    hk_comm_lock(comm);
    bool found = hk_heap_free(&comm->heap, pointer, comm->rank);
    sweep(comm);
    hk_comm_unlock(comm);
    return found ? HOCKET_OK
                 : hk_refuse("hocket_free: pointer is %p, which is no live result of hocket_alloc on this "
                             "communicator",
                             pointer);
}
