#include "engine/job.h"

#include "reduce/float_mode.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* ---- Ways ---- */

static const hocket_plugin_kind op_kinds[HK_ALLTOALLV + 1] = {[HK_ALLREDUCE] = HOCKET_PLUGIN_ALLREDUCE,
                                                              [HK_REDUCE] = HOCKET_PLUGIN_REDUCE,
                                                              [HK_SCAN] = HOCKET_PLUGIN_SCAN,
                                                              [HK_EXSCAN] = HOCKET_PLUGIN_EXSCAN,
                                                              [HK_BROADCAST] = HOCKET_PLUGIN_BROADCAST,
                                                              [HK_ALLGATHER] = HOCKET_PLUGIN_ALLGATHER,
                                                              [HK_GATHER] = HOCKET_PLUGIN_GATHER,
                                                              [HK_SCATTER] = HOCKET_PLUGIN_SCATTER,
                                                              [HK_ALLTOALL] = HOCKET_PLUGIN_ALLTOALL,
                                                              [HK_REDUCE_SCATTER] =
                                                                  HOCKET_PLUGIN_REDUCE_SCATTER,
                                                              [HK_REDUCE_SCATTERV] = HOCKET_PLUGIN_REDUCE};

static hocket_plugin_op direct_op(const hk_call *call, size_t bytes)
{
    hocket_dtype dtype = hk_kinds[call->kind].reduces ? call->dtype : HOCKET_U8;
    if ((dtype == HOCKET_C64 || dtype == HOCKET_C128) && (call->op == HOCKET_SUM || call->op == HOCKET_AVG))
        dtype = dtype == HOCKET_C64 ? HOCKET_F32 : HOCKET_F64;
    bool one_buffer = call->kind == HK_BROADCAST;
    return (hocket_plugin_op){.struct_size = sizeof(hocket_plugin_op),
                              .kind = op_kinds[call->kind],
                              .dtype = dtype,
                              .op = call->op,
                              .root = call->root,
                              .count = bytes / hk_dtypes[dtype].size,
                              .in = call->sends.extent || one_buffer ? call->in : NULL,
                              .out = call->receives.extent || one_buffer ? call->out : NULL};
}

static bool is_on_host(hk_group group)
{
    return group.plugin->table.memory == HOCKET_MEMORY_HOST;
}

hk_job_way hk_job_choose(hk_group group, const hk_call *call)
{
    const hk_kind_facts *facts = &hk_kinds[call->kind];
    if (call->kind == HK_BARRIER || (facts->counted && !call->count))
        return HK_WAY_CHECK_ONLY;
    if (!facts->counted && !facts->reduces)
        return HK_WAY_ALLTOALLV;
    if (!facts->counted && is_on_host(group))
        return HK_WAY_FOLDED;
    hocket_plugin_op op = direct_op(call, hk_max(call->bytes, hk_dtypes[call->dtype].size));
    if (group.plugin->table.supports(group.handle, &op))
        return facts->counted ? HK_WAY_DIRECT : HK_WAY_REDUCES;
    return !facts->reduces ? HK_WAY_ALLTOALLV : is_on_host(group) ? HK_WAY_FOLDED : HK_WAY_NONE;
}

/* ---- Making jobs ---- */

static hk_job *make(hk_group group, int step_count, size_t array_bytes)
{
    hk_job *job = malloc(sizeof *job + (size_t)step_count * sizeof *job->steps + array_bytes);
    if (job)
        *job = (hk_job){.group = group, .step_count = step_count, .arrays = job->steps + step_count};
    return job;
}

static bool scatters(const hk_call *call)
{
    return call->kind == HK_REDUCE_SCATTER || call->kind == HK_REDUCE_SCATTERV;
}

