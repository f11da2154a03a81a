/* Sends and receives. engine/matching.c pairs them up; engine/by_mail.c moves them within a host, and
 * engine/by_tcp.c between hosts.
 *
 *   small:  WHOLE ->                          the send is done; an early one waits in the receiver's memory
 *   large:  OFFER ->  <- INVITE  PART... ->
 *   lent:   OFFER ->  <- FETCHED              the receiver copies straight from hocket_alloc memory
 *
 * A receiver can always take the next message, so none holds up those behind it. */
#ifndef HK_MESSAGES_H
#define HK_MESSAGES_H

#include "engine/rank_set.h"
#include "engine/request.h"
#include "transport/mail.h"

enum { HK_MATCH_BUCKETS = 1024 };

typedef struct hk_early hk_early;

typedef struct hk_partner {
    hk_list outbox;    /* transfers with a letter to write, in order */
    hk_list awaiting;  /* matched transfers that wait for the peer */
    hk_list busy_link; /* in hk_messages.busy while `unfinished` is not 0 */
    size_t unfinished;
    size_t unmatched;       /* receives that name this peer */
    uint64_t spent, credit; /* small messages sent, and known to be matched */
    int local;              /* its index on this host, or -1 */
    /* Over TCP: credit not yet passed back, and what the payload now arriving is for. */
    uint32_t owed;
    hocket_request *filling;
    hk_early *filling_early;
} hk_partner;

typedef struct hk_messages {
    size_t unfinished, wildcards;
    uint64_t serial;
    int next_source; /* rotates, so that a receive from any source starves nobody */
    hk_list busy;
    hk_partner *partners;
    /* Both by peer and tag, oldest first. */
    hk_list receives[HK_MATCH_BUCKETS], early[HK_MATCH_BUCKETS];
    hk_mail mail;
} hk_messages;

hocket_status hk_messages_init(hocket_comm *comm);
void hk_messages_destroy(hocket_comm *comm);

/* Fills in a send or receive. The caller sets the rest of the request. */
static inline void hk_messages_prepare(hocket_request *request, hk_kind kind, const void *buffer,
                                       size_t count, hocket_dtype dtype, int peer, int tag)
{
    hk_call *call = &request->call;
    call->kind = (uint8_t)kind;
    call->dtype = (uint8_t)dtype;
    call->root = peer;
    call->count = count;
    call->bytes = count * hk_dtypes[dtype].size;
    call->in = call->out = (char *)buffer;
    call->label = NULL;
    call->place = HOCKET_MEMORY_HOST;
    call->sends.pieces = call->receives.pieces = NULL;
    hk_transfer *transfer = &request->transfer;
    transfer->peer = peer;
    transfer->tag = tag;
    transfer->internal = transfer->stripped = false;
    transfer->done = 0;
    transfer->lent = NULL;
    transfer->source = NULL;
}

/* Makes a prepared transfer the check of one that a vendor is to make. `call.out` keeps the buffer. */
static inline void hk_messages_strip(hocket_request *request)
{
    request->call.bytes = 0;
    request->call.in = NULL;
    request->transfer.stripped = true;
}

/* Starts a send or receive, or else the request's children. It may finish, and be freed, at once. */
void hk_messages_start(hocket_comm *comm, hocket_request *request);
bool hk_messages_advance(hocket_comm *comm);
/* As that, but spends no system call on looking for input. */
void hk_messages_flush(hocket_comm *comm);
/* Takes every letter that has arrived, whether or not a receive is waiting. */
void hk_messages_drain(hocket_comm *comm);
/* Asks peers whose unread letters hold up our sends to take them. */
void hk_messages_ask_for_room(hocket_comm *comm);
/* Adds the ranks that a transfer, or a request's children, wait for. Returns whether one of them is a
 * receive from any source, which adds none. */
bool hk_messages_awaited(hocket_comm *comm, const hocket_request *request, hk_rank_set *awaited);

#endif
