#include "engine/comm.h"
#include "engine/mismatch.h"

#include <stdlib.h>

enum { CHECK_TAG = 1 };

hocket_status hk_spread_reserve(hocket_comm *comm)
{
    if (!(comm->across.claims = calloc(2 * (size_t)comm->size, sizeof *comm->across.claims)))
        return hk_fail_errno("cannot allocate memory");
    return hk_runner_reserve(comm, &comm->across.checker, CHECK_TAG);
}

void hk_spread_destroy(hk_spread *spread)
{
    hk_runner_destroy(&spread->checker);
    free(spread->claims);
}

static void start_check(hocket_comm *comm, hk_spread_phase phase, hk_kind kind, const void *in, void *out,
                        size_t bytes)
{
    hk_spread *self = &comm->across;
    bool pieces = kind == HK_ALLTOALL;
    hk_side side = {.bytes = bytes,
                    .stride = pieces ? bytes : 0,
                    .extent = pieces ? bytes * (size_t)comm->size : bytes,
                    .only = HK_EVERY_PEER};
    self->phase = phase;
    self->check = (hk_call){.kind = (uint8_t)kind,
                            .dtype = HOCKET_U8,
                            .op = HOCKET_SUM,
                            .pattern = HK_SCHEDULED,
                            .count = bytes,
                            .bytes = bytes,
                            .in = in,
                            .out = out,
                            .sends = side,
                            .receives = side,
                            .fold = hk_tally_fold,
                            .fold_count = comm->size,
                            .schedule = pieces ? comm->small_alltoall : comm->agreement};
    hk_runner_begin(&self->checker, &self->check);
}

static void start_tally(hocket_comm *comm, hk_spread_phase phase)
{
    start_check(comm, phase, HK_ALLREDUCE, &comm->across.own, &comm->across.all, sizeof(hk_tally));
}

static void begin(hocket_comm *comm, const hocket_request *request)
{
    const hk_call *call = &request->call;
    hk_spread *self = &comm->across;
    atomic_store_explicit(&comm->shm.desks[comm->shm.rank].calls_begun, request->number,
                          memory_order_release);
    self->own.variant_count = 0;
    self->own.balance = call->sends.pieces ? hk_call_balance(call, comm->rank, comm->size) : 0;
    hk_tally_add_call(&self->own, comm->rank, hk_call_fingerprint(call), call->label);
    start_tally(comm, HK_SPREAD_AGREEING);
    if (call->kind != HK_REFUSED && call->schedule)
        hk_runner_begin(&comm->runner, call);
}

static void swap_claims(hocket_comm *comm, hk_spread_phase phase)
{
    uint64_t *claims = comm->across.claims;
    start_check(comm, phase, HK_ALLTOALL, claims, claims + comm->size, sizeof *claims);
}

/* Every rank has the same tally, and so takes the same next step. */
static __attribute__((cold)) void look_into_mismatch(hocket_comm *comm, const hocket_request *request)
{
    hk_spread *self = &comm->across;
    const hk_call *call = &request->call;
    uint64_t *to_peers = self->claims, *from_peers = self->claims + comm->size;
    if (self->phase == HK_SPREAD_AGREEING && self->all.variant_count == 1) {
        for (int peer = 0; peer < comm->size; peer++)
            to_peers[peer] = call->sends.pieces[peer].bytes;
        swap_claims(comm, HK_SPREAD_COMPARING);
    } else if (self->phase == HK_SPREAD_COMPARING) {
        for (int peer = 0; peer < comm->size; peer++)
            if (from_peers[peer] != call->receives.pieces[peer].bytes)
                hk_tally_add_quarrel(&self->own, (hk_quarrel){peer, comm->rank, from_peers[peer],
                                                              call->receives.pieces[peer].bytes});
        start_tally(comm, HK_SPREAD_JUDGING);
    } else if (self->phase == HK_SPREAD_AGREEING && hk_mismatch_needs_census(&self->all, comm->size)) {
        for (int peer = 0; peer < comm->size; peer++)
            to_peers[peer] = hk_census_key(hk_call_fingerprint(call));
        swap_claims(comm, HK_SPREAD_COUNTING);
    } else if (self->phase == HK_SPREAD_COUNTING) {
        self->census = hk_census_take(from_peers, to_peers, comm->size);
        self->own.variant_count = hk_census_shows(&self->census, comm->rank);
        start_tally(comm, HK_SPREAD_RECOUNTING);
    } else {
        hk_mismatch_of_tally(comm, request, &self->all,
                             self->phase == HK_SPREAD_RECOUNTING ? &self->census : NULL);
    }
}

static void conclude_check(hocket_comm *comm, const hocket_request *request)
{
    hk_spread *self = &comm->across;
    /* The last step may have copied a peer's tally as it came. */
    self->all.variant_count = (uint32_t)hk_min(self->all.variant_count, HK_TALLY_VARIANTS);
    self->all.quarrel_count = (uint32_t)hk_min(self->all.quarrel_count, HK_LENGTH(self->all.quarrels));
    bool balances = !self->all.balance || !request->call.sends.pieces;
    if (self->phase == HK_SPREAD_AGREEING && self->all.variant_count == 1 && balances)
        self->phase = HK_SPREAD_AGREED;
    else
        look_into_mismatch(comm, request);
}

bool hk_spread_advance(hocket_comm *comm)
{
    hk_spread *self = &comm->across;
    hocket_request *request = HK_ITEM(comm->collectives.next, hocket_request, queue);
    if (self->phase == HK_SPREAD_IDLE)
        begin(comm, request);
    bool moved = hk_runner_advance(comm, &self->checker);
    if (self->phase <= HK_SPREAD_AGREED)
        moved |= hk_runner_advance(comm, &comm->runner);
    /* Only now are the messages written, so that those of both schedules share a packet. */
    if (moved && !comm->failed)
        hk_messages_flush(comm);
    if (!moved || comm->failed)
        return moved;
    hk_runner_use_the_wait(&self->checker);
    hk_runner_use_the_wait(&comm->runner);
    if (!self->checker.call && self->phase != HK_SPREAD_AGREED)
        conclude_check(comm, request);
    if (self->phase == HK_SPREAD_AGREED && !comm->runner.call) {
        self->phase = HK_SPREAD_IDLE;
        hk_list_remove(&request->queue);
        hk_request_finish(request, HOCKET_OK);
    }
    return true;
}

void hk_spread_awaited(hocket_comm *comm, hk_rank_set *awaited)
{
    hk_messages_awaited(comm, &comm->across.checker.transfers, awaited);
    /* Until the calls are known to match, a message may be missing only because its sender made another. */
    if (comm->across.phase == HK_SPREAD_AGREED)
        hk_messages_awaited(comm, &comm->runner.transfers, awaited);
}
