/* hocket's collectives in HCCL's terms. Data that is only moved goes as int8, which every chip takes. */
#include "group.h"

#include <stdlib.h>

#define OP(name) (1U << HOCKET_##name)

/* What Atlas A2 and A3 reduce, without the sums and products of 8 and 16-bit integers: HCCL does not say
 * whether those wrap. */
static const struct {
    int type;
    size_t bytes;
    unsigned ops;
} TYPES[HOCKET_C128 + 1] = {[HOCKET_U8] = {HCCL_I8, 1, 0},
                            [HOCKET_I8] = {HCCL_I8, 1, OP(MIN) | OP(MAX)},
                            [HOCKET_I16] = {HCCL_I16, 2, OP(MIN) | OP(MAX)},
                            [HOCKET_I32] = {HCCL_I32, 4, OP(MIN) | OP(MAX) | OP(SUM) | OP(PROD)},
                            [HOCKET_I64] = {HCCL_I64, 8, OP(MIN) | OP(MAX) | OP(SUM) | OP(PROD)},
                            [HOCKET_F16] = {HCCL_F16, 2, OP(MIN) | OP(MAX) | OP(SUM) | OP(PROD)},
                            [HOCKET_BF16] = {HCCL_BF16, 2, OP(MIN) | OP(MAX) | OP(SUM)},
                            [HOCKET_F32] = {HCCL_F32, 4, OP(MIN) | OP(MAX) | OP(SUM) | OP(PROD)}};

static const int OPS[HOCKET_BXOR + 1] = {
    [HOCKET_SUM] = HCCL_SUM, [HOCKET_PROD] = HCCL_PROD, [HOCKET_MIN] = HCCL_MIN, [HOCKET_MAX] = HCCL_MAX};

int collective_is_supported(void *handle, const hocket_plugin_op *op)
{
    (void)handle;
    switch (op->kind) {
    case HOCKET_PLUGIN_ALLREDUCE:
    case HOCKET_PLUGIN_REDUCE:
    case HOCKET_PLUGIN_REDUCE_SCATTER:
        return op->count <= HCCL_MAX_COUNT && op->dtype <= HOCKET_C128 &&
               (TYPES[op->dtype].ops >> op->op & 1);
    case HOCKET_PLUGIN_BROADCAST:
    case HOCKET_PLUGIN_ALLGATHER:
    case HOCKET_PLUGIN_SCATTER:
    case HOCKET_PLUGIN_ALLTOALL:
        return op->count <= HCCL_MAX_COUNT;
    default:
        return false;
    }
}

static bool make_collective(hccl_call *call)
{
    const hocket_plugin_op *op = &call->op;
    outcome *noted = &call->noted;
    void *comm = call->group->comm, *stream = op->stream;
    const uint64_t *sides = call->arrays;
    size_t size = (size_t)call->group->size;
    uint32_t root = (uint32_t)op->root;
    int type = TYPES[op->dtype].type;
    switch (op->kind) {
    case HOCKET_PLUGIN_ALLREDUCE:
        return TRY(noted, HcclAllReduce, op->in, op->out, op->count, type, OPS[op->op], comm, stream);
    case HOCKET_PLUGIN_REDUCE:
        return TRY(noted, HcclReduce, op->in, op->out, op->count, type, OPS[op->op], root, comm, stream);
    case HOCKET_PLUGIN_REDUCE_SCATTER:
        return TRY(noted, HcclReduceScatter, op->in, op->out, op->count, type, OPS[op->op], comm, stream);
    case HOCKET_PLUGIN_BROADCAST:
        return TRY(noted, HcclBroadcast, op->out, op->count, type, root, comm, stream);
    case HOCKET_PLUGIN_ALLGATHER:
        return TRY(noted, HcclAllGather, op->in, op->out, op->count, type, comm, stream);
    case HOCKET_PLUGIN_SCATTER:
        return TRY(noted, HcclScatter, op->in, op->out, op->count, type, root, comm, stream);
    case HOCKET_PLUGIN_ALLTOALL:
        return TRY(noted, HcclAlltoAll, op->in, op->count, type, op->out, op->count, type, comm, stream);
    default:
        return TRY(noted, HcclAlltoAllV, op->in, sides, sides + size, type, op->out, sides + 2 * size,
                   sides + 3 * size, type, comm, stream);
    }
}

/* Writes the counts and then the offsets. HCCL refuses one address for both sides, so each starts at its own
 * first piece. */
static char *describe_side(uint64_t *side, const hocket_plugin_piece *pieces, int size, const void *buffer,
                           char *spare)
{
    size_t first = SIZE_MAX;
    for (int peer = 0; peer < size; peer++)
        if (pieces[peer].bytes && pieces[peer].offset < first)
            first = pieces[peer].offset;
    for (int peer = 0; peer < size; peer++) {
        side[peer] = pieces[peer].bytes;
        side[size + peer] = pieces[peer].bytes ? pieces[peer].offset - first : 0;
    }
    return first == SIZE_MAX ? spare : (char *)buffer + first;
}

hocket_status collective_post(hccl_group *group, const hocket_plugin_op *op, void *stream, bool capturing)
{
    hccl_call call = {.make = make_collective, .group = group, .op = *op};
    size_t bytes = op->count * TYPES[op->dtype].bytes, size = (size_t)group->size;
    call.op.stream = stream;
    /* HCCL wants an output on every rank. */
    if (op->kind == HOCKET_PLUGIN_REDUCE && op->root != group->rank &&
        !scratch_reserve(group, bytes, &call.op.out, &call.noted))
        return status_of(&call.noted);
    if (op->kind == HOCKET_PLUGIN_ALLTOALLV) {
        uint64_t *sides = call.arrays = malloc(4 * size * sizeof *sides);
        if (!sides)
            return core->fail(HOCKET_ERR_SYSTEM, "cannot allocate memory");
        call.op.in = describe_side(sides, op->sends, group->size, op->in, group->spare);
        call.op.out = describe_side(sides + 2 * size, op->receives, group->size, op->out,
                                    group->spare + SPARE_BYTES / 2);
        bytes = 0;
    }
    return hccl_issue(&call, bytes, capturing);
}
