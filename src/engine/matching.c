#include "engine/matching.h"

#include "base/copy.h"
#include "engine/by_tcp.h"
#include "engine/mismatch.h"

#include <stdlib.h>

static size_t bucket(int peer, int tag)
{
    return ((uint32_t)peer * 0x9e3779b1U + (uint32_t)tag * 0x85ebca6bU) >> 16 & (HK_MATCH_BUCKETS - 1);
}

void hk_transfer_complete(hocket_comm *comm, hocket_request *request)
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

/* A collective's message of the wrong size matches nothing: its agreement will say what is wrong. */
static bool matches(const hocket_request *receive, hk_envelope envelope)
{
    return receive->transfer.tag == envelope.tag && receive->transfer.internal == envelope.internal &&
           (!envelope.internal || envelope.count == receive->call.count);
}

static hocket_request *oldest_receive(hk_messages *self, int peer, hk_envelope envelope)
{
    HK_LIST_EACH(link, &self->receives[bucket(peer, envelope.tag)])
        if (hk_transfer_at(link)->transfer.peer == peer && matches(hk_transfer_at(link), envelope))
            return hk_transfer_at(link);
    return NULL;
}

static bool pair_up(hocket_comm *comm, hocket_request *receive, int peer, const hk_message *message)
{
    hk_messages *self = &comm->messages;
    hk_transfer *transfer = &receive->transfer;
    if (message->envelope.count != receive->call.count || message->envelope.dtype != receive->call.dtype) {
        hk_mismatch_of_message(comm, receive, peer, message->envelope);
        return false;
    }
    size_t offer_bytes = self->partners[peer].local < 0 ? 0 : sizeof(uint64_t);
    if (message->bytes != (message->envelope.kind == HK_WHOLE ? receive->call.bytes : offer_bytes)) {
        hk_comm_fail_damaged(comm, peer);
        return false;
    }
    if (transfer->peer == HOCKET_ANY_SOURCE) {
        self->wildcards--;
        hk_transfer_engage(self, transfer->peer = peer);
    } else {
        self->partners[peer].unmatched--;
    }
    transfer->id = message->id;
    hk_transfer_enter(receive, HK_MATCHED, &self->partners[peer].awaiting);
    return true;
}

hocket_request *hk_match_claim(hocket_comm *comm, int peer, const hk_message *message)
{
    hk_messages *self = &comm->messages;
    hocket_request *receive = oldest_receive(self, peer, message->envelope);
    hocket_request *wildcard =
        self->wildcards ? oldest_receive(self, HOCKET_ANY_SOURCE, message->envelope) : NULL;
    if (wildcard && (!receive || wildcard->transfer.id < receive->transfer.id))
        receive = wildcard;
    return receive && pair_up(comm, receive, peer, message) ? receive : NULL;
}

void hk_match_complete_whole(hocket_comm *comm, hocket_request *receive)
{
    int peer = receive->transfer.peer, local = comm->messages.partners[peer].local;
    size_t credit = receive->call.bytes + HK_EARLY_OVERHEAD;
    hk_transfer_complete(comm, receive);
    if (local >= 0)
        hk_mail_add_credit(&comm->messages.mail, local, credit);
    else
        hk_by_tcp_add_credit(comm, peer, credit);
}

static void accept_message(hocket_comm *comm, hocket_request *receive, const hk_message *message)
{
    hk_transfer *transfer = &receive->transfer;
    hk_partner *partner = &comm->messages.partners[transfer->peer];
    if (message->envelope.kind == HK_WHOLE) {
        if (message->bytes)
            hk_copy(receive->call.out, message->payload, message->bytes);
        hk_match_complete_whole(comm, receive);
    } else if (partner->local < 0) {
        hk_by_tcp_invite(comm, receive);
    } else {
        uint64_t address;
        memcpy(&address, message->payload, sizeof address);
        transfer->lent = address ? hk_heap_pointer(&comm->heap, address, receive->call.bytes) : NULL;
        hk_transfer_enter(receive, transfer->lent ? HK_TO_FETCH : HK_TO_INVITE, &partner->outbox);
    }
}

hk_early *hk_match_make_early(hocket_comm *comm, int peer, const hk_message *message)
{
    hk_early *early = malloc(sizeof *early + message->bytes);
    if (!early) {
        hk_failure_set_errno("cannot keep a message from rank %d until its receive", peer);
        hk_comm_fail_here(comm);
        return NULL;
    }
    early->peer = peer;
    early->message = *message;
    early->message.payload = early->payload;
    return early;
}

void hk_match_keep(hocket_comm *comm, hk_early *early)
{
    int tag = early->message.envelope.tag;
    hk_list_append(&comm->messages.early[bucket(early->peer, tag) | 1], &early->from_peer);
    hk_list_append(&comm->messages.early[bucket(0, tag) & ~(size_t)1], &early->from_any);
}

void hk_match_message(hocket_comm *comm, int peer, const hk_message *message)
{
    hocket_request *receive = hk_match_claim(comm, peer, message);
    hk_early *early = receive || comm->failed ? NULL : hk_match_make_early(comm, peer, message);
    if (receive)
        accept_message(comm, receive, message);
    if (early) {
        memcpy(early->payload, message->payload, message->bytes);
        hk_match_keep(comm, early);
    }
}

/* Odd buckets list early messages by peer and tag, and even ones by tag alone. */
static hk_early *oldest_early(hk_messages *self, const hocket_request *receive)
{
    int peer = receive->transfer.peer, tag = receive->transfer.tag;
    bool any = peer == HOCKET_ANY_SOURCE;
    HK_LIST_EACH(link, &self->early[any ? bucket(0, tag) & ~(size_t)1 : bucket(peer, tag) | 1]) {
        hk_early *early = any ? HK_ITEM(link, hk_early, from_any) : HK_ITEM(link, hk_early, from_peer);
        if ((any || early->peer == peer) && matches(receive, early->message.envelope))
            return early;
    }
    return NULL;
}

void hk_match_receive(hocket_comm *comm, hocket_request *receive)
{
    hk_messages *self = &comm->messages;
    hk_transfer *transfer = &receive->transfer;
    transfer->state = HK_UNMATCHED;
    hk_list_append(&self->receives[bucket(transfer->peer, transfer->tag)], &receive->queue);
    ++*(transfer->peer == HOCKET_ANY_SOURCE ? &self->wildcards : &self->partners[transfer->peer].unmatched);
    hk_early *early = oldest_early(self, receive);
    if (!early)
        return;
    hk_list_remove(&early->from_peer);
    hk_list_remove(&early->from_any);
    if (pair_up(comm, receive, early->peer, &early->message))
        accept_message(comm, receive, &early->message);
    free(early);
}

hocket_request *hk_match_reply(hocket_comm *comm, int peer, const hk_message *message)
{
    hk_transfer_state wanted = message->envelope.kind == HK_PART ? HK_INVITED : HK_ANNOUNCED;
    HK_LIST_EACH(link, &comm->messages.partners[peer].awaiting) {
        hocket_request *request = hk_transfer_at(link);
        if (request->transfer.id == message->id && request->transfer.state == wanted)
            return message->bytes <= request->call.bytes - request->transfer.done ? request : NULL;
    }
    return NULL;
}
