/* Looks over the unfinished requests now and then: for lost peers, for stalls to warn of, and for deadlines.
 * Keeping the clock here keeps it out of calls that finish quickly. A request's time counts from when it
 * was last seen to move, so it may run out a little late, but never early. */
#ifndef HK_WATCH_H
#define HK_WATCH_H

#include "engine/rank_set.h"
#include "engine/request.h"

/* What was last seen of a peer that has been probed. */
typedef struct hk_sighting {
    hk_time unanswered_since; /* 0 until the peer has been asked */
    uint32_t answers_seen;
    /* For a peer on another host, what its desk would show. */
    uint32_t answers;
    int32_t stalled_on;
    char stalled_call[HK_STALLED_CALL_BYTES];
} hk_sighting;

/* Across hosts: a death that this rank has seen or been told of. A rank that had not begun some call when it
 * knew of the death proves that the dead one cannot have finished that call. */
typedef struct hk_death {
    uint64_t first_missed_call; /* 0 while no death is known */
    int64_t rank;
} hk_death;

typedef struct hk_watch {
    hk_death death;
    uint64_t death_told_in; /* the call in which the awaited ranks were last told of it */
    int unreachable_count;  /* when peers were last asked whether those had died */
    hk_time last;
    hk_time shortest; /* timeout among the requests */
    hk_time probed, departure_seen;
    bool shows_stall, has_news;
    hk_sighting *sightings; /* by rank */
} hk_watch;

/* Times are rounded to a grid, so that the service thread looks at all communicators in one go. */
static inline hk_time hk_watch_due(const hk_watch *watch)
{
    hk_time interval = hk_earlier(HK_TICK, watch->shortest / 20 + 1);
    return watch->has_news ? 0 : (watch->last / interval + 1) * interval;
}

void hk_watch_look(hocket_comm *comm, hk_time now);
/* Tells peers that no thread of this rank is blocked any more. */
void hk_watch_clear_stall(hocket_comm *comm);
/* A peer on another host has answered a probe. */
void hk_watch_hear_status(hocket_comm *comm, int peer, int stalled_on, const char *stalled_call);

/* Whether a collective is queued behind another, and so waits for whatever that one waits for. */
bool hk_watch_is_queued(const hocket_comm *comm, const hocket_request *request);
/* Adds the ranks that a request waits for. Returns whether it would also take a message from any rank. */
bool hk_watch_awaited(hocket_comm *comm, const hocket_request *request, hk_rank_set *awaited);
/* Whether a thread waits for it, or keeps polling it. */
bool hk_watch_is_blocking(const hocket_request *request, hk_time now);

#endif
