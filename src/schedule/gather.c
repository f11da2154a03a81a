/* Gather and scatter. In `direct` the root trades with every rank, and no byte is forwarded. In `binomial`
 * the ranks stand in the layout's order from the root on, and each relays the pieces of those below it.
 *
 * Cost for n ranks: the root moves n - 1 pieces, directly with n - 1 peers or through the tree with log n. */
#include "schedule/generators.h"
#include "schedule/stages.h"

static bool direct(hk_cursor at, hk_flow flow)
{
    int root = at.call->root;
    hk_group all = hk_all_ranks(&at);
    hk_spans pieces = flow == HK_INWARD ? hk_outputs(&at) : hk_inputs(&at);
    hk_span own = flow == HK_INWARD ? hk_input_for(&at, root) : hk_output_from(&at, root);
    if (at.rank == root && at.number == 0) {
        hk_add_meanwhile(&at, hk_input_for(&at, root), hk_output_from(&at, root));
        if (all.size == 1)
            return true;
    }
    return hk_star(&at, &all, root, flow, &pieces, own);
}

bool hk_direct_gather(const hk_call *call, int rank, const hk_layout *layout, uint64_t number, hk_step *step)
{
    return direct(hk_cursor_start(call, rank, layout, number, step), HK_INWARD);
}

bool hk_direct_scatter(const hk_call *call, int rank, const hk_layout *layout, uint64_t number, hk_step *step)
{
    return direct(hk_cursor_start(call, rank, layout, number, step), HK_OUTWARD);
}

static hk_group from_root(const hk_cursor *at)
{
    return hk_group_from(hk_ranks_by_host(at), at->layout->place_of[at->call->root]);
}

/* A member and those below it, who follow it in the group. */
static int subtree_size(const hk_group *tree, int member)
{
    int rest = tree->size - member;
    return member && (member & -member) < rest ? member & -member : rest;
}

/* Row i of the scratch slot is for the member i places after this one. */
static bool trade_with_children(hk_cursor *at, const hk_group *tree, hk_flow flow, size_t width)
{
    int children = hk_log2_up(subtree_size(tree, tree->me));
    if (!hk_within(at, hk_fan_steps(children)))
        return false;
    hk_distances fan = hk_fan_distances(at, children + 1);
    for (int index = fan.nearest; index < fan.end; index++) {
        int distance = 1 << (flow == HK_INWARD ? index - 1 : children - index), child = tree->me + distance;
        (flow == HK_INWARD ? hk_add_receive : hk_add_send)(
            at, hk_group_rank(tree, child),
            hk_scratch((size_t)distance * width, (size_t)subtree_size(tree, child) * width));
    }
    return true;
}

static int parent_rank(const hk_group *tree)
{
    return hk_group_rank(tree, tree->me & (tree->me - 1));
}

static bool gather_round(hk_cursor *at, hk_piece window)
{
    hk_group tree = from_root(at);
    int rows = subtree_size(&tree, tree.me);
    hk_span own = hk_part(hk_input_for(at, at->call->root), window);
    if (at->number == 0 && (rows > 1 || tree.me == 0))
        hk_add_meanwhile(at, own, hk_scratch(0, window.bytes));
    if (trade_with_children(at, &tree, HK_INWARD, window.bytes))
        return true;
    if (!hk_within(at, 1))
        return false;
    if (tree.me)
        hk_add_send(at, parent_rank(&tree), rows > 1 ? hk_scratch(0, (size_t)rows * window.bytes) : own);
    else
        hk_add_unpack(at, tree.turn, 1, rows, window);
    return true;
}

static bool scatter_round(hk_cursor *at, hk_piece window)
{
    hk_group tree = from_root(at);
    int rows = subtree_size(&tree, tree.me);
    if (!hk_within(at, 1))
        return trade_with_children(at, &tree, HK_OUTWARD, window.bytes);
    if (tree.me)
        hk_add_receive(at, parent_rank(&tree), hk_scratch(0, (size_t)rows * window.bytes));
    else
        hk_add_pack(at, tree.turn, rows, window);
    hk_add_copy(at, hk_scratch(0, window.bytes), hk_part(hk_output_from(at, at->call->root), window));
    return true;
}

static bool binomial(hk_cursor at, hk_round *round)
{
    return hk_repeat(&at, at.call->bytes, hk_chunk_fitting(at.call->chunk, HK_SCRATCH_BYTES, at.layout->size),
                     round);
}

bool hk_binomial_gather(const hk_call *call, int rank, const hk_layout *layout, uint64_t number,
                        hk_step *step)
{
    return binomial(hk_cursor_start(call, rank, layout, number, step), gather_round);
}

bool hk_binomial_scatter(const hk_call *call, int rank, const hk_layout *layout, uint64_t number,
                         hk_step *step)
{
    return binomial(hk_cursor_start(call, rank, layout, number, step), scatter_round);
}
