#include "base/copy.h"
#include "engine/comm.h"
#include "engine/mismatch.h"

#include <stdlib.h>

enum { WHOLE, OFFER, INVITE, PART, FETCHED };

enum {
    /* Past this much unmatched at one peer, small sends wait too, so that its memory stays bounded. */
    EARLY_LIMIT = 32 << 20,
    EARLY_OVERHEAD = 128,
    FETCH_BYTES = 256 << 10,
};

/* A letter that this rank has checked and that the peer can no longer change, but for its payload. */
typedef struct message {
    hk_envelope envelope;
    uint64_t id;
    size_t bytes;
    const char *payload;
} message;

typedef struct early_message {
    hk_list link;
    uint64_t serial;
    message message;
    char payload[];
} early_message;

static hocket_request *request_at(hk_list *link)
{
    return HK_ITEM(link, hocket_request, queue);
}

void hk_messages_init(hocket_comm *comm)
{
    hk_messages *self = &comm->messages;
    hk_list_init(&self->busy);
    hk_list_init(&self->wildcards);
    for (hk_partner *partner = self->partners; partner < self->partners + comm->size; partner++) {
        hk_list_init(&partner->outbox);
        hk_list_init(&partner->unmatched);
        hk_list_init(&partner->awaiting);
        hk_list_init(&partner->early);
    }
    hk_mail_init(&self->mail, &comm->shm);
}

void hk_messages_destroy(hocket_comm *comm)
{
    for (int peer = 0; peer < comm->size; peer++)
        HK_LIST_EACH(link, &comm->messages.partners[peer].early)
            free(HK_ITEM(link, early_message, link));
}

static void engage(hk_messages *self, int peer)
{
    if (self->partners[peer].unfinished++ == 0)
        hk_list_append(&self->busy, &self->partners[peer].busy_link);
}

static void note_progress(hocket_request *request)
{
    (request->parent ? request->parent : request)->moved = true;
}

static void enter(hocket_request *request, hk_transfer_state state, hk_list *list)
{
    request->transfer.state = state;
    hk_list_remove(&request->queue);
    hk_list_append(list, &request->queue);
    note_progress(request);
}

static void complete(hocket_comm *comm, hocket_request *request)
{
    hk_partner *partner = &comm->messages.partners[request->transfer.peer];
    if (--partner->unfinished == 0)
        hk_list_remove(&partner->busy_link);
    comm->messages.unfinished--;
    if (request->transfer.source)
        *request->transfer.source = request->transfer.peer;
    hk_list_remove(&request->queue);
    hk_request_finish(request, HOCKET_OK);
}

/* ---- Matching ---- */

static bool matches(const hocket_request *receive, hk_envelope envelope)
{
    return receive->transfer.tag == envelope.tag && receive->transfer.internal == envelope.internal;
}

static void match(hocket_comm *comm, hocket_request *receive, int peer, const message *arrived)
{
    hk_messages *self = &comm->messages;
    hk_transfer *transfer = &receive->transfer;
    if (arrived->envelope.count != receive->call.count || arrived->envelope.dtype != receive->call.dtype) {
        hk_mismatch_of_message(comm, receive, peer, arrived->envelope);
        return;
    }
    if (transfer->peer == HOCKET_ANY_SOURCE) {
        transfer->peer = peer;
        engage(self, peer);
    }
    uint64_t address = 0;
    transfer->id = arrived->id;
    if (arrived->bytes != (arrived->envelope.kind == WHOLE ? receive->call.bytes : sizeof address)) {
        hk_comm_fail_damaged(comm, peer);
    } else if (arrived->envelope.kind == WHOLE) {
        if (arrived->bytes)
            hk_copy(receive->call.out, arrived->payload, arrived->bytes);
        hk_mail_add_credit(&self->mail, peer, arrived->bytes + EARLY_OVERHEAD);
        complete(comm, receive);
    } else {
        memcpy(&address, arrived->payload, sizeof address);
        transfer->lent = address ? hk_heap_pointer(&comm->heap, address, receive->call.bytes) : NULL;
        enter(receive, transfer->lent ? HK_TO_FETCH : HK_TO_INVITE, &self->partners[peer].outbox);
    }
}

