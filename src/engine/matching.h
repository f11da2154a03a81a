/* Pairs messages with receives, and what both ways of moving them share. */
#ifndef HK_MATCHING_H
#define HK_MATCHING_H

#include "engine/comm.h"

typedef enum hk_message_kind {
    HK_WHOLE,
    HK_OFFER,
    HK_INVITE,
    HK_PART,
    HK_FETCHED,
    /* The rest pass over TCP only, in place of what ranks of one host read from each other's desks. */
    HK_CREDIT,
    HK_PROBE,
    HK_BULLETIN,
    HK_DEATH,
    HK_NOTICE,
    HK_GOODBYE,
} hk_message_kind;

enum {
    /* Past this much unmatched at one peer, small sends wait too, so that its memory stays bounded. */
    HK_EARLY_LIMIT = 32 << 20,
    HK_EARLY_OVERHEAD = 128,
};

/* A message whose head has been checked, and which the peer can no longer change but for its payload. */
typedef struct hk_message {
    hk_envelope envelope;
    uint64_t id;
    size_t bytes;
    const char *payload;
} hk_message;

struct hk_early {
    hk_list from_peer, from_any;
    int peer;
    hk_message message;
    char payload[];
};

/* A new receive: matches it with an early message, or leaves it for a later one. */
void hk_match_receive(hocket_comm *comm, hocket_request *receive);
/* A WHOLE or an OFFER, with all its payload. */
void hk_match_message(hocket_comm *comm, int peer, const hk_message *message);

/* The same in stages, for a WHOLE whose payload is still arriving. Each may fail the communicator, and then
 * gives NULL. */
/* The receive that it is for, which now awaits the peer, or NULL. */
hocket_request *hk_match_claim(hocket_comm *comm, int peer, const hk_message *message);
hk_early *hk_match_make_early(hocket_comm *comm, int peer, const hk_message *message);
void hk_match_keep(hocket_comm *comm, hk_early *early);
void hk_match_complete_whole(hocket_comm *comm, hocket_request *receive);

/* The transfer that awaits this INVITE, PART or FETCHED, or NULL. */
hocket_request *hk_match_reply(hocket_comm *comm, int peer, const hk_message *message);

static inline hocket_request *hk_transfer_at(hk_list *link)
{
    return HK_ITEM(link, hocket_request, queue);
}

static inline hk_envelope hk_transfer_envelope(const hocket_request *request, hk_message_kind kind)
{
    return (hk_envelope){(uint8_t)kind, request->call.dtype, request->transfer.internal,
                         request->transfer.tag, request->call.count};
}

static inline void hk_transfer_note_progress(hocket_request *request)
{
    (request->parent ? request->parent : request)->moved = true;
}

static inline void hk_transfer_enter(hocket_request *request, hk_transfer_state state, hk_list *list)
{
    request->transfer.state = state;
    hk_list_remove(&request->queue);
    hk_list_append(list, &request->queue);
    hk_transfer_note_progress(request);
}

static inline void hk_transfer_engage(hk_messages *self, int peer)
{
    if (self->partners[peer].unfinished++ == 0)
        hk_list_append(&self->busy, &self->partners[peer].busy_link);
}

void hk_transfer_complete(hocket_comm *comm, hocket_request *request);

static inline bool hk_partner_is_awaited(const hk_messages *self, const hk_partner *partner)
{
    return partner->unmatched || !hk_list_empty(&partner->awaiting) || self->wildcards;
}

#endif
