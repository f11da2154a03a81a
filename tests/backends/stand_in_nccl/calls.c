/* Collectives, sends and receives: their checks, and their grouping. */
#include "parts.h"
#include "support/oracle.h"

#include <stdlib.h>

static _Thread_local struct {
    int depth;
    ncclResult_t error;
    operation *operations;
    size_t count;
} group;

static ncclResult_t end_group(void)
{
    if (--group.depth > 0)
        return ncclSuccess;
    operation *operations = group.operations;
    size_t count = group.count;
    ncclResult_t error = group.error;
    group.operations = NULL;
    group.count = 0;
    group.error = ncclSuccess;
    if (error == ncclSuccess && count > 0)
        return launch(operations, count);
    free(operations);
    return error;
}

ncclResult_t ncclGroupStart(void)
{
    ncclResult_t result = (ncclResult_t)stand_in_enter(__func__, -1).error;
    group.depth += result == ncclSuccess;
    return result;
}

ncclResult_t ncclGroupEnd(void)
{
    ncclResult_t injected = (ncclResult_t)stand_in_enter(__func__, -1).error;
    if (group.depth == 0)
        return refuse(ncclInvalidUsage, __func__, "no group was started");
    if (injected)
        group.error = injected;
    return end_group();
}

static ncclResult_t read_types(const char *function, ncclDataType_t type, ncclRedOp_t op, bool reduces,
                               stand_in_collective *call)
{
    static const hocket_dtype dtypes[] = {HOCKET_I8,  HOCKET_U8,   HOCKET_I32,    HOCKET_U32,
                                          HOCKET_I64, HOCKET_U64,  HOCKET_F16,    HOCKET_F32,
                                          HOCKET_F64, HOCKET_BF16, HOCKET_F8E4M3, HOCKET_F8E5M2};
    static const hocket_op ops[] = {HOCKET_SUM, HOCKET_PROD, HOCKET_MAX, HOCKET_MIN, HOCKET_AVG};
    if ((size_t)type >= (IS_OLD ? 10 : 12) || (size_t)op >= 5)
        return refuse(ncclInvalidArgument, function, "there is no such type or reduction");
    if (reduces && type > ncclBfloat16 && stand_in_setting("STAND_IN_CAPABILITY", 90) < 90)
        return refuse(ncclInvalidArgument, function, "fp8 reductions begin with sm90");
    call->dtype = dtypes[type];
    call->op = ops[op];
    return ncclSuccess;
}

static ncclResult_t check_buffers(const char *function, const operation *work)
{
    ncclComm_t comm = work->comm;
    const stand_in_collective *call = &work->call;
    size_t in_bytes = work->is_transfer ? call->count : stand_in_bytes_in(call, comm->rank, comm->size);
    size_t out_bytes = work->is_transfer ? 0 : stand_in_bytes_out(call, comm->rank, comm->size);
    if ((in_bytes && !stand_in_cuda_reach(call->in, in_bytes, comm->device)) ||
        (out_bytes && !stand_in_cuda_reach(call->out, out_bytes, comm->device)))
        return refuse(ncclInvalidArgument, function,
                      "a buffer is not all memory of the communicator's device");
    uintptr_t in = (uintptr_t)call->in, out = (uintptr_t)call->out;
    if (!in_bytes || !out_bytes || in >= out + out_bytes || out >= in + in_bytes)
        return ncclSuccess;
    bool is_in_place = call->kind == STAND_IN_ALLGATHER        ? in == out + in_bytes * (size_t)comm->rank
                       : call->kind == STAND_IN_REDUCE_SCATTER ? out == in + out_bytes * (size_t)comm->rank
                                                               : in == out;
    return is_in_place ? ncclSuccess : refuse(ncclInvalidArgument, function, "the buffers overlap");
}

static ncclResult_t check_call(const char *function, operation *work, ncclDataType_t type, ncclRedOp_t op)
{
    ncclComm_t comm = work->comm;
    work->fault = stand_in_enter(function, comm->rank);
    ncclResult_t result = work->fault.error ? (ncclResult_t)work->fault.error : ensure_ready(function, comm);
    if (result == ncclSuccess)
        result = check_thread(function);
    bool reduces = !work->is_transfer && work->call.kind <= STAND_IN_REDUCE_SCATTER;
    if (result == ncclSuccess)
        result = read_types(function, type, op, reduces, &work->call);
    if (result != ncclSuccess)
        return result;
    if (work->call.root < 0 || work->call.root >= comm->size)
        return refuse(ncclInvalidArgument, function, "the root or peer is out of range");
    if (work->is_transfer)
        work->call.count *= oracle_size(work->call.dtype);
    return check_buffers(function, work);
}

static ncclResult_t enqueue(const char *function, operation work, ncclDataType_t type, ncclRedOp_t op)
{
    ncclResult_t result = enter_comm(function, work.comm);
    if (result != ncclSuccess)
        return group.depth ? group.error = result : result;
    group.depth++;
    result = check_call(function, &work, type, op);
    if (result != ncclSuccess) {
        group.error = result;
        if (!work.comm->blocking)
            work.comm->state = result;
    } else if (work.is_transfer || work.call.count > 0) {
        operation *grown = realloc(group.operations, sizeof work * (group.count + 1));
        if (!grown)
            abort();
        group.operations = grown;
        group.operations[group.count++] = work;
    }
    ncclResult_t ended = end_group();
    return leave_comm(work.comm, result ? result : ended);
}

static operation collective(stand_in_kind kind, const void *in, void *out, size_t count, int root,
                            ncclComm_t comm, cudaStream_t stream)
{
    return (operation){comm, stream, .call = {kind, in, out, count, .root = root}};
}

static operation transfer(bool is_send, const void *buffer, size_t count, int peer, ncclComm_t comm,
                          cudaStream_t stream)
{
    return (operation){comm, stream, .is_transfer = true, .is_send = is_send,
                       .call = {.in = buffer, .count = count, .root = peer}};
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    return enqueue(__func__, collective(STAND_IN_ALLREDUCE, sendbuff, recvbuff, count, 0, comm, stream),
                   datatype, op);
}

ncclResult_t ncclReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream)
{
    return enqueue(__func__, collective(STAND_IN_REDUCE, sendbuff, recvbuff, count, root, comm, stream),
                   datatype, op);
}

ncclResult_t ncclReduceScatter(const void *sendbuff, void *recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    return enqueue(__func__,
                   collective(STAND_IN_REDUCE_SCATTER, sendbuff, recvbuff, recvcount, 0, comm, stream),
                   datatype, op);
}

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                           int root, ncclComm_t comm, cudaStream_t stream)
{
    return enqueue(__func__, collective(STAND_IN_BROADCAST, sendbuff, recvbuff, count, root, comm, stream),
                   datatype, ncclSum);
}

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, cudaStream_t stream)
{
    return enqueue(__func__, collective(STAND_IN_ALLGATHER, sendbuff, recvbuff, sendcount, 0, comm, stream),
                   datatype, ncclSum);
}

ncclResult_t ncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    return enqueue(__func__, transfer(true, sendbuff, count, peer, comm, stream), datatype, ncclSum);
}

ncclResult_t ncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    return enqueue(__func__, transfer(false, recvbuff, count, peer, comm, stream), datatype, ncclSum);
}
