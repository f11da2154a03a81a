#include "engine/by_tcp.h"

#include "engine/matching.h"
#include "engine/service.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

hk_link *hk_by_tcp_link(hocket_comm *comm, int peer)
{
    hk_link *link = comm->tcp.link_of[peer];
    if (link)
        return link;
    if (hk_tcp_link(&comm->tcp, peer, &link))
        hk_comm_fail_here(comm);
    hk_service_notify(comm->service, true); /* it has another socket to watch */
    return link;
}

/* ---- Writing ---- */

static void queue(hocket_comm *comm, hocket_request *request, hk_message_kind kind, size_t bytes)
{
    hk_transfer *transfer = &request->transfer;
    transfer->outgoing.frame = (hk_frame){hk_transfer_envelope(request, kind), transfer->id, bytes};
    transfer->outgoing.payload = bytes ? request->call.in + transfer->done : NULL;
    hk_transfer_enter(request, HK_WRITING, &comm->messages.partners[transfer->peer].outbox);
    hk_link_queue(comm->tcp.link_of[transfer->peer], &transfer->outgoing);
}

static void queue_part(hocket_comm *comm, hocket_request *send)
{
    queue(comm, send, HK_PART, hk_min(send->call.bytes - send->transfer.done, HK_FRAME_MOST_BYTES));
}

static void tell(hocket_comm *comm, hk_link *link, hk_frame frame, const void *payload)
{
    if (!hk_link_queue_copy(link, frame, payload)) {
        hk_failure_set_errno("cannot allocate memory");
        hk_comm_fail_here(comm);
    }
}

void hk_by_tcp_announce(hocket_comm *comm, hocket_request *send)
{
    hk_partner *partner = &comm->messages.partners[send->transfer.peer];
    /* A collective's receives are seldom far behind its sends, so it saves the round trip for longer. */
    size_t most = send->transfer.internal ? HK_FRAME_MOST_BYTES : HOCKET_EAGER_BYTES;
    bool whole = !send->transfer.stripped && send->call.bytes <= most &&
                 partner->spent - partner->credit < HK_EARLY_LIMIT;
    if (whole)
        partner->spent += send->call.bytes + HK_EARLY_OVERHEAD;
    queue(comm, send, whole ? HK_WHOLE : HK_OFFER, whole ? send->call.bytes : 0);
}

void hk_by_tcp_invite(hocket_comm *comm, hocket_request *receive)
{
    queue(comm, receive, HK_INVITE, 0);
}

void hk_by_tcp_add_credit(hocket_comm *comm, int peer, size_t amount)
{
    hk_partner *partner = &comm->messages.partners[peer];
    partner->owed += (uint32_t)amount;
    if (partner->owed >= HK_EARLY_LIMIT / 4) {
        tell(comm, comm->tcp.link_of[peer],
             (hk_frame){.envelope = {.kind = HK_CREDIT, .count = partner->owed}}, NULL);
        partner->owed = 0;
    }
}

void hk_by_tcp_tell(hocket_comm *comm, int peer, hk_frame frame, const void *payload)
{
    hk_link *link = hk_by_tcp_link(comm, peer);
    if (!link)
        return;
    if (hk_list_empty(&link->queue))
        hk_service_notify(comm->service, true);
    tell(comm, link, frame, payload);
}

bool hk_by_tcp_write(hocket_comm *comm, hk_link *link)
{
    if (!hk_link_flush(link))
        return false;
    hk_partner *partner = &comm->messages.partners[link->peer];
    /* On a slow network, the transfers in line are moving as long as the link is. */
    if (!comm->failed && !hk_list_empty(&partner->outbox) &&
        hk_transfer_at(partner->outbox.next)->transfer.outgoing.written)
        hk_transfer_note_progress(hk_transfer_at(partner->outbox.next));
    HK_LIST_EACH(entry, &link->written) {
        hocket_request *request = HK_ITEM(entry, hocket_request, transfer.outgoing.link);
        const hk_frame *frame = &request->transfer.outgoing.frame;
        hk_list_remove(entry);
        request->transfer.done += frame->bytes;
        if (frame->envelope.kind == HK_OFFER || frame->envelope.kind == HK_INVITE)
            hk_transfer_enter(request, frame->envelope.kind == HK_OFFER ? HK_ANNOUNCED : HK_INVITED,
                              &partner->awaiting);
        else if (request->transfer.done < request->call.bytes)
            queue_part(comm, request);
        else
            hk_transfer_complete(comm, request);
    }
    return true;
}