static hocket_request *first_matching_receive(hk_list *receives, hk_envelope envelope)
{
    HK_LIST_EACH(link, receives)
        if (matches(request_at(link), envelope))
            return request_at(link);
    return NULL;
}

static void match_or_keep(hocket_comm *comm, int peer, const message *arrived)
{
    hk_messages *self = &comm->messages;
    hocket_request *named = first_matching_receive(&self->partners[peer].unmatched, arrived->envelope);
    hocket_request *wildcard = first_matching_receive(&self->wildcards, arrived->envelope);
    if (named || wildcard) {
        match(comm, named && (!wildcard || named->transfer.id < wildcard->transfer.id) ? named : wildcard,
              peer, arrived);
        return;
    }
    early_message *early = malloc(sizeof *early + arrived->bytes);
    if (!early) {
        hk_failure_set_errno("rank %d cannot keep a message from rank %d until its receive", comm->rank,
                             peer);
        hk_comm_blame(comm, comm->rank);
        hk_comm_fail(comm);
        return;
    }
    early->serial = self->serial++;
    early->message = *arrived;
    early->message.payload = memcpy(early->payload, arrived->payload, arrived->bytes);
    hk_list_append(&self->partners[peer].early, &early->link);
}

static void match_early(hocket_comm *comm, hocket_request *receive)
{
    bool any = receive->transfer.peer == HOCKET_ANY_SOURCE;
    int first = any ? 0 : receive->transfer.peer, last = any ? comm->size - 1 : first, sender = 0;
    early_message *oldest = NULL;
    for (int peer = first; peer <= last; peer++)
        HK_LIST_EACH(link, &comm->messages.partners[peer].early) {
            early_message *early = HK_ITEM(link, early_message, link);
            if (!matches(receive, early->message.envelope))
                continue;
            if (!oldest || early->serial < oldest->serial) {
                oldest = early;
                sender = peer;
            }
            break;
        }
    if (!oldest)
        return;
    hk_list_remove(&oldest->link);
    match(comm, receive, sender, &oldest->message);
    free(oldest);
}

/* ---- Reading letters ---- */

/* Returns false if no transfer awaits this letter. */
static bool continue_transfer(hocket_comm *comm, int peer, const message *arrived)
{
    hk_partner *partner = &comm->messages.partners[peer];
    HK_LIST_EACH(link, &partner->awaiting) {
        hocket_request *request = request_at(link);
        hk_transfer *transfer = &request->transfer;
        if (transfer->id != arrived->id ||
            transfer->state != (arrived->envelope.kind == PART ? HK_INVITED : HK_ANNOUNCED))
            continue;
        if (arrived->bytes > request->call.bytes - transfer->done)
            return false;
        if (arrived->envelope.kind == PART) {
            if (arrived->bytes)
                hk_copy(request->call.out + transfer->done, arrived->payload, arrived->bytes);
            transfer->done += arrived->bytes;
            /* The sender serves its transfers in turn, so the next part is for the next one in line. */
            enter(request, HK_INVITED, &partner->awaiting);
            if (transfer->done == request->call.bytes)
                complete(comm, request);
            return true;
        }
        comm->lenders -= transfer->lent != NULL;
        if (arrived->envelope.kind == INVITE)
            enter(request, HK_TO_STREAM, &partner->outbox);
        else
            complete(comm, request);
        return true;
    }
    return false;
}

static bool expects_letter(const hk_messages *self, const hk_partner *partner)
{
    return !hk_list_empty(&partner->unmatched) || !hk_list_empty(&partner->awaiting) ||
           !hk_list_empty(&self->wildcards);
}

