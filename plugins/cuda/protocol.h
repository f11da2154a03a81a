/* The allreduce, as one thread runs it. kernel.cu compiles it for the GPU, and the tests for host threads.
 * Each first defines DEVICE, UNROLLED, `worker` (with lane, thread and threads), all_agree (a barrier of the
 * lane that ANDs a vote), load_acquire, store_release, load_word, store_word, try_take, give_back,
 * nanoseconds, relax, and the four conversions that packs.h uses.
 *
 * A lane owns a share of the buffer, and deals only with the same lane of the other ranks. It works in
 * rounds: write into the peers' inboxes, raise a flag at each, wait for all of theirs, and read its own
 * inbox.
 *
 * Why a round's data is seen: write -> barrier -> release of the flag -> acquire of it -> barrier -> read is
 * a chain of synchronisation at system scope, and PTX's causality order is transitive over it.
 *
 * Why no meeting ends a call: rounds alternate between two inboxes and two sets of flags. A rank writes round
 * r + 2 only after every peer's flag for r + 1, which a peer raises only after it has read round r. That
 * holds across calls of any size, because a lane's inboxes and count of rounds are its own. */
#ifndef CUDA_PROTOCOL_H
#define CUDA_PROTOCOL_H

#include "packs.h"

/* The verdict is across the bus, so a wait looks at it and at the clock only this often. */
#ifndef SPINS_PER_LOOK
#define SPINS_PER_LOOK 1024
#endif

typedef struct span {
    uint32_t first, count; /* in packs */
} span;

DEVICE uint32_t divide_up(uint32_t total, uint32_t parts)
{
    return (total + parts - 1) / parts;
}

/* The last parts may be short or empty. */
DEVICE span part_of(span whole, uint32_t part, uint32_t parts)
{
    uint32_t most = divide_up(whole.count, parts);
    uint32_t skipped = part * most < whole.count ? part * most : whole.count, left = whole.count - skipped;
    span result = {whole.first + skipped, left < most ? left : most};
    return result;
}

DEVICE uint32_t slot_packs(const kernel_call *call)
{
    return divide_up(LANE_PACKS, (uint32_t)call->size);
}

DEVICE pack *slot(const kernel_call *call, const worker *me, uint32_t round, int owner, int source)
{
    return call->boards[owner]->inboxes[me->lane][round & 1].packs + (size_t)source * slot_packs(call);
}

/* Each rank starts at a different peer, so that they do not all write to one at once. */
DEVICE int peer_at(const kernel_call *call, int step)
{
    int peer = call->rank + step;
    return peer < call->size ? peer : peer - call->size;
}

/* hocket checks a call when it is captured, but cannot see which graph a rank replays. */
DEVICE uint32_t signature_of(const kernel_call *call)
{
    return call->bytes << 8 | (uint32_t)call->dtype << 1 | (uint32_t)call->averages;
}

/* Of two verdicts given at once, either may stay: not every bus has an atomic exchange with the host. */
DEVICE bool give_up(const kernel_call *call, uint32_t verdict)
{
    if (load_word(call->verdict) == VERDICT_NONE)
        store_word(call->verdict, verdict);
    return false;
}

DEVICE bool await_flag(const kernel_call *call, const uint64_t *flag, uint64_t wanted, uint32_t peer)
{
    uint64_t since = 0;
    for (uint32_t spins = 1;; spins++) {
        uint64_t seen = load_acquire(flag);
        if (seen >> 32 == wanted >> 32)
            return seen == wanted || give_up(call, VERDICT_OTHER_CALL + peer);
        if (spins % SPINS_PER_LOOK)
            continue;
        if (load_word(call->verdict) != VERDICT_NONE)
            return false;
        uint64_t now = nanoseconds();
        if (!since || now < since) /* the GPU's clock can be set back */
            since = now;
        if (now - since > call->patience)
            return give_up(call, VERDICT_LATE + peer);
        relax();
    }
}

