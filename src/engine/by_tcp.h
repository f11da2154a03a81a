/* Moves sends and receives between hosts, and with them probes and news of a failure. Any of these may fail
 * the communicator. */
#ifndef HK_BY_TCP_H
#define HK_BY_TCP_H

#include "engine/request.h"

/* Makes the link if there is none. NULL on failure. */
hk_link *hk_by_tcp_link(hocket_comm *comm, int peer);
void hk_by_tcp_announce(hocket_comm *comm, hocket_request *send);
void hk_by_tcp_invite(hocket_comm *comm, hocket_request *receive);
void hk_by_tcp_add_credit(hocket_comm *comm, int peer, size_t amount);
/* Asks a peer whom it waits for. The answer lands in the watch's sighting of it. */
void hk_by_tcp_probe(hocket_comm *comm, int peer);

/* These write once, or write and read once, and return whether anything happened. */
bool hk_by_tcp_write(hocket_comm *comm, hk_link *link);
bool hk_by_tcp_serve(hocket_comm *comm, hk_link *link, bool even_unexpected);
/* For the service thread: answers callers, and serves the links that are ready. */
void hk_by_tcp_attend(hocket_comm *comm);
/* Tells every link of the communicator's failure, or else that this rank is leaving. */
void hk_by_tcp_leave(hocket_comm *comm, const hk_failure *failure);

#endif