/* ---- Reading ---- */

/* Returns false if the frame makes no sense. All but data still counts after a failure, for hocket_shrink. */
static bool hear_control(hocket_comm *comm, hk_link *link, const hk_frame *frame, const char *payload)
{
    const hk_envelope *envelope = &frame->envelope;
    hk_failure failure;
    switch (envelope->kind) {
    case HK_CREDIT:
        comm->messages.partners[link->peer].credit += envelope->count;
        return true;
    case HK_PROBE:
        if (!comm->failed)
            hk_answers_hear_probe(comm, link->peer, (hk_time)hk_min(envelope->count, HK_FOREVER));
        return true;
    case HK_BULLETIN:
        comm->watch.has_news |= envelope->tag == HK_TOPIC_STANDING && comm->watch.shows_stall;
        return hk_bulletins_receive(comm, link->peer, envelope->tag, frame->id, envelope->count, payload,
                                    frame->bytes);
    case HK_DEATH:
        hk_deaths_hear(comm, (hk_death){envelope->count, envelope->tag});
        return true;
    case HK_NOTICE:
        if (frame->bytes != sizeof failure)
            return false;
        memcpy(&failure, payload, sizeof failure);
        hk_comm_put_up_notice(comm, &failure);
        return true;
    case HK_GOODBYE:
        hk_shm_put_up_verdict(&comm->shm, envelope->count);
        link->fate = HK_LEFT;
        return true;
    default:
        return false;
    }
}

/* The receive for a message that is still arriving may have started meanwhile. */
static void redirect_early(hocket_comm *comm, hk_link *link, hk_partner *partner)
{
    hk_early *early = partner->filling_early;
    hocket_request *receive = hk_match_claim(comm, link->peer, &early->message);
    if (!receive)
        return;
    size_t arrived = early->message.bytes - link->remaining;
    link->destination = (char *)memcpy(receive->call.out, early->payload, arrived) + arrived;
    partner->filling = receive;
    partner->filling_early = NULL;
    free(early);
}

static void finish_payload(hocket_comm *comm, hk_link *link, hk_partner *partner)
{
    if (partner->filling_early)
        redirect_early(comm, link, partner);
    if (link->remaining || comm->failed)
        return;
    hocket_request *receive = partner->filling;
    if (partner->filling_early)
        hk_match_keep(comm, partner->filling_early);
    partner->filling = NULL;
    partner->filling_early = NULL;
    if (receive && receive->transfer.state == HK_MATCHED)
        hk_match_complete_whole(comm, receive);
    else if (receive && receive->transfer.done == receive->call.bytes)
        hk_transfer_complete(comm, receive);
}

/* Returns where the frame's payload is to go, if it has not been used up already. */
static char *hear_message(hocket_comm *comm, hk_link *link, hk_partner *partner, const hk_message *message)
{
    hk_message_kind kind = message->envelope.kind;
    if (kind <= HK_OFFER && message->payload) {
        hk_match_message(comm, link->peer, message);
        return NULL;
    }
    if (kind == HK_WHOLE) {
        if ((partner->filling = hk_match_claim(comm, link->peer, message)))
            return partner->filling->call.out;
        partner->filling_early = comm->failed ? NULL : hk_match_make_early(comm, link->peer, message);
        return partner->filling_early ? partner->filling_early->payload : NULL;
    }
    hocket_request *request =
        kind == HK_INVITE || kind == HK_PART ? hk_match_reply(comm, link->peer, message) : NULL;
    if (!request) {
        hk_comm_fail_damaged(comm, link->peer);
        return NULL;
    }
    if (kind == HK_INVITE) {
        queue_part(comm, request);
        return NULL;
    }
    partner->filling = request;
    hk_transfer_enter(request, HK_INVITED, &partner->awaiting);
    request->transfer.done += message->bytes;
    return message->bytes ? request->call.out + request->transfer.done - message->bytes : NULL;
}

