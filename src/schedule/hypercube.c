/* Recursive doubling and halving between hosts. With p the greatest power of two up to the host count, the
 * first hosts join in pairs until p corners are left, and corners whose numbers differ in one bit trade.
 *
 * Cost between hosts, for B bytes: doubling takes log p steps and sends B in each. Halving takes log p steps
 * that send under B in all, and an allreduce then doubles back for as much again. A pair adds two steps. */
#include "schedule/generators.h"
#include "schedule/stages.h"

typedef struct hypercube {
    const hk_group *group;
    int dimensions, pairs;
    int corner;        /* this member's, or its pair's */
    bool paired, idle; /* the second of a pair sits out */
    hk_span partial;   /* where this member's operands so far lie */
    hk_span work;      /* where its folds go */
    size_t landing;    /* where in the scratch slot the others' arrive */
} hypercube;

static hypercube hypercube_of(const hk_group *group, hk_span input, hk_span work, size_t landing)
{
    int dimensions = hk_log2_up(group->size / 2 + 1), pairs = group->size - (1 << dimensions);
    bool paired = group->me < 2 * pairs;
    return (hypercube){group,  dimensions,
                       pairs,  paired ? group->me / 2 : group->me - pairs,
                       paired, paired && group->me % 2,
                       input,  work,
                       landing};
}

static int first_member(const hypercube *cube, int corner)
{
    return corner < cube->pairs ? 2 * corner : corner + cube->pairs;
}

static int corner_rank(const hypercube *cube, int corner)
{
    return hk_group_rank(cube->group, first_member(cube, corner));
}

static bool join_pairs(hk_cursor *at, hypercube *cube)
{
    if (!hk_within(at, cube->paired)) {
        cube->partial = cube->paired ? cube->work : cube->partial;
        return false;
    }
    int mate = hk_group_rank(cube->group, cube->group->me ^ 1);
    hk_span landing = hk_scratch(cube->landing, cube->work.bytes);
    if (cube->idle) {
        hk_add_send(at, mate, cube->partial);
    } else {
        hk_add_receive(at, mate, landing);
        hk_add_pair_fold(at, cube->partial, landing, cube->work, HK_PARTIAL);
    }
    return true;
}

static bool answer_pairs(hk_cursor *at, const hypercube *cube, hk_span result)
{
    if (!hk_within(at, cube->paired))
        return false;
    (cube->idle ? hk_add_receive : hk_add_send)(at, hk_group_rank(cube->group, cube->group->me ^ 1), result);
    return true;
}

static bool within_trades(hk_cursor *at, const hypercube *cube)
{
    return hk_within(at, cube->idle ? 0 : (uint64_t)cube->dimensions);
}

/* The lower corner's operand goes first on both sides, so that they get the same bits. */
static void add_trade(hk_cursor *at, const hypercube *cube, int other, hk_piece given, hk_piece kept)
{
    hk_span partial = at->number ? cube->work : cube->partial;
    hk_span own = hk_part(partial, kept), landing = hk_scratch(cube->landing, own.bytes);
    bool lower = cube->corner < other;
    hk_add_send(at, corner_rank(cube, other), hk_part(partial, given));
    hk_add_receive(at, corner_rank(cube, other), landing);
    hk_add_pair_fold(at, lower ? own : landing, lower ? landing : own, hk_part(cube->work, kept),
                     at->last ? at->layout->size : HK_PARTIAL);
}

static bool double_whole(hk_cursor *at, const hypercube *cube)
{
    if (!within_trades(at, cube))
        return false;
    hk_piece whole = {0, cube->work.bytes};
    add_trade(at, cube, cube->corner ^ (1 << at->number), whole, whole);
    return true;
}

/* Which bytes each corner ends up with: one unit, or with `starts` one for each rank of its hosts. */
typedef struct shares {
    size_t unit;
    const int *starts;
} shares;

static size_t share_start(const hypercube *cube, shares cut, int corner)
{
    return cut.unit * (size_t)(cut.starts ? cut.starts[first_member(cube, corner)] : corner);
}

/* The shares of the aligned run of `span` corners that holds `corner`. */
static hk_piece shares_around(const hypercube *cube, shares cut, int corner, int span)
{
    size_t start = share_start(cube, cut, corner & -span);
    return (hk_piece){start, share_start(cube, cut, (corner & -span) + span) - start};
}

static bool halve(hk_cursor *at, const hypercube *cube, shares cut)
{
    if (!within_trades(at, cube))
        return false;
    int span = 1 << (cube->dimensions - 1 - (int)at->number), other = cube->corner ^ span;
    add_trade(at, cube, other, shares_around(cube, cut, other, span),
              shares_around(cube, cut, cube->corner, span));
    return true;
}

static bool double_shares(hk_cursor *at, const hypercube *cube, shares cut)
{
    if (!within_trades(at, cube))
        return false;
    int span = 1 << at->number, other = cube->corner ^ span;
    hk_add_send(at, corner_rank(cube, other),
                hk_part(cube->work, shares_around(cube, cut, cube->corner, span)));
    hk_add_receive(at, corner_rank(cube, other), hk_part(cube->work, shares_around(cube, cut, other, span)));
    return true;
}

