/* Rings: each chunk travels from neighbour to neighbour, and so enters each host once. They send the fewest
 * bytes to the fewest peers, and take the most steps.
 *
 * Cost for n ranks on h hosts, a chunk: an allreduce takes 2(h - 1) steps between hosts, in which a host
 * sends under twice the message; an allgather n - 1 steps of one piece; a reduce-scatter h steps of one piece
 * for each rank of a host. */
#include "schedule/generators.h"
#include "schedule/stages.h"

/* Each part goes round once gathering operands, and once more finished. */
static bool allreduce_round_ring(hk_cursor *at, const hk_group *ring, hk_span input, hk_span result)
{
    int hops = ring->size - 1;
    hk_piece window;
    if (!hk_within_rounds(at, input.bytes, hk_operand_chunk(at, 1) * (size_t)ring->size, 2 * (uint64_t)hops,
                          &window))
        return false;
    hk_spans inputs = hk_spans_cut(hk_part(input, window), ring->size);
    hk_spans results = hk_spans_cut(hk_part(result, window), ring->size);
    int hop = (int)at->number, previous = hk_group_rank(ring, ring->me - 1);
    int sent = hk_group_wrap(ring, ring->me - hop % ring->size), received = hk_group_wrap(ring, sent - 1);
    hk_span part = hk_spans_at(&results, received), landing = hk_scratch(0, part.bytes);
    hk_add_send(at, hk_group_rank(ring, ring->me + 1), hk_spans_at(hop ? &results : &inputs, sent));
    hk_add_receive(at, previous, hop < hops ? landing : part);
    if (hop < hops)
        hk_add_pair_fold(at, landing, hk_spans_at(&inputs, received), part,
                         hop == hops - 1 ? at->layout->size : HK_PARTIAL);
    return true;
}

bool hk_ring_allreduce(const hk_call *call, int rank, const hk_layout *layout, uint64_t number, hk_step *step)
{
    hk_cursor at = hk_cursor_start(call, rank, layout, number, step);
    return hk_allreduce_in_lanes(&at, allreduce_round_ring);
}

bool hk_ring_allgather(const hk_call *call, int rank, const hk_layout *layout, uint64_t number, hk_step *step)
{
    hk_cursor at = hk_cursor_start(call, rank, layout, number, step);
    hk_group ring = hk_ranks_by_host(&at);
    hk_piece window;
    if (!hk_within_rounds(&at, call->longest, call->chunk, hk_max((size_t)ring.size - 1, 1), &window))
        return false;
    int hop = (int)at.number;
    hk_span sent = hk_part(hk_output_from(&at, hk_group_rank(&ring, ring.me - hop)), window);
    if (hop == 0) {
        hk_span own = hk_part(hk_input_for(&at, rank), window);
        hk_add_meanwhile(&at, own, sent);
        sent = own;
    }
    if (ring.size > 1) {
        hk_add_send(&at, hk_group_rank(&ring, ring.me + 1), sent);
        hk_add_receive(&at, hk_group_rank(&ring, ring.me - 1),
                       hk_part(hk_output_from(&at, hk_group_rank(&ring, ring.me - hop - 1)), window));
    }
    return true;
}

/* The piece of a host's i-th rank starts on the next host and ends on its own. On each host, rank i modulo
 * the host's size carries it. A pass moves as many pieces a host as the smallest host has ranks, so that no
 * rank carries two. */
typedef struct pass {
    int first_index;
    hk_piece window;
} pass;

/* The index of the pieces that a member carries in this pass, or -1. */
static int carried_index(const hk_cursor *at, const hk_group *host, pass current, int member)
{
    int offset = hk_group_wrap(host, member - current.first_index % host->size);
    return offset < at->layout->fewest ? current.first_index + offset : -1;
}

static hk_span piece_for(const hk_cursor *at, int host, int index, hk_piece window)
{
    if (index < 0 || index >= hk_layout_host_size(at->layout, host))
        return (hk_span){HK_SLOT_IN, 0, 0};
    return hk_part(hk_input_for(at, hk_layout_rank_at(at->layout, host, index)), window);
}

static int carrier_on(const hk_layout *layout, int host, int index)
{
    return hk_layout_rank_at(layout, host, index % hk_layout_host_size(layout, host));
}

/* The scratch slot holds the partial result to pass on, the one that arrived, and the host's operands. */
static void add_hop_step(hk_cursor *at, const hk_group *host, pass current, int hop)
{
    const hk_layout *layout = at->layout;
    hk_group hosts = hk_lane(at, 0);
    int target = hk_group_wrap(&hosts, hosts.me - hop - 1),
        index = carried_index(at, host, current, host->me);
    hk_span own = piece_for(at, target, index, current.window);
    size_t width = current.window.bytes;
    hk_distances fan = hk_fan_distances(at, host->size);
    for (int distance = fan.nearest; distance < fan.end; distance++) {
        int to = hk_group_wrap(host, host->me + distance), from = hk_group_wrap(host, host->me - distance);
        hk_add_send(at, hk_group_rank(host, to),
                    piece_for(at, target, carried_index(at, host, current, to), current.window));
        hk_add_receive(at, hk_group_rank(host, from), hk_scratch((size_t)(2 + from) * width, own.bytes));
    }
    if (!at->last || index < 0)
        return;
    bool arrives = hop > 0, home = hop == hosts.size - 1;
    if (arrives) {
        hk_span before = piece_for(at, hk_group_wrap(&hosts, target + 1), index, current.window);
        hk_add_send(at, carrier_on(layout, hk_group_wrap(&hosts, hosts.me + 1), index),
                    hop == 1 && host->size == 1 ? before : hk_scratch(0, before.bytes));
        hk_add_receive(at, carrier_on(layout, hk_group_wrap(&hosts, hosts.me - 1), index),
                       hk_scratch(width, own.bytes));
    }
    if (own.bytes && (arrives || home || host->size > 1))
        hk_add_fold(at,
                    (hk_fold_task){host->size + arrives, host->me + arrives, home ? layout->size : HK_PARTIAL,
                                   width, hk_scratch(arrives ? width : 2 * width, own.bytes), own,
                                   home ? hk_part(hk_output_from(at, at->rank), current.window)
                                        : hk_scratch(0, own.bytes)});
}

bool hk_ring_reduce_scatter(const hk_call *call, int rank, const hk_layout *layout, uint64_t number,
                            hk_step *step)
{
    hk_cursor at = hk_cursor_start(call, rank, layout, number, step);
    hk_group host = hk_own_host(&at);
    uint64_t hop_steps = hk_fan_steps(host.size - 1) + 1, hops = (uint64_t)layout->host_count;
    uint64_t passes = hk_divide_up((size_t)layout->most, (size_t)layout->fewest);
    pass current;
    if (!hk_within_rounds(&at, call->longest, hk_operand_chunk(&at, layout->most + 2),
                          passes * hops * hop_steps, &current.window))
        return false;
    uint64_t hop = at.number / hop_steps;
    current.first_index = (int)(hop / hops) * layout->fewest;
    at.number %= hop_steps;
    at.last = at.number == hop_steps - 1;
    add_hop_step(&at, &host, current, (int)(hop % hops));
    return true;
}
