/* Moves sends and receives between hosts, and with them probes and news of a failure. Any of these may fail
 * the communicator. */
#ifndef HK_BY_TCP_H
#define HK_BY_TCP_H

#include "engine/matching.h"

enum { HK_CONTROL_MOST_BYTES = 16 << 10 };

/* Makes the link if there is none. NULL on failure. */
hk_link *hk_by_tcp_link(hocket_comm *comm, int peer);
void hk_by_tcp_announce(hocket_comm *comm, hocket_request *send);
void hk_by_tcp_invite(hocket_comm *comm, hocket_request *receive);
void hk_by_tcp_add_credit(hocket_comm *comm, int peer, size_t amount);
/* Queues a copy of a frame that belongs to no request. */
void hk_by_tcp_tell(hocket_comm *comm, int peer, hk_frame frame, const void *payload);

/* These write once, or write and read once, and return whether anything happened. */
bool hk_by_tcp_write(hocket_comm *comm, hk_link *link);
bool hk_by_tcp_serve(hocket_comm *comm, hk_link *link, bool even_unexpected);
/* For the service thread: answers callers, and serves the links that are ready. */
void hk_by_tcp_attend(hocket_comm *comm);

/* Drops all data, and tells every link of a failure, which must outlive them. They stay open, for a shrink.
 */
void hk_by_tcp_put_up_notice(hocket_comm *comm, const hk_failure *failure);
/* Tells every link that this rank is leaving, and of the communicator's verdict if it has one. */
void hk_by_tcp_leave(hocket_comm *comm);
/* After either: waits at most `span` until the peers' hosts have all that was queued. A program may exit as
 * soon as a call returns, and a link that ended without a word would make its peer blame this rank. */
void hk_by_tcp_deliver(hocket_comm *comm, hk_time span);

#endif
