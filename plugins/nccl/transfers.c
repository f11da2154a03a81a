/* What is built from grouped sends and receives. */
#include "group.h"

#include <stdlib.h>

static hocket_status exchange_pieces(const nccl_group *group, const hocket_plugin_op *op)
{
    hocket_status status = nccl_status("ncclGroupStart", nccl.ncclGroupStart());
    if (status != HOCKET_OK)
        return status;
    for (int peer = 0; status == HOCKET_OK && peer < group->size; peer++) {
        hocket_plugin_piece send = op->sends[peer], receive = op->receives[peer];
        if (peer != group->rank && send.bytes)
            status = NCCL(ncclSend, (const char *)op->in + send.offset, send.bytes, ncclUint8, peer,
                          group->comm, op->stream);
        if (status == HOCKET_OK && peer != group->rank && receive.bytes)
            status = NCCL(ncclRecv, (char *)op->out + receive.offset, receive.bytes, ncclUint8, peer,
                          group->comm, op->stream);
    }
    return end_nccl_group(status);
}

static hocket_status copy_own_piece(const nccl_group *group, const hocket_plugin_op *op)
{
    hocket_plugin_piece send = op->sends[group->rank], receive = op->receives[group->rank];
    /* They differ only in a mismatch, which is found beside this call and must not overrun a buffer. */
    size_t bytes = send.bytes < receive.bytes ? send.bytes : receive.bytes;
    if (bytes == 0)
        return HOCKET_OK;
    const char *from = (const char *)op->in + send.offset;
    char *to = (char *)op->out + receive.offset;
    return from == to ? HOCKET_OK : CUDA(cudaMemcpyAsync, to, from, bytes, cudaMemcpyDefault, op->stream);
}

hocket_status post_alltoallv(nccl_group *group, const hocket_plugin_op *op)
{
    hocket_status status = copy_own_piece(group, op);
    if (status != HOCKET_OK)
        return status;
    status = begin_launch(&group, 1);
    if (status == HOCKET_OK)
        status = exchange_pieces(group, op);
    return finish_calls(&group, 1, "ncclGroupEnd", status, (nccl_watch){op->context, op->check});
}

/* A batch has one communicator for each peer, and NCCL launches a kernel for each. On one stream, a kernel
 * that waits for its peer would hold up the next, and a ring of them would deadlock. So each goes on a side
 * stream. CUDA may still run streams in turn, so all ranks also launch in one order. */
typedef struct batch {
    const hocket_plugin_op *op;
    const hocket_plugin_transfer **transfers; /* by group, and then as given */
    nccl_group **groups;
    size_t group_count;
} batch;

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_transfers(const void *left, const void *right)
{
    const hocket_plugin_transfer *a = *(const hocket_plugin_transfer *const *)left;
    const hocket_plugin_transfer *b = *(const hocket_plugin_transfer *const *)right;
    const nccl_group *of_a = a->group, *of_b = b->group;
    if (of_a == of_b)
        return COMPARE(a, b);
    return of_a->order != of_b->order ? COMPARE(of_a->order, of_b->order)
                                      : COMPARE((uintptr_t)of_a, (uintptr_t)of_b);
}

static void sort_batch(batch *work)
{
    for (size_t i = 0; i < work->op->count; i++)
        work->transfers[i] = &work->op->transfers[i];
    qsort(work->transfers, work->op->count, sizeof(void *), compare_transfers);
    for (size_t i = 0; i < work->op->count; i++)
        if (i == 0 || work->transfers[i]->group != work->transfers[i - 1]->group)
            work->groups[work->group_count++] = work->transfers[i]->group;
}

static bool goes_aside(const batch *work)
{
    return work->group_count > 1 || is_per_thread(work->op->stream);
}

static hocket_status call_transfers(const batch *work)
{
    hocket_status status = nccl_status("ncclGroupStart", nccl.ncclGroupStart());
    if (status != HOCKET_OK)
        return status;
    for (size_t i = 0; status == HOCKET_OK && i < work->op->count; i++) {
        const hocket_plugin_transfer *each = work->transfers[i];
        const nccl_group *group = each->group;
        cudaStream_t stream = goes_aside(work) ? group->side_stream : work->op->stream;
        status = each->direction == HOCKET_SEND
                     ? NCCL(ncclSend, each->buffer, each->bytes, ncclUint8, each->peer, group->comm, stream)
                     : NCCL(ncclRecv, each->buffer, each->bytes, ncclUint8, each->peer, group->comm, stream);
    }
    return end_nccl_group(status);
}

static hocket_status post_batch(const batch *work, bool captured)
{
    const hocket_plugin_op *op = work->op;
    size_t aside = goes_aside(work) ? work->group_count : 0;
    hocket_status status = HOCKET_OK;
    for (size_t i = 0; captured && i < work->group_count; i++)
        work->groups[i]->was_captured = true;
    for (size_t i = 0; status == HOCKET_OK && i < aside; i++)
        status = fork_from(work->groups[i], op->stream);
    if (status != HOCKET_OK)
        return status;
    status = begin_launch(work->groups, work->group_count);
    if (status == HOCKET_OK)
        status = call_transfers(work);
    status = finish_calls(work->groups, work->group_count, "ncclGroupEnd", status,
                          (nccl_watch){op->context, op->check});
    for (size_t i = 0; status == HOCKET_OK && i < aside; i++)
        status = join_to(work->groups[i], op->stream);
    return status;
}

hocket_status post_transfers(const hocket_plugin_op *op, bool captured)
{
    if (op->count == 0)
        return HOCKET_OK;
    batch work = {op, calloc(op->count, sizeof(void *)), calloc(op->count, sizeof(void *)), 0};
    hocket_status status;
    if (work.transfers && work.groups) {
        sort_batch(&work);
        status = post_batch(&work, captured);
    } else {
        status = out_of_memory();
    }
    free(work.transfers);
    free(work.groups);
    return status;
}
