/* One allgather: up to the roots, between the roots in Bruck's pattern, and down again. */
#include "base/types.h"
#include "rendezvous/exchange_parts.h"

#include <string.h>

/* The records of all ranks, of which this root may hold only some so far. */
typedef struct table {
    char *data;
    size_t record_bytes, total_bytes;
} table;

static hk_frame *pack(hk_exchange *exchange, table records, hk_rank_span span)
{
    size_t start = (size_t)span.first * records.record_bytes,
           bytes = (size_t)span.count * records.record_bytes;
    size_t head = hk_min(bytes, records.total_bytes - start);
    hk_frame *frame = hk_frame_make(HK_FRAME_RECORDS, NULL, bytes);
    if (!frame) {
        hk_exchange_fail(exchange, hk_fail_errno("cannot allocate memory"));
        return NULL;
    }
    memcpy(frame->body, records.data + start, head);
    memcpy(frame->body + head, records.data, bytes - head);
    return frame;
}

static void send_span(hk_exchange *exchange, hk_partner *partners, int count, table records,
                      hk_rank_span span)
{
    hk_frame *frame = count ? pack(exchange, records, span) : NULL;
    for (int i = 0; frame && i < count; i++)
        if (!hk_frames_queue(&partners[i].stream, frame))
            hk_exchange_fail(exchange, hk_fail_errno("cannot send to rank %d", partners[i].rank));
    hk_frame_release(&frame);
}

static void unpack(hk_exchange *exchange, hk_partner *partner, table records, hk_rank_span span)
{
    size_t start = (size_t)span.first * records.record_bytes,
           bytes = (size_t)span.count * records.record_bytes;
    size_t head = hk_min(bytes, records.total_bytes - start);
    hk_frame *frame = partner->records[0];
    partner->records[0] = partner->records[1];
    partner->records[1] = NULL;
    partner->needed = false;
    if (frame->header.length == bytes) {
        memcpy(records.data + start, frame->body, head);
        memcpy(records.data, frame->body + head, bytes - head);
    } else {
        hk_failure_set(HOCKET_ERR_MISMATCH, "sent %u bytes of start-up records where rank %d expected %zu",
                       frame->header.length, exchange->self.rank, bytes);
        hk_exchange_fail(exchange, hk_exchange_blame(partner->rank, partner->host, partner->pid));
    }
    hk_frame_release(&frame);
}

static void receive_span(hk_exchange *exchange, hk_partner *partner, table records, hk_rank_span span)
{
    partner->needed = true;
    if (hk_exchange_wait(exchange))
        unpack(exchange, partner, records, span);
}

static void pass_between_roots(hk_exchange *exchange, table records, bool with_seed)
{
    for (int step = 0; step < hk_topology_steps(exchange->topology) && !exchange->status; step++) {
        hk_bruck_step bruck = hk_topology_step(exchange->topology, exchange->self.rank, step);
        hk_partner *to = hk_partner_find(exchange, bruck.to);
        if (with_seed)
            hk_partner_send_seed(exchange, to);
        send_span(exchange, to, 1, records, bruck.sent);
        receive_span(exchange, hk_partner_find(exchange, bruck.from), records, bruck.received);
    }
}

/* A round of empty records shows that every rank of the job has arrived, and only then does the door close.
 * No first allgather ends before all doors have, so a second start never reaches a root of this one. */
static void call_roll(hk_exchange *exchange, int served)
{
    char nothing;
    pass_between_roots(exchange, (table){.data = &nothing}, true);
    if (exchange->status)
        return;
    hk_door_close(exchange);
    for (int i = 0; i < served; i++)
        hk_partner_send_seed(exchange, &exchange->partners[i]);
}

static void gather_as_root(hk_exchange *exchange, table records)
{
    int served = hk_topology_group(exchange->topology, exchange->self.rank).count - 1;
    hk_partner *partners = exchange->partners;
    for (int i = 0; i < served; i++)
        partners[i].needed = true;
    if (!hk_exchange_wait(exchange))
        return;
    for (int i = 0; i < served; i++)
        unpack(exchange, &partners[i], records, (hk_rank_span){partners[i].rank, 1});
    if (!exchange->allgathers)
        call_roll(exchange, served);
    pass_between_roots(exchange, records, false);
    if (!exchange->status)
        send_span(exchange, partners, served, records, (hk_rank_span){0, exchange->topology.size});
    hk_exchange_wait(exchange);
}

static void gather_through_root(hk_exchange *exchange, table records)
{
    hk_partner *root = &exchange->partners[0];
    if (!hk_exchange_wait(exchange))
        return;
    send_span(exchange, root, 1, records, (hk_rank_span){exchange->self.rank, 1});
    receive_span(exchange, root, records, (hk_rank_span){0, exchange->topology.size});
}

/* Every rank has arrived, so nothing more is looked up. */
static void end_search(hk_exchange *exchange)
{
    for (int i = 0; i < exchange->partner_count; i++)
        if (exchange->partners[i].role >= HK_PARTNER_ARBITER)
            hk_partner_drop(&exchange->partners[i]);
    hk_tickets_finish(&exchange->tickets);
    hk_directory_close(&exchange->directory);
}

hocket_status hk_exchange_allgather(hk_exchange *exchange, const void *own, void *all, size_t bytes)
{
    if (bytes > HK_MOST_RECORD_BYTES)
        hk_exchange_fail(exchange, hk_refuse("cannot exchange records of %zu bytes", bytes));
    if (exchange->status)
        return hk_failure_adopt(&exchange->failure);
    table records = {all, bytes, bytes * (size_t)exchange->topology.size};
    memmove(records.data + bytes * (size_t)exchange->self.rank, own, bytes);
    /* The first one's time began when the exchange was opened. */
    if (exchange->allgathers)
        hk_patience_start(exchange);
    if (exchange->is_root)
        gather_as_root(exchange, records);
    else
        gather_through_root(exchange, records);
    if (exchange->status)
        return hk_failure_adopt(&exchange->failure);
    hk_patience_start(exchange);
    if (!exchange->allgathers++)
        end_search(exchange);
    return HOCKET_OK;
}
