#include "engine/by_tcp.h"

#include "engine/losses.h"
#include "engine/matching.h"
#include "engine/service.h"

#include <stdlib.h>
#include <string.h>

typedef struct status_report {
    hk_death death;
    int32_t stalled_on;
    char call[HK_STALLED_CALL_BYTES];
} status_report;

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

static void tell(hocket_comm *comm, hk_link *link, hk_message_kind kind, uint64_t count, const void *payload,
                 size_t bytes)
{
    if (!hk_link_queue_copy(link, (hk_frame){{.kind = (uint8_t)kind, .count = count}, 0, bytes}, payload)) {
        hk_failure_set_errno("cannot allocate memory");
        hk_comm_fail_here(comm);
    }
}

void hk_by_tcp_announce(hocket_comm *comm, hocket_request *send)
{
    hk_partner *partner = &comm->messages.partners[send->transfer.peer];
    /* A collective's receives are seldom far behind its sends, so it saves the round trip for longer. */
    size_t most = send->transfer.internal ? HK_FRAME_MOST_BYTES : HOCKET_EAGER_BYTES;
    bool whole = send->call.bytes <= most && partner->spent - partner->credit < HK_EARLY_LIMIT;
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
        tell(comm, comm->tcp.link_of[peer], HK_CREDIT, partner->owed, NULL, 0);
        partner->owed = 0;
    }
}

void hk_by_tcp_probe(hocket_comm *comm, int peer)
{
    hk_link *link = hk_by_tcp_link(comm, peer);
    if (!link)
        return;
    tell(comm, link, HK_PROBE, 0, &comm->watch.death, sizeof(hk_death));
    hk_service_notify(comm->service, true);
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

static void hear_control(hocket_comm *comm, hk_link *link, const hk_frame *frame, const char *payload)
{
    const hk_desk *desk = &comm->shm.desks[comm->shm.rank];
    status_report report;
    memset(&report, 0, sizeof report);
    report.stalled_on = atomic_load(&desk->stalled_on);
    hk_failure failure;
    if (frame->envelope.kind == HK_CREDIT) {
        comm->messages.partners[link->peer].credit += frame->envelope.count;
    } else if (frame->envelope.kind == HK_PROBE && frame->bytes == sizeof report.death) {
        memcpy(&report.death, payload, sizeof report.death);
        report.death = hk_losses_hear(comm, report.death);
        memcpy(report.call, desk->stalled_call, sizeof report.call);
        tell(comm, link, HK_STATUS, 0, &report, sizeof report);
    } else if (frame->envelope.kind == HK_STATUS && frame->bytes == sizeof report) {
        memcpy(&report, payload, sizeof report);
        hk_losses_hear(comm, report.death);
        hk_watch_hear_status(comm, link->peer, report.stalled_on, report.call);
    } else if (frame->envelope.kind == HK_NOTICE && frame->bytes == sizeof failure) {
        memcpy(&failure, payload, sizeof failure);
        link->fate = HK_LEFT;
        hk_comm_put_up_notice(comm, &failure);
    } else if (frame->envelope.kind == HK_GOODBYE) {
        link->fate = HK_LEFT;
    } else {
        hk_comm_fail_damaged(comm, link->peer);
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
        if (frame.bytes > (control ? sizeof(hk_failure) : HK_FRAME_MOST_BYTES) ||
            frame.envelope.dtype >= HK_DTYPE_COUNT) {
            hk_comm_fail_damaged(comm, link->peer);
            hk_link_close(link, HK_DEAD, 0);
            link->start = link->end;
            return true;
        }
        if (control && !payload)
            return moved;
        if (control && !comm->failed)
            hear_control(comm, link, &frame, payload);
        else if (!comm->failed)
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

void hk_by_tcp_leave(hocket_comm *comm, const hk_failure *failure)
{
    hk_frame farewell = {.envelope.kind = failure ? HK_NOTICE : HK_GOODBYE,
                         .bytes = failure ? sizeof *failure : 0};
    hk_tcp_leave(&comm->tcp, farewell, failure);
}