static bool read_letters(hocket_comm *comm, int peer, bool even_unexpected)
{
    hk_messages *self = &comm->messages;
    int count = 0;
    for (; count < HK_RING_LETTERS && !comm->failed; count++) {
        const hk_letter *letter = even_unexpected || expects_letter(self, &self->partners[peer])
                                      ? hk_mail_peek(&self->mail, peer)
                                      : NULL;
        if (!letter)
            break;
        message arrived = {letter->envelope, letter->id, letter->bytes, NULL};
        arrived.payload = hk_mail_payload(&self->mail, peer, letter, arrived.bytes, letter->block);
        bool sound =
            arrived.payload && arrived.envelope.dtype < HK_DTYPE_COUNT && arrived.envelope.kind <= FETCHED;
        if (sound && arrived.envelope.kind <= OFFER)
            match_or_keep(comm, peer, &arrived);
        else if (!sound || !continue_transfer(comm, peer, &arrived))
            hk_comm_fail_damaged(comm, peer);
        hk_mail_take(&self->mail, peer);
    }
    return count > 0;
}

/* ---- Writing letters ---- */

static bool may_send_whole(hk_messages *self, int peer, size_t bytes)
{
    hk_partner *partner = &self->partners[peer];
    if (bytes > HOCKET_EAGER_BYTES)
        return false;
    if (partner->spent - partner->credit >= EARLY_LIMIT)
        partner->credit = hk_mail_credit(&self->mail, peer);
    return partner->spent - partner->credit < EARLY_LIMIT;
}

static bool write_letter(hocket_comm *comm, const hocket_request *request, uint8_t kind, const void *payload,
                         size_t bytes)
{
    const hk_transfer *transfer = &request->transfer;
    hk_envelope envelope = {kind, request->call.dtype, transfer->internal, transfer->tag,
                            request->call.count};
    return hk_mail_send(&comm->messages.mail, transfer->peer, envelope, transfer->id, payload, bytes);
}

static bool announce(hocket_comm *comm, hocket_request *send, hk_partner *partner)
{
    const hk_call *call = &send->call;
    if (may_send_whole(&comm->messages, send->transfer.peer, call->bytes)) {
        if (!write_letter(comm, send, WHOLE, call->in, call->bytes))
            return false;
        partner->spent += call->bytes + EARLY_OVERHEAD;
        complete(comm, send);
        return true;
    }
    uint64_t address = send->transfer.internal ? 0 : hk_heap_address(&comm->heap, call->in, call->bytes);
    if (!write_letter(comm, send, OFFER, &address, sizeof address))
        return false;
    send->transfer.lent = address ? call->in : NULL;
    comm->lenders += address != 0;
    enter(send, HK_ANNOUNCED, &partner->awaiting);
    return true;
}

static bool stream(hocket_comm *comm, hocket_request *send, hk_partner *partner)
{
    hk_transfer *transfer = &send->transfer;
    size_t bytes = hk_min(send->call.bytes - transfer->done, HK_BLOCK_BYTES);
    if (!write_letter(comm, send, PART, bytes ? send->call.in + transfer->done : NULL, bytes))
        return false;
    transfer->done += bytes;
    enter(send, HK_TO_STREAM, &partner->outbox); /* to the back, so that short letters get a turn */
    if (transfer->done == send->call.bytes)
        complete(comm, send);
    return true;
}

static bool fetch(hocket_comm *comm, hocket_request *receive, hk_partner *partner)
{
    hk_transfer *transfer = &receive->transfer;
    size_t bytes = hk_min(receive->call.bytes - transfer->done, FETCH_BYTES);
    if (bytes) {
        hk_copy(receive->call.out + transfer->done, transfer->lent + transfer->done, bytes);
        transfer->done += bytes;
        enter(receive, HK_TO_FETCH, &partner->outbox);
        return true;
    }
    /* A sender that fails takes its buffer back at once, so what was read is good only if it has not. */
    atomic_thread_fence(memory_order_acquire);
    if (hk_comm_status(comm) || !write_letter(comm, receive, FETCHED, NULL, 0))
        return false;
    complete(comm, receive);
    return true;
}

static bool serve_outbox(hocket_comm *comm, hk_partner *partner)
{
    hocket_request *request = request_at(partner->outbox.next);
    switch (request->transfer.state) {
    case HK_TO_ANNOUNCE:
        return announce(comm, request, partner);
    case HK_TO_STREAM:
        return stream(comm, request, partner);
    case HK_TO_FETCH:
        return fetch(comm, request, partner);
    default:
        if (!write_letter(comm, request, INVITE, NULL, 0))
            return false;
        enter(request, HK_INVITED, &partner->awaiting);
        return true;
    }
}

