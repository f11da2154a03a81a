#include "engine/by_mail.h"
#include "engine/by_tcp.h"
#include "engine/matching.h"

#include <stdlib.h>

hocket_status hk_messages_init(hocket_comm *comm)
{
    hk_messages *self = &comm->messages;
    if (!(self->partners = calloc((size_t)comm->size, sizeof *self->partners)))
        return hk_fail_errno("cannot allocate memory");
    hk_list_init(&self->busy);
    for (int bucket = 0; bucket < HK_MATCH_BUCKETS; bucket++) {
        hk_list_init(&self->receives[bucket]);
        hk_list_init(&self->early[bucket]);
    }
    for (int peer = 0; peer < comm->size; peer++) {
        hk_list_init(&self->partners[peer].outbox);
        hk_list_init(&self->partners[peer].awaiting);
        self->partners[peer].local = hk_comm_local_index(comm, peer);
    }
    hk_mail_init(&self->mail, &comm->shm);
    return HOCKET_OK;
}

void hk_messages_destroy(hocket_comm *comm)
{
    hk_messages *self = &comm->messages;
    if (!self->partners)
        return;
    for (int bucket = 0; bucket < HK_MATCH_BUCKETS; bucket += 2)
        HK_LIST_EACH(link, &self->early[bucket])
            free(HK_ITEM(link, hk_early, from_any));
    for (int peer = 0; peer < comm->size; peer++)
        free(self->partners[peer].filling_early);
    free(self->partners);
}

static void start_transfer(hocket_comm *comm, hocket_request *request)
{
    hk_messages *self = &comm->messages;
    hk_transfer *transfer = &request->transfer;
    hk_partner *partner = transfer->peer == HOCKET_ANY_SOURCE ? NULL : &self->partners[transfer->peer];
    /* A receive makes the link too, because that is how it learns that its sender is gone. */
    if (partner && partner->local < 0 && !hk_by_tcp_link(comm, transfer->peer))
        return;
    self->unfinished++;
    transfer->id = self->serial++;
    if (partner)
        hk_transfer_engage(self, transfer->peer);
    if (request->call.kind == HK_RECV || !partner) {
        hk_match_receive(comm, request);
        return;
    }
    transfer->state = HK_TO_ANNOUNCE;
    hk_list_append(&partner->outbox, &request->queue);
    if (partner->local < 0)
        hk_by_tcp_announce(comm, request);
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

static bool serve_host(hocket_comm *comm, bool even_unexpected)
{
    hk_messages *self = &comm->messages;
    bool moved = false;
    for (int i = 0; i < comm->shm.size; i++)
        moved |= hk_by_mail_serve(comm, hk_comm_neighbour(comm, (self->next_source + i) % comm->shm.size),
                                  even_unexpected);
    self->next_source = (self->next_source + moved) % comm->shm.size;
    return moved;
}

bool hk_messages_advance(hocket_comm *comm)
{
    hk_messages *self = &comm->messages;
    bool moved = false;
    if (self->wildcards) {
        moved = serve_host(comm, false);
        if (comm->spread)
            HK_LIST_EACH(entry, &comm->tcp.links)
                moved |= hk_by_tcp_serve(comm, HK_ITEM(entry, hk_link, all), false);
        return moved;
    }
    HK_LIST_EACH(link, &self->busy) {
        const hk_partner *partner = HK_ITEM(link, hk_partner, busy_link);
        int peer = (int)(partner - self->partners);
        moved |= partner->local >= 0 ? hk_by_mail_serve(comm, peer, false)
                                     : hk_by_tcp_serve(comm, comm->tcp.link_of[peer], false);
    }
    return moved;
}

void hk_messages_flush(hocket_comm *comm)
{
    HK_LIST_EACH(link, &comm->messages.busy) {
        const hk_partner *partner = HK_ITEM(link, hk_partner, busy_link);
        int peer = (int)(partner - comm->messages.partners);
        if (partner->local >= 0)
            hk_by_mail_serve(comm, peer, false);
        else
            hk_by_tcp_write(comm, comm->tcp.link_of[peer]);
    }
}

void hk_messages_drain(hocket_comm *comm)
{
    if (!comm->failed && serve_host(comm, true))
        hk_comm_wake_sleepers(comm);
}

void hk_messages_ask_for_room(hocket_comm *comm)
{
    bool stuck = false;
    HK_LIST_EACH(link, &comm->messages.busy) {
        const hk_partner *partner = HK_ITEM(link, hk_partner, busy_link);
        stuck |= partner->local >= 0 && !hk_list_empty(&partner->outbox);
    }
    for (int local = 0; stuck && local < comm->shm.size; local++)
        if (hk_mail_unread(&comm->messages.mail, local))
            hk_doorbell_ask(&comm->shm, local);
}

static bool add_awaited(hocket_comm *comm, const hk_transfer *transfer, hk_rank_set *awaited)
{
    if (transfer->peer == HOCKET_ANY_SOURCE)
        return true;
    /* A letter that has room in its ring waits only for a block, which any peer may be holding. */
    bool has_letter = transfer->state <= HK_TO_FETCH;
    if (!has_letter || hk_mail_unread(&comm->messages.mail, comm->messages.partners[transfer->peer].local) ==
                           HK_RING_LETTERS)
        hk_rank_set_add(awaited, transfer->peer);
    return false;
}

bool hk_messages_awaited(hocket_comm *comm, const hocket_request *request, hk_rank_set *awaited)
{
    if (request->call.kind == HK_SEND || request->call.kind == HK_RECV)
        return add_awaited(comm, &request->transfer, awaited);
    bool any_source = false;
    for (size_t i = 0; i < request->child_count; i++)
        if (!request->children[i].done && request->children[i].stage != HK_FLYING)
            any_source |= add_awaited(comm, &request->children[i].transfer, awaited);
    return any_source;
}
