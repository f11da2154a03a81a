#include "group.h"

static hocket_status call_collective(const nccl_group *group, const hocket_plugin_op *op,
                                     const char **function)
{
    ncclDataType_t type = ncclUint8;
    ncclRedOp_t reduction = ncclSum;
    to_nccl_type(op->dtype, &type);
    to_nccl_op(op->op, &reduction);
#define CALL(name, ...) \
    nccl_status(*function = #name, nccl.name(op->in, op->out, op->count, type, __VA_ARGS__, op->stream))
    switch (op->kind) {
    case HOCKET_PLUGIN_ALLREDUCE:
        return CALL(ncclAllReduce, reduction, group->comm);
    case HOCKET_PLUGIN_REDUCE:
        return CALL(ncclReduce, reduction, op->root, group->comm);
    case HOCKET_PLUGIN_REDUCE_SCATTER:
        return CALL(ncclReduceScatter, reduction, group->comm);
    case HOCKET_PLUGIN_BROADCAST:
        return CALL(ncclBroadcast, op->root, group->comm);
    default:
        return CALL(ncclAllGather, group->comm);
    }
#undef CALL
}

static hocket_status post_collective(nccl_group *group, const hocket_plugin_op *op)
{
    const char *function = NULL;
    hocket_status status = begin_launch(&group, 1);
    if (status == HOCKET_OK)
        status = call_collective(group, op, &function);
    return finish_calls(&group, 1, function, status, (nccl_watch){op->context, op->check});
}

static const void *first_piece(const void *buffer, const hocket_plugin_piece *pieces, int size)
{
    for (int rank = 0; rank < size; rank++)
        if (pieces[rank].bytes)
            return (const char *)buffer + pieces[rank].offset;
    return NULL;
}

static hocket_status check_buffers(const nccl_group *group, const hocket_plugin_op *op)
{
    hocket_status status = HOCKET_OK;
    if (op->kind == HOCKET_PLUGIN_TRANSFERS) {
        for (size_t i = 0; status == HOCKET_OK && i < op->count; i++)
            status = check_buffer(op->transfers[i].group, op->transfers[i].buffer, "the buffer");
        return status;
    }
    bool has_pieces = op->kind == HOCKET_PLUGIN_ALLTOALLV;
    const void *in = has_pieces ? first_piece(op->in, op->sends, group->size) : op->in;
    const void *out = has_pieces ? first_piece(op->out, op->receives, group->size) : op->out;
    status = check_buffer(group, in, in == out ? "the buffer" : "the input");
    return status == HOCKET_OK && in != out ? check_buffer(group, out, "the output") : status;
}

static hocket_status post_to_all(nccl_group *group, const hocket_plugin_op *op)
{
    return op->kind == HOCKET_PLUGIN_ALLTOALLV ? post_alltoallv(group, op) : post_collective(group, op);
}

static hocket_status post_aside(nccl_group *group, const hocket_plugin_op *op)
{
    hocket_plugin_op moved = *op;
    moved.stream = group->side_stream;
    hocket_status status = fork_from(group, op->stream);
    if (status == HOCKET_OK)
        status = post_to_all(group, &moved);
    return status == HOCKET_OK ? join_to(group, op->stream) : status;
}

static hocket_status dispatch(nccl_group *group, const hocket_plugin_op *op, bool captured)
{
    switch (op->kind) {
    case HOCKET_PLUGIN_COPY:
        return op->in == op->out || op->count == 0
                   ? HOCKET_OK
                   : CUDA(cudaMemcpyAsync, op->out, op->in, op->count, cudaMemcpyDefault, op->stream);
    case HOCKET_PLUGIN_TRANSFERS:
        return post_transfers(op, captured);
    default:
        return is_per_thread(op->stream) ? post_aside(group, op) : post_to_all(group, op);
    }
}

static hocket_status post_on_device(nccl_group *group, const hocket_plugin_op *op, void **ticket)
{
    enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    hocket_status status = CUDA(cudaStreamIsCapturing, op->stream, &capture);
    if (status != HOCKET_OK)
        return status;
    if (capture != cudaStreamCaptureStatusNone) {
        /* No check of the buffers: memory that a graph allocates does not exist until it is launched. */
        group->was_captured = true;
        return dispatch(group, op, true);
    }
    status = check_buffers(group, op);
    if (status == HOCKET_OK)
        status = dispatch(group, op, false);
    return status == HOCKET_OK ? issue_ticket(group, op, ticket) : status;
}

hocket_status group_post(void *group, const hocket_plugin_op *op, void **ticket)
{
    *ticket = NULL;
    if (!group_supports(group, op))
        return core->fail(HOCKET_ERR_UNSUPPORTED, "NCCL does not do this call for this type and reduction");
    cuda_visit visit;
    hocket_status status = enter_device(((nccl_group *)group)->device, &visit);
    if (status == HOCKET_OK)
        status = post_on_device(group, op, ticket);
    cuda_leave(&visit);
    return status;
}
