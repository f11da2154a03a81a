/* The collectives whose pieces may differ in size. */
#include "api/collective.h"

#include <stdlib.h>
#include <string.h>

/* One buffer as the caller gave it: a piece for each rank, or else a single one. */
typedef struct layout {
    const char *count_name, *offsets_name; /* NULL if this rank does not use the buffer */
    bool listed;
    const size_t *counts, *offsets;
    size_t count;
    int only; /* whom the single piece is exchanged with */
} layout;

static layout listed(const char *counts_name, const size_t *counts, const char *offsets_name,
                     const size_t *offsets)
{
    return (layout){counts_name, offsets_name, true, counts, offsets, 0, HK_EVERY_PEER};
}

static layout single(const char *count_name, size_t count, int only)
{
    return (layout){.count_name = count_name, .count = count, .only = only};
}

static hocket_status refuse_entry(const char *name, int peer, size_t value)
{
    return hk_refuse("%s[%d] is %zu, which is too large: the buffer would overflow the address space", name,
                     peer, value);
}

static hocket_status read_side(const hocket_comm *comm, hk_call *call, const layout *given, hk_side *side,
                               hk_piece *pieces)
{
    size_t element = hk_dtypes[call->dtype].size, most = HK_MOST_BYTES / element, packed = 0;
    if (given->listed && !given->counts)
        return hk_refuse("%s is NULL", given->count_name);
    if (hk_check_count(given->count_name, given->count, call->dtype, 1))
        return HOCKET_ERR_ARGUMENT;
    *side = (hk_side){.pieces = pieces, .only = given->only};
    for (int peer = 0; peer < comm->size; peer++) {
        size_t count = given->only == HK_EVERY_PEER || given->only == peer ? given->count : 0, offset = 0;
        if (given->listed) {
            count = given->counts[peer];
            offset = !count ? 0 : given->offsets ? given->offsets[peer] : packed;
            if (count > most || (packed += count) > most)
                return refuse_entry(given->count_name, peer, count);
            if (offset > most)
                return refuse_entry(given->offsets_name, peer, offset);
        }
        pieces[peer] = (hk_piece){offset * element, count * element};
        side->extent = hk_max(side->extent, (offset + count) * element);
        call->bytes = hk_max(call->bytes, count * element);
    }
    return HOCKET_OK;
}

static bool pieces_overlap(const char *base, hk_piece one, const char *other_base, hk_piece other)
{
    return hk_ranges_overlap((uintptr_t)base + one.offset, one.bytes, (uintptr_t)other_base + other.offset,
                             other.bytes);
}

static hocket_status check_outputs_apart(const hocket_comm *comm, const hk_call *call)
{
    const hk_piece *pieces = call->receives.pieces;
    size_t end = 0;
    for (int peer = 0; peer < comm->size; peer++) {
        /* Pieces in rising order, the usual case, need no comparing in pairs. */
        for (int other = 0; pieces[peer].bytes && pieces[peer].offset < end && other < peer; other++)
            if (pieces_overlap(NULL, pieces[peer], NULL, pieces[other]))
                return hk_refuse("out_offsets and out_counts make pieces %d and %d of out overlap", other,
                                 peer);
        end = hk_max(end, pieces[peer].offset + pieces[peer].bytes);
    }
    return HOCKET_OK;
}

/* In place, a piece of the input is exactly the piece of the output for the same peer. A single piece
 * counts as this rank's own. */
static hocket_status check_overlap(const hocket_comm *comm, hk_call *call, const layout *in,
                                   const layout *out)
{
    if (!hk_ranges_overlap((uintptr_t)call->in, call->sends.extent, (uintptr_t)call->out,
                           call->receives.extent))
        return HOCKET_OK;
    call->private_input = call->kind == HK_ALLTOALLV;
    if (call->in == call->out && in->listed && out->listed &&
        memcmp(call->sends.pieces, call->receives.pieces, (size_t)comm->size * sizeof(hk_piece)) == 0)
        return HOCKET_OK;
    for (int to = 0; to < comm->size; to++)
        for (int from = 0; from < comm->size && (in->listed || to == comm->rank); from++) {
            hk_piece sent = call->sends.pieces[to], received = call->receives.pieces[from];
            if ((!out->listed && from != comm->rank) || !pieces_overlap(call->in, sent, call->out, received))
                continue;
            /* If this rank's own two counts differ, the agreement says so before either piece is touched. */
            if (to != from || call->in + sent.offset != call->out + received.offset ||
                (sent.bytes != received.bytes && to != comm->rank))
                return hk_refuse_overlap();
        }
    return HOCKET_OK;
}