/* The part of the input that `rank` folds. */
static hk_piece slice_of(const hk_call *call, int rank, int size)
{
    if (scatters(call))
        return hk_side_piece(&call->sends, rank);
    size_t most = (call->count + (size_t)size - 1) / (size_t)size * hk_dtypes[call->dtype].size;
    size_t offset = hk_min((size_t)rank * most, call->bytes);
    return (hk_piece){offset, hk_min(most, call->bytes - offset)};
}

static bool copies_input(const hk_call *call)
{
    return call->private_input && (call->kind == HK_ALLTOALL || call->kind == HK_ALLTOALLV);
}

hk_job *hk_job_for_collective(hk_group group, const hk_call *call, hk_job_way way, int size)
{
    int steps = way == HK_WAY_REDUCES  ? size
                : way == HK_WAY_FOLDED ? 2 - scatters(call)
                                       : 1 + (copies_input(call) && !is_on_host(group));
    bool has_pieces = way == HK_WAY_ALLTOALLV || way == HK_WAY_FOLDED;
    hk_job *job = make(group, steps,
                       has_pieces ? (size_t)size * (2 * sizeof(hocket_plugin_piece) + sizeof(void *)) : 0);
    if (!job)
        return NULL;
    job->way = way;
    if (way == HK_WAY_FOLDED)
        job->scratch_bytes =
            (size_t)size * (scatters(call) ? call->receives.extent : slice_of(call, 0, size).bytes) + 1;
    else if (copies_input(call))
        job->scratch_bytes = call->sends.extent;
    return job;
}

hk_job *hk_job_for_transfers(hk_group group, size_t count, hocket_plugin_transfer **transfers)
{
    hk_job *job = make(group, 1, count * sizeof **transfers);
    if (!job)
        return NULL;
    *transfers = job->arrays;
    job->steps[0].op = (hocket_plugin_op){.struct_size = sizeof(hocket_plugin_op),
                                          .kind = HOCKET_PLUGIN_TRANSFERS,
                                          .count = count,
                                          .transfers = *transfers};
    return job;
}

void hk_job_free(hk_job *job)
{
    if (is_on_host(job->group))
        free(job->scratch);
    free(job);
}

void hk_job_bury(hk_job *job)
{
    /* Kept within reach, so that no leak checker takes it for a mistake. */
    static _Atomic(hk_job *) last;
    job->buried_before = atomic_exchange(&last, job);
}

/* ---- Their ops ---- */

static hocket_plugin_piece *start_alltoallv(hk_job *job, hocket_plugin_op *op, const void *in, void *out,
                                            int size)
{
    hocket_plugin_piece *sends = job->arrays;
    *op = (hocket_plugin_op){.struct_size = sizeof *op,
                             .kind = HOCKET_PLUGIN_ALLTOALLV,
                             .dtype = HOCKET_U8,
                             .in = in,
                             .out = out,
                             .sends = sends,
                             .receives = sends + size};
    return sends;
}

static hocket_plugin_piece piece(hk_piece given)
{
    return (hocket_plugin_piece){given.bytes ? given.offset : 0, given.bytes};
}

static void move_as_alltoallv(hk_job *job, hocket_plugin_op *op, const hk_call *call, const char *in,
                              int rank, int size)
{
    hocket_plugin_piece *sends = start_alltoallv(job, op, in, call->out, size), *receives = sends + size;
    for (int peer = 0; peer < size; peer++) {
        sends[peer] = piece(hk_side_piece(&call->sends, peer));
        receives[peer] = piece(hk_side_piece(&call->receives, peer));
    }
    /* On a device the counts are not checked yet, and neither piece may be overrun. */
    if (sends[rank].bytes != receives[rank].bytes ||
        (uintptr_t)in + sends[rank].offset == (uintptr_t)call->out + receives[rank].offset)
        sends[rank] = receives[rank] = (hocket_plugin_piece){0, 0};
}