static bool serve_peer(hocket_comm *comm, int peer, bool even_unexpected)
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
        hk_doorbell_ring(&comm->shm, peer);
    }
    return moved;
}

/* ---- Driving ---- */

static void start_transfer(hocket_comm *comm, hocket_request *request)
{
    hk_messages *self = &comm->messages;
    hk_transfer *transfer = &request->transfer;
    bool sending = request->call.kind == HK_SEND;
    self->unfinished++;
    transfer->id = self->serial++;
    transfer->state = sending ? HK_TO_ANNOUNCE : HK_UNMATCHED;
    if (transfer->peer == HOCKET_ANY_SOURCE) {
        hk_list_append(&self->wildcards, &request->queue);
    } else {
        hk_partner *partner = &self->partners[transfer->peer];
        hk_list_append(sending ? &partner->outbox : &partner->unmatched, &request->queue);
        engage(self, transfer->peer);
    }
    if (!sending)
        match_early(comm, request);
}

void hk_messages_start(hocket_comm *comm, hocket_request *request)
{
    if (request->call.kind == HK_SEND || request->call.kind == HK_RECV) {
        start_transfer(comm, request);
        return;
    }
    size_t count = request->unfinished_children = request->child_count;
    hocket_request *children = request->children;
    if (!count && request->call.kind == HK_BATCH)
        hk_request_finish(request, HOCKET_OK);
    for (size_t i = 0; i < count && !comm->failed; i++) {
        children[i].parent = request;
        start_transfer(comm, &children[i]);
    }
}

static bool serve_all(hocket_comm *comm, bool even_unexpected)
{
    hk_messages *self = &comm->messages;
    bool moved = false;
    for (int i = 0; i < comm->size; i++)
        moved |= serve_peer(comm, (self->next_source + i) % comm->size, even_unexpected);
    self->next_source = (self->next_source + moved) % comm->size;
    return moved;
}

bool hk_messages_advance(hocket_comm *comm)
{
    hk_messages *self = &comm->messages;
    if (!hk_list_empty(&self->wildcards))
        return serve_all(comm, false);
    bool moved = false;
    HK_LIST_EACH(link, &self->busy)
        moved |= serve_peer(comm, (int)(HK_ITEM(link, hk_partner, busy_link) - self->partners), false);
    return moved;
}

void hk_messages_drain(hocket_comm *comm)
{
    if (!comm->failed && serve_all(comm, true))
        hk_comm_wake_sleepers(comm);
}

void hk_messages_ask_for_room(hocket_comm *comm)
{
    bool stuck = false;
    HK_LIST_EACH(link, &comm->messages.busy)
        stuck |= !hk_list_empty(&HK_ITEM(link, hk_partner, busy_link)->outbox);
    for (int peer = 0; stuck && peer < comm->size; peer++)
        if (hk_mail_unread(&comm->messages.mail, peer))
            hk_doorbell_ask(&comm->shm, peer);
}

static bool mark_awaited(hocket_comm *comm, const hk_transfer *transfer, bool *awaited)
{
    if (transfer->peer == HOCKET_ANY_SOURCE)
        return true;
    bool in_outbox =
        transfer->state != HK_ANNOUNCED && transfer->state != HK_UNMATCHED && transfer->state != HK_INVITED;
    if (!in_outbox || hk_mail_unread(&comm->messages.mail, transfer->peer) == HK_RING_LETTERS)
        awaited[transfer->peer] = true;
    return false;
}

bool hk_messages_awaited(hocket_comm *comm, const hocket_request *request, bool *awaited)
{
    if (request->call.kind == HK_SEND || request->call.kind == HK_RECV)
        return mark_awaited(comm, &request->transfer, awaited);
    bool any_source = false;
    for (size_t i = 0; i < request->child_count; i++)
        if (!request->children[i].done)
            any_source |= mark_awaited(comm, &request->children[i].transfer, awaited);
    return any_source;
}