/* A host's first rank folds its host's inputs. Alone there, it has nothing to fold unless it is alone in the
 * job too. */
static bool fold_on_host(hk_cursor *at, const hk_group *host, hypercube *cube, size_t chunk)
{
    bool one_host = at->layout->host_count == 1;
    if (host->size == 1 && !one_host)
        return false;
    hk_span input = cube->partial;
    cube->partial = cube->work;
    return hk_star_fold(at, host, input, cube->work, hk_scratch(cube->landing, chunk),
                        one_host ? host->size : HK_PARTIAL);
}

static bool doubling_round(hk_cursor *at, hk_piece window)
{
    hk_group host = hk_own_host(at), leaders = hk_lane(at, 0);
    hk_span result = hk_span_of(HK_SLOT_OUT, window);
    hypercube cube = hypercube_of(&leaders, hk_span_of(HK_SLOT_IN, window), result, 0);
    return fold_on_host(at, &host, &cube, window.bytes) ||
           (host.me == 0 &&
            (join_pairs(at, &cube) || double_whole(at, &cube) || answer_pairs(at, &cube, result))) ||
           hk_star_spread(at, &host, 0, result);
}

bool hk_doubling_allreduce(const hk_call *call, int rank, const hk_layout *layout, uint64_t number,
                           hk_step *step)
{
    hk_cursor at = hk_cursor_start(call, rank, layout, number, step);
    return hk_repeat(&at, call->bytes, hk_operand_chunk(&at, layout->most), doubling_round);
}

bool hk_agreement_schedule(const hk_call *call, int rank, const hk_layout *layout, uint64_t number,
                           hk_step *step)
{
    hk_cursor at = hk_cursor_start(call, rank, layout, number, step);
    return doubling_round(&at, (hk_piece){0, call->bytes});
}

static bool halve_and_double(hk_cursor *at, const hk_group *group, hk_span input, hk_span result)
{
    hypercube cube = hypercube_of(group, input, result, 0);
    int corners = 1 << cube.dimensions;
    uint64_t steps = 2 * (uint64_t)(cube.paired + (cube.idle ? 0 : cube.dimensions));
    hk_piece window;
    if (!hk_within_rounds(at, input.bytes, hk_min(at->call->chunk * (size_t)corners, HK_SCRATCH_BYTES), steps,
                          &window))
        return false;
    cube.partial = hk_part(input, window);
    cube.work = hk_part(result, window);
    shares cut = {.unit = hk_spans_cut(cube.work, corners).side.stride};
    return join_pairs(at, &cube) || halve(at, &cube, cut) || double_shares(at, &cube, cut) ||
           answer_pairs(at, &cube, cube.work);
}

bool hk_halving_allreduce(const hk_call *call, int rank, const hk_layout *layout, uint64_t number,
                          hk_step *step)
{
    hk_cursor at = hk_cursor_start(call, rank, layout, number, step);
    return hk_allreduce_in_lanes(&at, halve_and_double);
}

/* The pieces are packed in the layout's order, so that the share of any run of hosts is contiguous. */
static bool reduce_scatter_round(hk_cursor *at, hk_piece window)
{
    const hk_layout *layout = at->layout;
    if (hk_within(at, 1)) {
        hk_add_pack(at, 0, layout->size, window);
        return true;
    }
    hk_group host = hk_own_host(at), leaders = hk_lane(at, 0);
    hk_span rows = hk_scratch(0, (size_t)layout->size * window.bytes);
    hypercube cube = hypercube_of(&leaders, rows, rows, rows.bytes);
    shares cut = {window.bytes, layout->host_start};
    int answered = cube.paired ? leaders.me | 1 : leaders.me;
    hk_span answer = hk_scratch((size_t)layout->host_start[answered] * window.bytes,
                                (size_t)hk_layout_host_size(layout, answered) * window.bytes);
    hk_span row = hk_scratch((size_t)layout->place_of[at->rank] * window.bytes, window.bytes);
    hk_spans host_rows = hk_spans_strided(row, window.bytes);
    if (fold_on_host(at, &host, &cube, hk_chunk_fitting(SIZE_MAX, HK_SCRATCH_BYTES / 2, host.size)) ||
        (host.me == 0 &&
         (join_pairs(at, &cube) || halve(at, &cube, cut) || answer_pairs(at, &cube, answer))) ||
        hk_star(at, &host, 0, HK_OUTWARD, &host_rows, row))
        return true;
    if (!hk_within(at, 1))
        return false;
    hk_span result = hk_part(hk_output_from(at, at->rank), window);
    hk_add_copy(at, hk_scratch(row.offset, result.bytes), result);
    return true;
}

bool hk_halving_reduce_scatter(const hk_call *call, int rank, const hk_layout *layout, uint64_t number,
                               hk_step *step)
{
    hk_cursor at = hk_cursor_start(call, rank, layout, number, step);
    return hk_repeat(&at, call->longest, hk_chunk_fitting(call->chunk, HK_SCRATCH_BYTES / 2, layout->size),
                     reduce_scatter_round);
}
