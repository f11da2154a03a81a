/* Looks over the unfinished requests now and then: for lost peers, for stalls to warn of, and for deadlines.
 * Keeping the clock here keeps it out of calls that finish quickly. A request's time counts from when it
 * was last seen to move, so it may run out a little late, but never early. */
#ifndef HK_WATCH_H
#define HK_WATCH_H

#include "engine/request.h"

typedef struct hk_probe {
    uint32_t answers;
    hk_time unanswered_since; /* 0 until the peer has been asked */
} hk_probe;

typedef struct hk_watch {
    hk_time last;
    hk_time shortest; /* timeout among the requests */
    hk_time probed;
    bool shows_stall, saw_departure;
    hk_probe probes[HOCKET_MAX_HOST_RANKS];
} hk_watch;

static inline hk_time hk_watch_due(const hk_watch *watch)
{
    return watch->last + hk_earlier(HK_TICK, watch->shortest / 20);
}

void hk_watch_look(hocket_comm *comm, hk_time now);
/* Tells peers that no thread of this rank is blocked any more. */
void hk_watch_clear_stall(hocket_comm *comm);
/* Fails the communicator if `peer` is gone. `need` says what it was needed for. */
hocket_status hk_watch_require(hocket_comm *comm, int peer, const char *need);

#endif
