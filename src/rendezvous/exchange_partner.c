/* The ranks that this one talks to, and what they say once they have joined. */
#include "rendezvous/exchange_parts.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

hk_partner *hk_partner_add(hk_exchange *exchange, int rank, hk_partner_role role, bool called_by_us)
{
    hk_approach *approach = called_by_us ? calloc(1, sizeof *approach) : NULL;
    if (called_by_us && !approach)
        return NULL;
    if (approach)
        approach->began = hk_exchange_now(exchange);
    hk_partner *partner = &exchange->partners[exchange->partner_count++];
    *partner = (hk_partner){.rank = rank, .role = role, .approach = approach, .stream = HK_CLOSED_STREAM};
    return partner;
}

hk_partner *hk_partner_find(hk_exchange *exchange, int rank)
{
    for (int i = 0; i < exchange->partner_count; i++)
        if (exchange->partners[i].rank == rank && exchange->partners[i].role < HK_PARTNER_ARBITER)
            return &exchange->partners[i];
    return NULL;
}

bool hk_partner_is_awaited(const hk_partner *partner)
{
    return partner->role < HK_PARTNER_ARBITER &&
           (partner->stage < HK_PARTNER_JOINED || (partner->needed && !partner->records[0]) ||
            partner->stream.queued);
}

void hk_partner_drop(hk_partner *partner)
{
    partner->stage = HK_PARTNER_GONE;
    hk_frames_close(&partner->stream);
    if (partner->approach)
        hk_approach_stop(partner->approach);
}

void hk_partner_join(hk_exchange *exchange, hk_partner *partner, const char *host, int pid)
{
    partner->stage = HK_PARTNER_JOINED;
    partner->pid = pid;
    hk_text_copy(partner->host, sizeof partner->host, host);
    if (exchange->status) {
        hk_frames_send(&partner->stream, HK_FRAME_FAILURE, &exchange->failure, sizeof exchange->failure);
        hk_partner_drop(partner);
    }
}

void hk_partner_send(hk_exchange *exchange, hk_partner *partner, hk_frame_type type, const void *body,
                     size_t length)
{
    if (!hk_frames_send(&partner->stream, type, body, length))
        hk_exchange_fail(exchange, hk_fail_errno("cannot send to rank %d", partner->rank));
}

/* Only the two ends know the mask, so nobody who sees the traffic learns the seed. */
static hk_digest masked(hk_digest seed, const hk_partner *partner)
{
    for (int i = 0; i < HK_DIGEST_BYTES; i++)
        seed.bytes[i] ^= partner->mask.bytes[i];
    return seed;
}

void hk_partner_send_seed(hk_exchange *exchange, hk_partner *partner)
{
    hk_digest seed = masked(exchange->seed, partner);
    hk_partner_send(exchange, partner, HK_FRAME_SEED, &seed, sizeof seed);
}

static bool read_body(const hk_frame *frame, void *body, size_t length)
{
    if (frame->header.length == length)
        memcpy(body, frame->body, length);
    return frame->header.length == length;
}

static bool take_seed(hk_exchange *exchange, const hk_partner *partner, const hk_frame *frame)
{
    hk_digest seed;
    if (!read_body(frame, &seed, sizeof seed))
        return false;
    seed = masked(seed, partner);
    if (memcmp(&seed, &exchange->seed, sizeof seed) > 0)
        exchange->seed = seed;
    return true;
}

static bool take_failure(hk_exchange *exchange, hk_partner *partner, const hk_frame *frame)
{
    hk_failure failure;
    if (!read_body(frame, &failure, sizeof failure))
        return false;
    hk_partner_drop(partner);
    hk_exchange_fail(exchange, hk_failure_adopt(&failure));
    return true;
}

static bool hold_records(hk_partner *partner, hk_frame *frame)
{
    if (partner->records[1])
        return false;
    frame->holders++;
    partner->records[partner->records[0] ? 1 : 0] = frame;
    return true;
}

/* Returns false for a frame that no rank of this version would send. */
static bool take_frame(hk_exchange *exchange, hk_partner *partner, hk_frame *frame)
{
    hk_impatience impatience;
    partner->silent = false;
    switch (frame->header.type) {
    case HK_FRAME_RECORDS:
        return hold_records(partner, frame);
    case HK_FRAME_SEED:
        return take_seed(exchange, partner, frame);
    case HK_FRAME_FAILURE:
        return take_failure(exchange, partner, frame);
    case HK_FRAME_IMPATIENT:
        if (!read_body(frame, &impatience, sizeof impatience) || impatience.timeout <= 0)
            return false;
        hk_patience_lose(exchange, impatience);
        return true;
    case HK_FRAME_PING:
        hk_partner_send(exchange, partner, HK_FRAME_PONG, NULL, 0);
        return true;
    case HK_FRAME_GOODBYE:
        hk_partner_drop(partner);
        return true;
    default:
        return frame->header.type == HK_FRAME_PONG;
    }
}

static void refuse_nonsense(hk_exchange *exchange, hk_partner *partner)
{
    hk_exchange_fail_partner(exchange, partner, HOCKET_ERR_MISMATCH,
                             "sent something that start-up never sends");
}

static void lose(hk_exchange *exchange, hk_partner *partner)
{
    if (errno == ENOMEM) {
        hk_exchange_fail(exchange, hk_fail_errno("cannot receive from rank %d", partner->rank));
        hk_partner_drop(partner);
    } else if (partner->stage == HK_PARTNER_GREETED) {
        hk_approach_take_answer(exchange, partner, NULL);
    } else if (errno == EPROTO) {
        refuse_nonsense(exchange, partner);
    } else {
        hk_exchange_fail_partner(exchange, partner, HOCKET_ERR_PEER_LOST,
                                 errno == ECONNRESET ? "died or exited" : "can no longer be reached");
    }
}

static size_t longest_frame(const hk_exchange *exchange, const hk_partner *partner)
{
    if (partner->stage != HK_PARTNER_JOINED)
        return sizeof(hk_welcome);
    size_t ranks = partner->role == HK_PARTNER_SERVED ? 1 : (size_t)exchange->topology.size;
    return ranks * HK_MOST_RECORD_BYTES + sizeof(hk_failure);
}

void hk_partner_serve(hk_exchange *exchange, hk_partner *partner)
{
    partner->stream.ready = false;
    hk_frames_flush(&partner->stream);
    /* A bounded number, so that a partner that never stops cannot keep this rank from its deadline. */
    for (int taken = 0; taken < HK_MOST_QUEUED_FRAMES && partner->stream.socket >= 0; taken++) {
        hk_frame *frame;
        if (!hk_frames_receive(&partner->stream, longest_frame(exchange, partner), &frame))
            lose(exchange, partner);
        if (!frame)
            break;
        if (partner->stage == HK_PARTNER_GREETED)
            hk_approach_take_answer(exchange, partner, frame);
        else if (!take_frame(exchange, partner, frame))
            refuse_nonsense(exchange, partner);
        hk_frame_release(&frame);
    }
    if (exchange->status && partner->stage == HK_PARTNER_JOINED && !partner->stream.queued)
        hk_partner_drop(partner);
}