static void collect_slices(hk_job *job, hocket_plugin_op *op, const hk_call *call, int rank, int size)
{
    hocket_plugin_piece *sends = start_alltoallv(job, op, call->in, job->scratch, size),
                        *receives = sends + size;
    size_t own = slice_of(call, rank, size).bytes;
    for (int peer = 0; peer < size; peer++) {
        sends[peer] = piece(slice_of(call, peer, size));
        receives[peer] = piece((hk_piece){(size_t)peer * own, own});
    }
}

/* A scan leaves the result of ranks 0 to r in slice r, going down so that no operand is lost early. */
static void fold_slices(const hk_job *job, const hk_call *call, int rank, int size)
{
    size_t own = slice_of(call, rank, size).bytes, count = own / hk_dtypes[call->dtype].size;
    const void **sources = (const void **)((hocket_plugin_piece *)job->arrays + 2 * (size_t)size);
    for (int peer = 0; peer < size; peer++)
        sources[peer] = job->scratch + (size_t)peer * own;
    if (!count)
        return;
    hk_float_mode mode = hk_float_mode_enter();
    if (call->kind == HK_SCAN || call->kind == HK_EXSCAN)
        for (int last = size - 1; last >= 0; last--)
            call->fold(job->scratch + (size_t)last * own, NULL, sources, last + 1, count);
    else
        call->fold(scatters(call) ? call->out : job->scratch, NULL, sources, size, count);
    hk_float_mode_leave(mode);
}

static void hand_out_results(hk_job *job, hocket_plugin_op *op, const hk_call *call, int rank, int size)
{
    hocket_plugin_piece *sends = start_alltoallv(job, op, job->scratch, call->out, size),
                        *receives = sends + size;
    size_t own = slice_of(call, rank, size).bytes;
    for (int peer = 0; peer < size; peer++) {
        int slice = call->kind == HK_SCAN ? peer : call->kind == HK_EXSCAN ? peer - 1 : 0;
        bool wanted = slice >= 0 && (call->kind != HK_REDUCE || peer == call->root);
        sends[peer] = piece(wanted ? (hk_piece){(size_t)slice * own, own} : (hk_piece){0, 0});
        receives[peer] = piece(call->receives.extent ? slice_of(call, peer, size) : (hk_piece){0, 0});
    }
}

static hocket_plugin_op reduce_to(const hk_call *call, int root, int rank)
{
    hk_piece part = hk_side_piece(&call->sends, root);
    hocket_plugin_op op = direct_op(call, part.bytes);
    op.root = root;
    op.in = part.bytes ? call->in + part.offset : NULL;
    op.out = root == rank ? call->out : NULL;
    return op;
}

void hk_job_prepare(hk_job *job, const hk_call *call, int rank, int size)
{
    hocket_plugin_op *op = &job->steps[job->posted].op;
    const char *in = copies_input(call) ? job->scratch : call->in;
    if (copies_input(call) && is_on_host(job->group))
        memcpy(job->scratch, call->in, job->scratch_bytes);
    if (copies_input(call) && job->posted + 1 < job->step_count) {
        *op = (hocket_plugin_op){.struct_size = sizeof *op,
                                 .kind = HOCKET_PLUGIN_COPY,
                                 .dtype = HOCKET_U8,
                                 .count = job->scratch_bytes,
                                 .in = call->in,
                                 .out = job->scratch};
    } else if (job->way == HK_WAY_DIRECT) {
        *op = direct_op(call, call->bytes);
        op->in = copies_input(call) ? in : op->in;
    } else if (job->way == HK_WAY_ALLTOALLV) {
        move_as_alltoallv(job, op, call, in, rank, size);
    } else if (job->way == HK_WAY_REDUCES) {
        *op = reduce_to(call, job->posted, rank);
    } else if (job->posted == 0) {
        collect_slices(job, op, call, rank, size);
    } else {
        fold_slices(job, call, rank, size);
        hand_out_results(job, op, call, rank, size);
    }
}

void hk_job_conclude(hk_job *job, const hk_call *call, int rank, int size)
{
    if (job->way == HK_WAY_FOLDED && scatters(call))
        fold_slices(job, call, rank, size);
}
