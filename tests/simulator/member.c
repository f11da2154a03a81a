/* One rank's call and buffers, and what they must hold afterwards. */
#include "schedule/choice.h"
#include "world.h"

#include <stdlib.h>
#include <string.h>

enum { UNTOUCHED = 0xa5 };

/* Whose piece is whose. */
typedef struct traits {
    bool scatters, gathers, from_root, to_root, varies;
} traits;

static const traits traits_of[HK_ALLTOALLV + 1] = {
    [HK_REDUCE] = {.to_root = true},
    [HK_BROADCAST] = {.from_root = true},
    [HK_ALLGATHER] = {.gathers = true},
    [HK_ALLGATHERV] = {.gathers = true, .varies = true},
    [HK_GATHER] = {.gathers = true, .to_root = true},
    [HK_GATHERV] = {.gathers = true, .to_root = true, .varies = true},
    [HK_SCATTER] = {.scatters = true, .from_root = true},
    [HK_SCATTERV] = {.scatters = true, .from_root = true, .varies = true},
    [HK_REDUCE_SCATTER] = {.scatters = true},
    [HK_REDUCE_SCATTERV] = {.scatters = true, .varies = true},
    [HK_ALLTOALL] = {.scatters = true, .gathers = true},
    [HK_ALLTOALLV] = {.scatters = true, .gathers = true, .varies = true},
};

static size_t piece_bytes(const scenario *plan, int from, int to)
{
    traits is = traits_of[plan->kind];
    uint64_t source = is.gathers ? (uint64_t)from : 0, target = is.scatters ? (uint64_t)to : 0;
    /* An alltoallv in place needs equal counts both ways. */
    uint64_t luck = plan->in_place ? mix(source + target, source * target) : mix(source, target);
    size_t count = !is.varies || luck % 4 == 1 ? plan->count : luck % 4 ? (luck >> 8) % (plan->count + 1) : 0;
    return count * sizeof(token);
}

/* A v-form's listed pieces lie in reverse and with gaps, except where the API packs them. */
static hk_side make_side(const scenario *plan, const member *who, bool input, hk_piece *list)
{
    traits is = traits_of[plan->kind];
    bool root_only = input ? is.from_root : is.to_root, root_is_peer = input ? is.to_root : is.from_root;
    bool listed = input ? is.scatters : is.gathers, at_root = who->rank == plan->root;
    bool has_no_output = plan->kind == HK_BROADCAST ? at_root : plan->kind == HK_EXSCAN && who->rank == 0;
    hk_side side = {.only = root_is_peer ? plan->root : HK_EVERY_PEER};
    if ((root_only && !at_root) || (!input && has_no_output))
        return side;
    if (!is.varies || !listed) {
        side.bytes = piece_bytes(plan, who->rank, who->rank);
        side.stride = listed ? side.bytes : 0;
        side.extent = listed ? side.bytes * (size_t)plan->size : side.bytes;
        return side;
    }
    bool packed = hk_kinds[plan->kind].reduces;
    for (int place = 0; place < plan->size; place++) {
        int peer = packed ? place : plan->size - 1 - place;
        size_t bytes = input ? piece_bytes(plan, who->rank, peer) : piece_bytes(plan, peer, who->rank);
        list[peer] = (hk_piece){side.extent + (packed ? 0 : sizeof(token)), bytes};
        side.extent = list[peer].offset + bytes;
    }
    side.pieces = list;
    return side;
}

static uint64_t rank_weight(const world *all, int rank)
{
    return mix(all->seed, (uint64_t)rank);
}

static uint64_t position_weight(const world *all, int to, size_t index)
{
    return mix(traits_of[all->plan->kind].scatters ? (uint64_t)to : 0, index) | 1;
}

void weigh_ranks(world *all)
{
    for (int rank = 0; rank < all->plan->size; rank++) {
        all->weight_below[rank + 1] = all->weight_below[rank] + rank_weight(all, rank);
        all->order_below[rank + 1] = rank ? token_order_after(all->order_below[rank], (uint32_t)rank) : 0;
    }
}

static token contribution(const world *all, int from, int to, size_t index)
{
    return (token){.sum = rank_weight(all, from) * position_weight(all, to, index), .order = (uint32_t)from};
}

/* Fills memory laid out as the member's with what it holds before the call. */
static void fill(const world *all, const member *who, char *memory)
{
    memset(memory, UNTOUCHED, who->memory_bytes);
    int pieces = traits_of[all->plan->kind].scatters ? all->plan->size : 1;
    for (int to = 0; to < pieces && who->call.sends.extent; to++) {
        hk_piece piece = hk_side_piece(&who->call.sends, pieces > 1 ? to : all->plan->root);
        token *tokens = (token *)(memory + (who->call.in - who->memory) + piece.offset);
        for (size_t i = 0; i < piece.bytes / sizeof(token); i++)
            tokens[i] = contribution(all, who->rank, to, i);
    }
}