/* Ends the writing of a round. All threads of the lane get the same answer, so none misses a barrier. */
DEVICE bool meet(const kernel_call *call, const worker *me, uint32_t round)
{
    uint64_t flag = (uint64_t)round << 32 | signature_of(call);
    const uint64_t *own = call->boards[call->rank]->lanes[me->lane].flags[round & 1];
    all_agree(me, true);
    for (uint32_t peer = me->thread; peer < (uint32_t)call->size; peer += me->threads)
        store_release(&call->boards[peer]->lanes[me->lane].flags[round & 1][call->rank], flag);
    bool arrived = true;
    for (uint32_t peer = me->thread; peer < (uint32_t)call->size && arrived; peer += me->threads)
        arrived = await_flag(call, &own[peer], flag, peer);
    return all_agree(me, arrived);
}

DEVICE void send_to_all(const kernel_call *call, const worker *me, uint32_t round, uint32_t index, pack value)
{
    for (int step = 0; step < call->size; step++)
        slot(call, me, round, peer_at(call, step), call->rank)[index] = value;
}

/* In both ways, all input is read before the first meeting and all output is written after it, so the two
 * may be one buffer. */
DEVICE bool one_shot(const kernel_call *call, const worker *me, span share, uint32_t round)
{
    for (uint32_t i = me->thread; i < share.count; i += me->threads)
        send_to_all(call, me, round, i, read_input(call, share.first + i));
    if (!meet(call, me, round))
        return false;
    const pack *operands = slot(call, me, round, call->rank, 0);
    for (uint32_t i = me->thread; i < share.count; i += me->threads)
        write_output(call, share.first + i, fold(call, operands + i, slot_packs(call)));
    return true;
}

DEVICE bool two_shot(const kernel_call *call, const worker *me, span share, uint32_t round)
{
    uint32_t size = (uint32_t)call->size;
    for (int step = 0; step < call->size; step++) {
        int peer = peer_at(call, step);
        span slice = part_of(share, (uint32_t)peer, size);
        pack *theirs = slot(call, me, round, peer, call->rank);
        for (uint32_t i = me->thread; i < slice.count; i += me->threads)
            theirs[i] = read_input(call, slice.first + i);
    }
    if (!meet(call, me, round))
        return false;
    const pack *operands = slot(call, me, round, call->rank, 0);
    uint32_t own_count = part_of(share, (uint32_t)call->rank, size).count;
    for (uint32_t i = me->thread; i < own_count; i += me->threads)
        send_to_all(call, me, round + 1, i, fold(call, operands + i, slot_packs(call)));
    if (!meet(call, me, round + 1))
        return false;
    for (int peer = 0; peer < call->size; peer++) {
        span slice = part_of(share, (uint32_t)peer, size);
        const pack *results = slot(call, me, round + 1, call->rank, peer);
        for (uint32_t i = me->thread; i < slice.count; i += me->threads)
            write_output(call, slice.first + i, results[i]);
    }
    return true;
}

/* The stream goes on after a kernel that gave up, so what follows must not find plausible numbers. */
DEVICE void spoil(const kernel_call *call, const worker *me, span share)
{
    pack nans = {{UINT32_MAX, UINT32_MAX, UINT32_MAX, UINT32_MAX}};
    for (uint32_t i = me->thread; i < share.count; i += me->threads)
        write_output(call, share.first + i, nans);
}

DEVICE void run_allreduce(const kernel_call *call, const worker *me)
{
    lane_state *lane = &call->boards[call->rank]->lanes[me->lane];
    span whole = {0, divide_up(call->bytes, PACK_BYTES)}, share = part_of(whole, me->lane, call->lanes);
    bool leads = me->thread == 0;
    if (!all_agree(me, !leads || try_take(&lane->taken) || give_up(call, VERDICT_OVERLAP))) {
        spoil(call, me, share);
        return;
    }
    uint32_t round = lane->round + 1;
    if (!(call->two_shot ? two_shot(call, me, share, round) : one_shot(call, me, share, round))) {
        spoil(call, me, share);
        return;
    }
    all_agree(me, true); /* the lane stays taken until no thread reads its inbox */
    if (leads) {
        lane->round = round + call->two_shot;
        give_back(&lane->taken);
    }
}

#endif
