/* Sends, receives and batches of them. */
#include "api/entry.h"
#include "api/vendor_calls.h"

static inline hocket_status check_transfer(const hocket_comm *comm, const hocket_transfer *transfer)
{
    if (transfer->direction != HOCKET_SEND && transfer->direction != HOCKET_RECV)
        return hk_refuse("direction is %d; it accepts HOCKET_SEND or HOCKET_RECV", (int)transfer->direction);
    if (transfer->tag < 0)
        return hk_refuse("tag is %d; it accepts 0 or more", transfer->tag);
    bool any_source = transfer->direction == HOCKET_RECV && transfer->peer == HOCKET_ANY_SOURCE;
    if (hk_check_dtype(transfer->dtype) || hk_check_count("count", transfer->count, transfer->dtype, 1) ||
        (!any_source && hk_check_rank(comm, "peer", transfer->peer)))
        return HOCKET_ERR_ARGUMENT;
    return hk_check_buffer("buffer", transfer->buffer, transfer->count * hk_dtypes[transfer->dtype].size,
                           transfer->dtype);
}

static inline void prepare(hocket_request *request, const hocket_transfer *transfer)
{
    bool sending = transfer->direction == HOCKET_SEND;
    hk_messages_prepare(request, sending ? HK_SEND : HK_RECV, transfer->buffer, transfer->count,
                        transfer->dtype, transfer->peer, transfer->tag);
    request->transfer.source = sending ? NULL : transfer->source;
    hk_vendor_claim_transfer(request);
}

static inline hocket_status transfer_one(hocket_comm *comm, hocket_transfer transfer, const hocket_opts *opts)
{
    hk_kind kind = transfer.direction == HOCKET_SEND ? HK_SEND : HK_RECV;
    hocket_request request;
    hocket_opts options;
    if (hk_check_comm(comm, hk_kinds[kind].name))
        return HOCKET_ERR_ARGUMENT;
    if (hk_enter(comm, &request, kind, opts, &options) || check_transfer(comm, &transfer))
        return hk_refuse_call(comm, kind);
    const char *label = request.call.label;
    transfer.source = opts ? options.source : NULL;
    if (__builtin_expect(request.call.place, 0))
        return hk_device_transfers(&request, &transfer, 1, &options);
    prepare(&request, &transfer);
    request.call.label = label;
    return hk_dispatch(&request, opts ? &options : NULL);
}

hocket_status hocket_send(hocket_comm *comm, const void *buffer, size_t count, hocket_dtype dtype, int peer,
                          int tag, const hocket_opts *opts)
{
    return transfer_one(comm, (hocket_transfer){HOCKET_SEND, (void *)buffer, count, dtype, peer, tag, NULL},
                        opts);
}

hocket_status hocket_recv(hocket_comm *comm, void *buffer, size_t count, hocket_dtype dtype, int peer,
                          int tag, const hocket_opts *opts)
{
    return transfer_one(comm, (hocket_transfer){HOCKET_RECV, buffer, count, dtype, peer, tag, NULL}, opts);
}

static hocket_status check_batch(const hocket_comm *comm, const hocket_transfer *transfers, size_t count)
{
    if (count > HOCKET_MAX_BATCH)
        return hk_refuse("count is %zu; a batch holds at most %d transfers", count, HOCKET_MAX_BATCH);
    if (count && !transfers)
        return hk_refuse("transfers is NULL");
    for (size_t i = 0; i < count; i++)
        if (check_transfer(comm, &transfers[i]))
            return hk_failure_prefix("transfers[%zu].", i);
    return HOCKET_OK;
}

static void add_children(hocket_request *batch, const hocket_transfer *transfers, size_t count)
{
    batch->child_count = count;
    for (size_t i = 0; i < count; i++) {
        hk_request_init(&batch->children[i], batch->comm, batch->timeout);
        prepare(&batch->children[i], &transfers[i]);
    }
}

hocket_status hocket_batch(hocket_comm *comm, const hocket_transfer *transfers, size_t count,
                           const hocket_opts *opts)
{
    hocket_request batch = {.call = {.count = count}}, few[16];
    hocket_opts options = HOCKET_OPTS_INIT;
    if (hk_check_comm(comm, "batch"))
        return HOCKET_ERR_ARGUMENT;
    if (hk_enter(comm, &batch, HK_BATCH, opts, &options) || check_batch(comm, transfers, count))
        return hk_refuse_call(comm, HK_BATCH);
    if (batch.call.place && count)
        return hk_device_transfers(&batch, transfers, count, &options);
    bool blocking = !hk_returns_at_once(&options);
    if (blocking && count <= HK_LENGTH(few)) {
        batch.children = few;
        add_children(&batch, transfers, count);
        return hk_run(&batch);
    }
    hocket_request *clone = hk_request_clone(&batch, count), *started = NULL;
    if (clone)
        add_children(clone, transfers, count);
    if (blocking)
        options.request = &started;
    hocket_status status = hk_start_clone(comm, clone, &options);
    return started ? hocket_wait(started) : status;
}