static bool read_buffered(hocket_comm *comm, hk_link *link, bool even_unexpected)
{
    hk_partner *partner = &comm->messages.partners[link->peer];
    hk_frame frame;
    const char *payload;
    bool moved = false;
    for (;;) {
        if (!comm->failed && (partner->filling || partner->filling_early)) {
            finish_payload(comm, link, partner);
            moved |= !link->remaining;
        }
        if (!(even_unexpected || hk_partner_is_awaited(&comm->messages, partner)) ||
            !hk_link_peek(link, &frame, &payload))
            return moved;
        bool control = frame.envelope.kind >= HK_CREDIT;
        char *destination = NULL;
        if (frame.bytes > (control ? HK_CONTROL_MOST_BYTES : HK_FRAME_MOST_BYTES) ||
            frame.envelope.dtype >= HK_DTYPE_COUNT) {
            hk_comm_fail_damaged(comm, link->peer);
            hk_link_close(link, HK_UNREACHABLE, EPROTO);
            link->start = link->end;
            return true;
        }
        if (control && !payload)
            return moved;
        if (control && !comm->closed && !hear_control(comm, link, &frame, payload))
            hk_comm_fail_damaged(comm, link->peer);
        else if (!control && !comm->failed)
            destination = hear_message(comm, link, partner,
                                       &(hk_message){frame.envelope, frame.id, frame.bytes, payload});
        hk_link_take(link, &frame, destination);
        moved = true;
    }
}

bool hk_by_tcp_serve(hocket_comm *comm, hk_link *link, bool even_unexpected)
{
    hk_partner *partner = &comm->messages.partners[link->peer];
    if (link->state < HK_LINK_OPEN && hk_tcp_connect(&comm->tcp, link))
        hk_comm_fail_here(comm);
    bool moved = hk_by_tcp_write(comm, link);
    /* Two ranks that only write would wait for each other for ever. */
    even_unexpected |= comm->failed || (!moved && !hk_list_empty(&link->queue));
    moved |= read_buffered(comm, link, even_unexpected);
    /* What was buffered may be all that is wanted, and a look at the socket costs a system call. */
    if ((even_unexpected || hk_partner_is_awaited(&comm->messages, partner)) && hk_link_fill(link)) {
        if (partner->filling && !comm->failed)
            hk_transfer_note_progress(partner->filling);
        read_buffered(comm, link, even_unexpected);
        hk_by_tcp_write(comm, link);
        moved = true;
    }
    return moved;
}

void hk_by_tcp_attend(hocket_comm *comm)
{
    enum { READS_A_TURN = 16 };
    if (hk_tcp_answer(&comm->tcp))
        hk_comm_fail_here(comm);
    bool moved = false;
    HK_LIST_EACH(entry, &comm->tcp.links) {
        hk_link *link = HK_ITEM(entry, hk_link, all);
        struct pollfd polled = hk_tcp_link_events(link, true);
        bool has_work = link->state < HK_LINK_OPEN || link->start < link->end || !hk_list_empty(&link->queue);
        if (has_work || (link->socket >= 0 && poll(&polled, 1, 0) > 0))
            for (int i = 0; i < READS_A_TURN && hk_by_tcp_serve(comm, link, true); i++)
                moved = true;
    }
    if (moved)
        hk_comm_wake_sleepers(comm);
}

/* ---- After a failure, and at the end ---- */

void hk_by_tcp_put_up_notice(hocket_comm *comm, const hk_failure *failure)
{
    hk_tcp_interrupt(&comm->tcp, (hk_frame){.envelope.kind = HK_NOTICE, .bytes = sizeof *failure}, failure);
}

void hk_by_tcp_leave(hocket_comm *comm)
{
    hk_tcp_leave(&comm->tcp,
                 (hk_frame){.envelope = {.kind = HK_GOODBYE, .count = hk_shm_verdict(&comm->shm)}});
}

void hk_by_tcp_deliver(hocket_comm *comm, hk_time span)
{
    for (hk_time start = hk_now(), now = start; now - start < span; now = hk_now()) {
        bool delivered = true, moved = false;
        HK_LIST_EACH(entry, &comm->tcp.links) {
            hk_link *link = HK_ITEM(entry, hk_link, all);
            /* Unread input would turn a close into a reset, and could keep the peer from finishing too. */
            if (link->state >= HK_LINK_GREETING)
                moved |= hk_by_tcp_serve(comm, link, true);
            delivered &= hk_tcp_is_done_with(&comm->tcp, link, now - start);
        }
        if (delivered)
            return;
        /* No event says that all is acknowledged. */
        struct timespec pause =
            hk_to_timespec(hk_earlier(50 * HK_MICROSECOND + (now - start) / 8, 5 * HK_MILLISECOND));
        if (!moved)
            nanosleep(&pause, NULL);
    }
}