typedef struct arguments {
    hk_kind kind;
    const void *in;
    void *out;
    layout in_layout, out_layout;
    hocket_dtype dtype;
    hocket_op op;
    int root;
} arguments;

static hocket_status run_with(hocket_comm *comm, const hocket_opts *opts, const arguments *given,
                              hk_piece *pieces)
{
    hocket_request request;
    hocket_opts options;
    hk_piece *sends = pieces, *receives = pieces + comm->size;
    hk_call *call = &request.call;
    call->in = given->in;
    call->out = given->out;
    call->count = call->bytes = 0;
    if (hk_enter(comm, &request, given->kind, opts, &options) ||
        hk_check_collective(comm, call, given->kind, given->dtype, given->op, given->root) ||
        read_side(comm, call, &given->in_layout, &call->sends, sends) ||
        read_side(comm, call, &given->out_layout, &call->receives, receives) ||
        hk_check_buffer("in", call->in, call->sends.extent, given->dtype) ||
        hk_check_buffer("out", call->out, call->receives.extent, given->dtype) ||
        (given->out_layout.listed && check_outputs_apart(comm, call)) ||
        check_overlap(comm, call, &given->in_layout, &given->out_layout))
        return hk_refuse_call(comm, given->kind);
    return hk_collective_dispatch(&request, opts ? &options : NULL);
}

static hocket_status collective(hocket_comm *comm, const hocket_opts *opts, const arguments *given)
{
    hk_piece few[2 * HOCKET_MAX_HOST_RANKS];
    if (hk_check_comm(comm, hk_kinds[given->kind].name))
        return HOCKET_ERR_ARGUMENT;
    if (comm->size <= HOCKET_MAX_HOST_RANKS)
        return run_with(comm, opts, given, few);
    hk_piece *many = malloc(2 * (size_t)comm->size * sizeof *many);
    hocket_status status = many ? run_with(comm, opts, given, many) : hk_start_clone(comm, NULL, NULL);
    free(many);
    return status;
}

static layout at_root(const hocket_comm *comm, int root, layout given)
{
    return comm && comm->rank == root ? given : single(NULL, 0, HK_EVERY_PEER);
}

hocket_status hocket_allgatherv(hocket_comm *comm, const void *in, size_t in_count, void *out,
                                const size_t *out_counts, const size_t *out_offsets, hocket_dtype dtype,
                                const hocket_opts *opts)
{
    layout pieces = listed("out_counts", out_counts, "out_offsets", out_offsets);
    return collective(comm, opts,
                      &(arguments){HK_ALLGATHERV, in, out, single("in_count", in_count, HK_EVERY_PEER),
                                   pieces, dtype, 0, 0});
}

hocket_status hocket_gatherv(hocket_comm *comm, const void *in, size_t in_count, void *out,
                             const size_t *out_counts, const size_t *out_offsets, hocket_dtype dtype,
                             int root, const hocket_opts *opts)
{
    layout pieces = at_root(comm, root, listed("out_counts", out_counts, "out_offsets", out_offsets));
    return collective(
        comm, opts,
        &(arguments){HK_GATHERV, in, out, single("in_count", in_count, root), pieces, dtype, 0, root});
}

hocket_status hocket_scatterv(hocket_comm *comm, const void *in, const size_t *in_counts,
                              const size_t *in_offsets, void *out, size_t out_count, hocket_dtype dtype,
                              int root, const hocket_opts *opts)
{
    layout pieces = at_root(comm, root, listed("in_counts", in_counts, "in_offsets", in_offsets));
    return collective(
        comm, opts,
        &(arguments){HK_SCATTERV, in, out, pieces, single("out_count", out_count, root), dtype, 0, root});
}

hocket_status hocket_reduce_scatterv(hocket_comm *comm, const void *in, void *out, const size_t *counts,
                                     hocket_dtype dtype, hocket_op op, const hocket_opts *opts)
{
    layout own = single("counts", comm && counts ? counts[comm->rank] : 0, HK_EVERY_PEER);
    return collective(comm, opts,
                      &(arguments){HK_REDUCE_SCATTERV, in, out, listed("counts", counts, "counts", NULL), own,
                                   dtype, op, 0});
}

hocket_status hocket_alltoallv(hocket_comm *comm, const void *in, const size_t *in_counts,
                               const size_t *in_offsets, void *out, const size_t *out_counts,
                               const size_t *out_offsets, hocket_dtype dtype, const hocket_opts *opts)
{
    return collective(
        comm, opts,
        &(arguments){HK_ALLTOALLV, in, out, listed("in_counts", in_counts, "in_offsets", in_offsets),
                     listed("out_counts", out_counts, "out_offsets", out_offsets), dtype, 0, 0});
}