static void place_buffers(const world *all, member *who)
{
    const scenario *plan = all->plan;
    hk_call *call = &who->call;
    bool shares =
        !plan->bare && call->sends.extent && call->receives.extent &&
        (plan->in_place == ALL_IN_PLACE || (plan->in_place && mix((uint64_t)who->rank, plan->count) % 2));
    size_t in = 0, out = call->sends.extent;
    if (shares) {
        size_t own_in = hk_side_piece(&call->sends, who->rank).offset;
        size_t own_out = hk_side_piece(&call->receives, who->rank).offset;
        in = own_out > own_in ? own_out - own_in : 0;
        out = own_in > own_out ? own_in - own_out : 0;
        call->private_input = plan->kind <= HK_EXSCAN || plan->kind >= HK_ALLTOALL;
    }
    who->memory_bytes = hk_max(in + call->sends.extent, out + call->receives.extent);
    who->memory = plan->depth == WITH_DATA ? malloc(who->memory_bytes + 1) : who->scratch + HK_SCRATCH_BYTES;
    assert_non_null(who->memory);
    call->in = call->sends.extent ? who->memory + in : NULL;
    call->out = call->receives.extent ? who->memory + out : NULL;
}

/* What hk_agreement_schedule and hk_schedule_small_alltoall are promised. */
static hk_call bare_call(const hk_call *full)
{
    return (hk_call){
        .dtype = HOCKET_U8, .bytes = full->bytes, .in = full->in, .out = full->out, .fold = token_fold_bytes};
}

void member_create(world *all, member *who)
{
    const scenario *plan = all->plan;
    hk_call *call = &who->call;
    size_t ranks = (size_t)plan->size;
    bool varies = traits_of[plan->kind].varies;
    who->pieces = malloc((varies ? 2 * ranks : 1) * sizeof(hk_piece));
    who->remote_peers = calloc(ranks / 64 + 1, sizeof(uint64_t));
    assert_true(who->pieces && who->remote_peers);
    *call = (hk_call){.kind = (uint8_t)plan->kind,
                      .dtype = TOKEN_DTYPE,
                      .op = HOCKET_AVG,
                      .root = plan->root,
                      .sends = make_side(plan, who, true, who->pieces),
                      .receives = make_side(plan, who, false, who->pieces + (varies ? ranks : 0)),
                      .fold = token_kernels.fold[TOKEN_DTYPE][HOCKET_AVG]};
    call->bytes = varies ? 0 : plan->count * sizeof(token);
    for (int peer = 0; varies && peer < plan->size; peer++)
        call->bytes = hk_max(call->bytes, hk_max(hk_side_piece(&call->sends, peer).bytes,
                                                 hk_side_piece(&call->receives, peer).bytes));
    place_buffers(all, who);
    hk_choice_plan(&all->comm, call);
    who->seen = plan->bare ? bare_call(call) : *call;
    who->seen.schedule = plan->bare ? plan->bare : call->schedule;
    if (plan->depth == WITH_DATA)
        fill(all, who, who->memory);
}

void member_destroy(const world *all, member *who)
{
    if (all->plan->depth == WITH_DATA)
        free(who->memory);
    free(who->pieces);
    free(who->remote_peers);
}

static void check_reduction(world *all, const member *who, token got, size_t index)
{
    const scenario *plan = all->plan;
    int operands = plan->kind == HK_SCAN ? who->rank + 1 : plan->kind == HK_EXSCAN ? who->rank : plan->size;
    if (got.sum != all->weight_below[operands] * position_weight(all, who->rank, index))
        report(all, who, WRONG_RESULT, "element %zu does not hold each contribution once", index);
    if (!got.folds || got.divisor != (plan->bare ? 0 : operands))
        report(all, who, WRONG_RESULT, "element %zu was folded %d times and divided by %d", index, got.folds,
               got.divisor);
    if (got.folds > 1 + got.hops)
        report(all, who, ROUNDS_TOO_OFTEN, "element %zu was rounded %d times for %d hops", index, got.folds,
               got.hops);
    if (plan->kind == HK_ALLREDUCE && got.order != ((const token *)all->members[0].call.out)[index].order)
        report(all, who, ORDERS_DIFFER, "element %zu was folded in another order on rank 0", index);
    all->outcome.in_rank_order &= got.order == all->order_below[operands];
    all->outcome.orders = mix(all->outcome.orders, got.order);
}

void member_check_memory(world *all, const member *who)
{
    const scenario *plan = all->plan;
    traits is = traits_of[plan->kind];
    char *wanted = malloc(who->memory_bytes + 1);
    assert_non_null(wanted);
    fill(all, who, wanted);
    for (int index = 0; index < (is.gathers ? plan->size : 1) && who->call.receives.extent; index++) {
        int from = is.gathers ? index : plan->root;
        hk_piece piece = hk_side_piece(&who->call.receives, from);
        const token *got = (const token *)(who->call.out + piece.offset);
        for (size_t i = 0; i < piece.bytes / sizeof(token); i++)
            if (hk_kinds[plan->kind].reduces)
                check_reduction(all, who, got[i], i);
            else if (got[i].sum != contribution(all, from, who->rank, i).sum)
                report(all, who, WRONG_RESULT, "element %zu from rank %d is wrong", i, from);
        memcpy(wanted + ((const char *)got - who->memory), got, piece.bytes);
    }
    if (memcmp(wanted, who->memory, who->memory_bytes) != 0)
        report(all, who, WRITES_INPUT, "bytes outside the output's pieces changed");
    free(wanted);
}
