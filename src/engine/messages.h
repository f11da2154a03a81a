/* Sends and receives: matching, and moving the bytes by mail.
 *
 *   small:  WHOLE ->                          the send is done; an early one waits in the receiver's memory
 *   large:  OFFER ->  <- INVITE  PART... ->
 *   lent:   OFFER ->  <- FETCHED              the receiver copies straight from hocket_alloc memory
 *
 * A receiver can always take the next letter, so no message holds up those behind it. */
#ifndef HK_MESSAGES_H
#define HK_MESSAGES_H

#include "engine/request.h"
#include "transport/mail.h"

typedef struct hk_partner {
    hk_list outbox;    /* transfers with a letter to write, in order */
    hk_list unmatched; /* receives */
    hk_list awaiting;  /* matched transfers that wait for a letter */
    hk_list early;     /* messages that came before their receive */
    hk_list busy_link; /* in hk_messages.busy while `unfinished` is not 0 */
    size_t unfinished;
    uint64_t spent, credit; /* small messages sent, and known to be matched */
} hk_partner;

typedef struct hk_messages {
    size_t unfinished;
    uint64_t serial;
    int next_source; /* rotates, so that a receive from any source starves nobody */
    hk_list busy, wildcards;
    hk_partner partners[HOCKET_MAX_HOST_RANKS];
    hk_mail mail;
} hk_messages;

void hk_messages_init(hocket_comm *comm);
void hk_messages_destroy(hocket_comm *comm);

/* Fills in a send or receive. The caller sets the rest of the request. */
static inline void hk_messages_prepare(hocket_request *request, hk_kind kind, const void *buffer,
                                       size_t count, hocket_dtype dtype, int peer, int tag)
{
    request->call = (hk_call){.kind = (uint8_t)kind,
                              .dtype = (uint8_t)dtype,
                              .root = peer,
                              .count = count,
                              .bytes = count * hk_dtypes[dtype].size,
                              .in = buffer,
                              .out = (char *)buffer};
    request->transfer = (hk_transfer){.peer = peer, .tag = tag};
}

/* Starts a send or receive, or else the request's children. It may finish, and be freed, at once. */
void hk_messages_start(hocket_comm *comm, hocket_request *request);
bool hk_messages_advance(hocket_comm *comm);
/* Takes every letter that has arrived, whether or not a receive is waiting. */
void hk_messages_drain(hocket_comm *comm);
/* Before sleeping: asks peers whose unread letters hold up our sends to take them. */
void hk_messages_ask_for_room(hocket_comm *comm);
/* Marks the ranks that a transfer, or a request's children, wait for. Returns whether one of them is a
 * receive from any source, which marks none. */
bool hk_messages_awaited(hocket_comm *comm, const hocket_request *request, bool *awaited);

#endif
