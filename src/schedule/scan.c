/* Scans. The ranks form blocks, each as long as the fullest host, so equal hosts filled in turn are the
 * blocks. Within a block each rank sends its input to those after it. The blocks' last ranks find, by
 * recursive doubling, the carry of all earlier blocks, and share it. Each rank then folds once. In `direct`
 * all ranks are one block, which gives the bits of the direct-memory path.
 *
 * Cost for b blocks of m ranks, and B bytes: log b steps between blocks, each of B, and up to (m - 1) B sent
 * by a rank within its block. */
#include "schedule/generators.h"
#include "schedule/stages.h"

/* Places in the scratch slot, each one window long. The inputs of the block's earlier ranks follow CARRY. */
enum { TOTAL, LANDING, CARRY, INPUTS };

typedef struct scan {
    hk_group block;
    int block_length, block_index, block_count;
    hk_span own;
} scan;

static hk_span place(const scan *state, int index)
{
    return hk_scratch((size_t)index * state->own.bytes, state->own.bytes);
}

static bool leads(const scan *state)
{
    return state->block.me == state->block.size - 1;
}

static int leader_of(const hk_cursor *at, const scan *state, int block_index)
{
    return (int)hk_min((size_t)(block_index + 1) * (size_t)state->block_length, (size_t)at->layout->size) - 1;
}

static bool share_inputs(hk_cursor *at, const scan *state)
{
    const hk_group *block = &state->block;
    if (!hk_within(at, hk_fan_steps(block->size - 1)))
        return false;
    hk_distances fan = hk_fan_distances(at, block->size);
    for (int distance = fan.nearest; distance < fan.end; distance++) {
        if (block->me + distance < block->size)
            hk_add_send(at, at->rank + distance, state->own);
        if (block->me >= distance)
            hk_add_receive(at, at->rank - distance, place(state, INPUTS + block->me - distance));
    }
    if (at->last && leads(state) && state->block_index < state->block_count - 1)
        hk_add_fold(at, (hk_fold_task){block->size, block->me, HK_PARTIAL, state->own.bytes,
                                       place(state, INPUTS), state->own, place(state, TOTAL)});
    return true;
}

/* After step k, the total covers the 2^(k + 1) blocks up to this one, and the carry all of those but it. */
static bool find_carry(hk_cursor *at, const scan *state)
{
    if (!hk_within(at, leads(state) ? (uint64_t)hk_log2_up(state->block_count) : 0))
        return false;
    int distance = 1 << at->number, index = state->block_index;
    bool folded = state->block.size > 1 || (index > 0 && distance > 1);
    hk_span total = folded ? place(state, TOTAL) : state->own;
    hk_span landing = place(state, distance == 1 ? CARRY : LANDING);
    if (index + distance < state->block_count)
        hk_add_send(at, leader_of(at, state, index + distance), total);
    if (index < distance)
        return true;
    hk_add_receive(at, leader_of(at, state, index - distance), landing);
    if (distance > 1)
        hk_add_pair_fold(at, landing, place(state, CARRY), place(state, CARRY), HK_PARTIAL);
    if (index + 2 * distance < state->block_count)
        hk_add_pair_fold(at, landing, total, place(state, TOTAL), HK_PARTIAL);
    return true;
}

static bool exchange(hk_cursor *at, const scan *state)
{
    return share_inputs(at, state) || find_carry(at, state) ||
           (state->block_index &&
            hk_star_spread(at, &state->block, state->block.size - 1, place(state, CARRY)));
}

static bool scan_in_blocks(hk_cursor at, int length)
{
    int size = at.layout->size, index = at.rank / length, first = index * length;
    scan state = {hk_ranks_from(&at, first, first + length < size ? length : size - first),
                  length,
                  index,
                  (size + length - 1) / length,
                  {HK_SLOT_IN, 0, 0}};
    hk_cursor past = at;
    past.number = UINT64_MAX;
    exchange(&past, &state);
    hk_piece window;
    if (!hk_within_rounds(&at, at.call->bytes, hk_operand_chunk(&at, INPUTS + length),
                          hk_max(UINT64_MAX - past.number, 1), &window))
        return false;
    bool last = at.last, inclusive = at.call->kind == HK_SCAN, carries = index > 0;
    state.own = hk_span_of(HK_SLOT_IN, window);
    exchange(&at, &state);
    int earlier = carries + state.block.me;
    if (last)
        hk_add_fold(&at,
                    (hk_fold_task){earlier + inclusive, inclusive ? earlier : HK_NO_OWN, at.rank + inclusive,
                                   window.bytes, place(&state, carries ? CARRY : INPUTS), state.own,
                                   hk_span_of(HK_SLOT_OUT, window)});
    return true;
}

bool hk_doubling_scan(const hk_call *call, int rank, const hk_layout *layout, uint64_t number, hk_step *step)
{
    return scan_in_blocks(hk_cursor_start(call, rank, layout, number, step), layout->most);
}

bool hk_direct_scan(const hk_call *call, int rank, const hk_layout *layout, uint64_t number, hk_step *step)
{
    return scan_in_blocks(hk_cursor_start(call, rank, layout, number, step), layout->size);
}
