/* Broadcast and reduce over a tree, pipelined: a rank passes one chunk on while the next one arrives. One
 * rank stands for each host in a tree of hosts, so each byte crosses to or from a host once, and is the top
 * of its host's tree. For a reduction that one is a star, since a host's operands must meet in one fold.
 *
 * Cost for h hosts, B bytes and c chunks: a binomial tree is log h deep and its root sends B log h; a binary
 * tree is as deep and no host sends over 2B; a chain is h - 1 deep and no host sends over B. The last chunk
 * arrives after the depth plus c - 1 rounds. `direct` is one star of all ranks. */
#include "schedule/generators.h"
#include "schedule/group.h"

typedef enum shape { BINOMIAL, BINARY, CHAIN, STAR } shape;

/* Member 0 is at the top. */
static int parent_of(shape form, int member)
{
    return form == BINOMIAL ? member & (member - 1)
           : form == BINARY ? (member - 1) / 2
           : form == CHAIN  ? member - 1
                            : 0;
}

static int count_children(shape form, const hk_group *group)
{
    int me = group->me, after = group->size - 1 - me;
    switch (form) {
    case BINOMIAL:
        return hk_log2_up(me && (me & -me) <= after ? me & -me : after + 1);
    case BINARY:
        return (me < after) + (me + 1 < after);
    case CHAIN:
        return after > 0;
    case STAR:
        break;
    }
    return me ? 0 : after;
}

/* The child with the most below it comes first. */
static int child_of(shape form, int member, int index, int count)
{
    return form == BINOMIAL ? member + (1 << (count - 1 - index))
           : form == BINARY ? 2 * member + 1 + index
                            : member + 1 + index;
}

/* This rank's place in the whole tree. */
typedef struct node {
    shape across, within;
    hk_group hosts, host;
    int parent; /* a rank, or -1 at the root */
    int remote_children, children;
} node;

static node node_of(const hk_cursor *at, shape across, shape within)
{
    const hk_layout *layout = at->layout;
    int root = at->call->root;
    node own = {across, within, hk_group_from(hk_lane(at, 0), layout->host_of[root]), hk_own_host(at), -1,
                0,      0};
    if (across == STAR) {
        own.hosts = (hk_group){.size = 1};
        own.host = hk_group_from(hk_all_ranks(at), root);
    } else if (own.hosts.me == 0) {
        own.host = hk_group_from(own.host, hk_layout_local_index(layout, root));
    }
    if (own.host.me) {
        own.parent = hk_group_rank(&own.host, parent_of(within, own.host.me));
    } else if (own.hosts.me) {
        int above = parent_of(across, own.hosts.me);
        own.parent = above ? hk_group_rank(&own.hosts, above) : root;
    }
    own.remote_children = own.host.me ? 0 : count_children(across, &own.hosts);
    own.children = own.remote_children + count_children(within, &own.host);
    return own;
}

static int child_rank(const node *own, int index)
{
    int remote = own->remote_children;
    if (index < remote)
        return hk_group_rank(&own->hosts, child_of(own->across, own->hosts.me, index, remote));
    return hk_group_rank(&own->host,
                         child_of(own->within, own->host.me, index - remote, own->children - remote));
}

/* What a rank does in one step. One with both a parent and children sends a round later than it receives. */
typedef struct beat {
    hk_piece arriving, leaving;
    int first_child, end_child;
} beat;

static bool find_beat(hk_cursor *at, const node *own, size_t chunk, beat *found)
{
    hk_piece whole = {0, at->call->bytes};
    bool relays = own->parent >= 0 && own->children;
    uint64_t steps = hk_max(hk_fan_steps(own->children), 1), round = at->number / steps;
    if (!whole.bytes || round >= hk_divide_up(whole.bytes, chunk) + relays)
        return false;
    found->arriving = hk_piece_window(whole, round * chunk, chunk);
    found->leaving =
        round < relays ? (hk_piece){0, 0} : hk_piece_window(whole, (round - relays) * chunk, chunk);
    found->first_child = (int)(at->number % steps) * HK_STEP_FAN;
    found->end_child = (int)hk_min((size_t)found->first_child + HK_STEP_FAN, (size_t)own->children);
    return true;
}

static bool broadcast(hk_cursor at, shape form)
{
    node own = node_of(&at, form, form);
    beat now;
    if (!find_beat(&at, &own, at.call->chunk, &now))
        return false;
    if (own.parent >= 0 && now.first_child == 0)
        hk_add_receive(&at, own.parent, hk_span_of(HK_SLOT_OUT, now.arriving));
    for (int child = now.first_child; child < now.end_child; child++)
        hk_add_send(&at, child_rank(&own, child),
                    hk_span_of(own.parent < 0 ? HK_SLOT_IN : HK_SLOT_OUT, now.leaving));
    return true;
}

/* The partial result begins the scratch slot, in the place of this rank's own operand. */
static bool reduce(hk_cursor at, shape form)
{
    const hk_layout *layout = at.layout;
    node own = node_of(&at, form, STAR);
    int most_operands = form == STAR ? layout->size : layout->most + hk_log2_up(layout->host_count);
    size_t chunk = hk_operand_chunk(&at, most_operands), stride = hk_min(chunk, at.call->bytes);
    beat now;
    if (!find_beat(&at, &own, chunk, &now))
        return false;
    bool root = own.parent < 0;
    if (!root && now.first_child == 0)
        hk_add_send(&at, own.parent,
                    own.children ? hk_scratch(0, now.leaving.bytes) : hk_span_of(HK_SLOT_IN, now.leaving));
    for (int child = now.first_child; child < now.end_child; child++)
        hk_add_receive(&at, child_rank(&own, child),
                       hk_scratch((size_t)(1 + child) * stride, now.arriving.bytes));
    hk_span partial = hk_scratch(0, now.arriving.bytes);
    if (now.end_child == own.children && (root || own.children))
        hk_add_fold(&at, (hk_fold_task){1 + own.children, 0, root ? layout->size : HK_PARTIAL, stride,
                                        partial, hk_span_of(HK_SLOT_IN, now.arriving),
                                        root ? hk_span_of(HK_SLOT_OUT, now.arriving) : partial});
    return true;
}

#define TREE_SCHEDULE(name, collective, form)                                                         \
    bool name(const hk_call *call, int rank, const hk_layout *layout, uint64_t number, hk_step *step) \
    {                                                                                                 \
        return collective(hk_cursor_start(call, rank, layout, number, step), form);                   \
    }

TREE_SCHEDULE(hk_binomial_broadcast, broadcast, BINOMIAL)
TREE_SCHEDULE(hk_binary_broadcast, broadcast, BINARY)
TREE_SCHEDULE(hk_chain_broadcast, broadcast, CHAIN)
TREE_SCHEDULE(hk_binomial_reduce, reduce, BINOMIAL)
TREE_SCHEDULE(hk_binary_reduce, reduce, BINARY)
TREE_SCHEDULE(hk_chain_reduce, reduce, CHAIN)
TREE_SCHEDULE(hk_direct_reduce, reduce, STAR)
