#include "engine/by_mail.h"

#include "base/copy.h"
#include "engine/matching.h"

enum { FETCH_BYTES = 256 << 10 };

/* ---- Reading letters ---- */

/* Returns false if no transfer awaits this letter. */
static bool continue_transfer(hocket_comm *comm, int peer, const hk_message *message)
{
    hk_partner *partner = &comm->messages.partners[peer];
    hocket_request *request = hk_match_reply(comm, peer, message);
    if (!request)
        return false;
    hk_transfer *transfer = &request->transfer;
    if (message->envelope.kind == HK_PART) {
        if (message->bytes)
            hk_copy(request->call.out + transfer->done, message->payload, message->bytes);
        transfer->done += message->bytes;
        /* The sender serves its transfers in turn, so the next part is for the next one in line. */
        hk_transfer_enter(request, HK_INVITED, &partner->awaiting);
        if (transfer->done == request->call.bytes)
            hk_transfer_complete(comm, request);
        return true;
    }
    comm->lenders -= transfer->lent != NULL;
    if (message->envelope.kind == HK_INVITE)
        hk_transfer_enter(request, HK_TO_STREAM, &partner->outbox);
    else
        hk_transfer_complete(comm, request);
    return true;
}

static bool read_letters(hocket_comm *comm, int peer, bool even_unexpected)
{
    hk_messages *self = &comm->messages;
    const hk_partner *partner = &self->partners[peer];
    int count = 0;
    for (; count < HK_RING_LETTERS && !comm->failed; count++) {
        const hk_letter *letter = even_unexpected || hk_partner_is_awaited(self, partner)
                                      ? hk_mail_peek(&self->mail, partner->local)
                                      : NULL;
        if (!letter)
            break;
        hk_message message = {letter->envelope, letter->id, letter->bytes, NULL};
        message.payload = hk_mail_payload(&self->mail, partner->local, letter, message.bytes, letter->block);
        bool sound =
            message.payload && message.envelope.dtype < HK_DTYPE_COUNT && message.envelope.kind <= HK_FETCHED;
        if (sound && message.envelope.kind <= HK_OFFER)
            hk_match_message(comm, peer, &message);
        else if (!sound || !continue_transfer(comm, peer, &message))
            hk_comm_fail_damaged(comm, peer);
        hk_mail_take(&self->mail, partner->local);
    }
    return count > 0;
}

/* ---- Writing letters ---- */

static bool may_send_whole(hk_messages *self, hk_partner *partner, size_t bytes)
{
    if (bytes > HOCKET_EAGER_BYTES)
        return false;
    if (partner->spent - partner->credit >= HK_EARLY_LIMIT)
        partner->credit = hk_mail_credit(&self->mail, partner->local);
    return partner->spent - partner->credit < HK_EARLY_LIMIT;
}

static bool write_letter(hocket_comm *comm, const hocket_request *request, hk_message_kind kind,
                         const void *payload, size_t bytes)
{
    hk_messages *self = &comm->messages;
    return hk_mail_send(&self->mail, self->partners[request->transfer.peer].local,
                        hk_transfer_envelope(request, kind), request->transfer.id, payload, bytes);
}

static bool announce(hocket_comm *comm, hocket_request *send, hk_partner *partner)
{
    const hk_call *call = &send->call;
    if (!send->transfer.stripped && may_send_whole(&comm->messages, partner, call->bytes)) {
        if (!write_letter(comm, send, HK_WHOLE, call->in, call->bytes))
            return false;
        partner->spent += call->bytes + HK_EARLY_OVERHEAD;
        hk_transfer_complete(comm, send);
        return true;
    }
    uint64_t address = send->transfer.internal ? 0 : hk_heap_address(&comm->heap, call->in, call->bytes);
    if (!write_letter(comm, send, HK_OFFER, &address, sizeof address))
        return false;
    send->transfer.lent = address ? call->in : NULL;
    comm->lenders += address != 0;
    hk_transfer_enter(send, HK_ANNOUNCED, &partner->awaiting);
    return true;
}

static bool stream(hocket_comm *comm, hocket_request *send, hk_partner *partner)
{
    hk_transfer *transfer = &send->transfer;
    size_t bytes = hk_min(send->call.bytes - transfer->done, HK_BLOCK_BYTES);
    if (!write_letter(comm, send, HK_PART, bytes ? send->call.in + transfer->done : NULL, bytes))
        return false;
    transfer->done += bytes;
    hk_transfer_enter(send, HK_TO_STREAM,
                      &partner->outbox); /* to the back, so that short letters get a turn */
    if (transfer->done == send->call.bytes)
        hk_transfer_complete(comm, send);
    return true;
}

static bool fetch(hocket_comm *comm, hocket_request *receive, hk_partner *partner)
{
    hk_transfer *transfer = &receive->transfer;
    size_t bytes = hk_min(receive->call.bytes - transfer->done, FETCH_BYTES);
    if (bytes) {
        hk_copy(receive->call.out + transfer->done, transfer->lent + transfer->done, bytes);
        transfer->done += bytes;
        hk_transfer_enter(receive, HK_TO_FETCH, &partner->outbox);
        return true;
    }
    /* A sender that fails takes its buffer back at once, so what was read is good only if it has not. */
    atomic_thread_fence(memory_order_acquire);
    if (hk_comm_status(comm) || !write_letter(comm, receive, HK_FETCHED, NULL, 0))
        return false;
    hk_transfer_complete(comm, receive);
    return true;
}

static bool serve_outbox(hocket_comm *comm, hk_partner *partner)
{
    hocket_request *request = hk_transfer_at(partner->outbox.next);
    switch (request->transfer.state) {
    case HK_TO_ANNOUNCE:
        return announce(comm, request, partner);
    case HK_TO_STREAM:
        return stream(comm, request, partner);
    case HK_TO_FETCH:
        return fetch(comm, request, partner);
    default:
        if (!write_letter(comm, request, HK_INVITE, NULL, 0))
            return false;
        hk_transfer_enter(request, HK_INVITED, &partner->awaiting);
        return true;
    }
}

bool hk_by_mail_serve(hocket_comm *comm, int peer, bool even_unexpected)
{
    /* A few letters at a time, so that a sleeping receiver is woken while the rest are written. */
    enum { LETTERS_A_TURN = 4 };
    hk_partner *partner = &comm->messages.partners[peer];
    bool moved = read_letters(comm, peer, even_unexpected);
    for (int i = 0; i < LETTERS_A_TURN && !comm->failed && !hk_list_empty(&partner->outbox) &&
                    serve_outbox(comm, partner);
         i++)
        moved = true;
    if (moved) {
        atomic_thread_fence(memory_order_seq_cst); /* see transport/doorbell.h */
        hk_doorbell_ring(&comm->shm, partner->local);
    }
    return moved;
}
