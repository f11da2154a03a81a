/* A communicator's TCP links. One is made when either end first needs it: the caller greets, and the other
 * end answers, each with a proof of the communicator's secret. If both call at once, the lower rank's call
 * stands. */
#ifndef HK_TCP_H
#define HK_TCP_H

#include "transport/link.h"

#include <poll.h>
#include <stdatomic.h>

enum { HK_TCP_SEATS = 64 };

/* A connection that has not said who it is. */
typedef struct hk_caller {
    int socket;
    hk_time leaves_at;
    size_t bytes;
    hk_greeting greeting;
} hk_caller;

typedef struct hk_tcp {
    int rank, size, listener;
    const hk_peer *peers;
    hk_digest secret;
    hk_link **link_of; /* by rank; NULL until needed */
    hk_list links;
    size_t link_count;
    hk_caller callers[HK_TCP_SEATS];
    int next_seat;
    /* Once set, these go out on every link, also on those that open later. The farewell is its last frame. */
    bool interrupted, leaving;
    hk_frame notice, farewell;
    const void *notice_payload;
    atomic_bool left_out; /* a peer has said that a shrink went on without this rank */
} hk_tcp;

/* Takes over the listener, even if it fails. */
hocket_status hk_tcp_init(hk_tcp *tcp, int rank, int size, const hk_peer *peers, hk_digest secret,
                          int listener);
/* Closes everything. Harmless on a zeroed struct, and a second time. */
void hk_tcp_close(hk_tcp *tcp);

/* The functions that return a status fail only if this process lacks memory or descriptors. */
hocket_status hk_tcp_link(hk_tcp *tcp, int peer, hk_link **link);
/* Takes a link that is not open yet as far as it can go now. */
hocket_status hk_tcp_connect(hk_tcp *tcp, hk_link *link);
/* Takes new connections, and answers the greetings that have arrived. */
hocket_status hk_tcp_answer(hk_tcp *tcp);

/* Cuts every link, and queues `notice`, whose payload must outlive `tcp`. */
void hk_tcp_interrupt(hk_tcp *tcp, hk_frame notice, const void *payload);
/* After that: sees to it that `peer` gets the notice, even if there is no link to it yet. */
void hk_tcp_send_courier(hk_tcp *tcp, int peer);
/* Cuts every link, unless that has been done, and queues `farewell`, which has no payload. */
void hk_tcp_leave(hk_tcp *tcp, hk_frame farewell);
/* After either: whether there is no point in waiting longer for a link to deliver its queue. */
bool hk_tcp_is_done_with(hk_tcp *tcp, hk_link *link, hk_time waited);
/* Sets `left_out` on each peer that has a link and is not among the `survivors`, which are in rising
 * order. Takes at most `span`. */
void hk_tcp_tell_left_out(hk_tcp *tcp, const int *survivors, int count, hk_time span);
void hk_tcp_stop_listening(hk_tcp *tcp);

static inline size_t hk_tcp_most_sockets(const hk_tcp *tcp)
{
    return 1 + HK_TCP_SEATS + tcp->link_count;
}

/* What to poll a link for. Without `attentive`, an open one is watched only for its end. */
struct pollfd hk_tcp_link_events(const hk_link *link, bool attentive);
/* Lists every socket and returns how many. Lowers `until` if a link wants to be tried again before it. */
size_t hk_tcp_list_sockets(const hk_tcp *tcp, bool attentive, struct pollfd *polled, hk_time *until);
/* As in: 10.0.0.2:4000 or [fd00::2]:4000. */
void hk_tcp_describe_addresses(const hk_tcp *tcp, hk_text *text, int rank);

#endif
