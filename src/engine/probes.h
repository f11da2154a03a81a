/* The waiting rank's side of a probe: keeps asking the ranks that a stalled request waits for what they are
 * doing, and makes a chain of each answer. */
#ifndef HK_PROBES_H
#define HK_PROBES_H

#include "engine/answers.h"
#include "engine/rank_set.h"
#include "engine/request.h"

#define HK_MOST_PATIENCE (2 * HK_SECOND)

/* The ranks that a request waits for. */
typedef struct hk_awaited {
    hk_rank_set set;
    bool any;         /* one of them would do, so it is deadlocked only if all of them are */
    bool with_vendor; /* all have made the call, so only one that is silent can be at fault */
} hk_awaited;

typedef struct hk_sighting {
    uint32_t round, version; /* in which it was last looked at, and of its standing then */
    bool heard;              /* it has answered during this stall */
    bool unanswered;
    hk_time asked_at;
    hk_time follows_until; /* it has asked this rank, from another host */
} hk_sighting;

typedef struct hk_probes {
    uint32_t round;
    hk_time round_began, patience;
    hk_sighting *sightings; /* by rank */
    hk_chain scratch[2];
    hk_standing standing; /* scratch too */
} hk_probes;

/* How long a rank may be silent before a call with this timeout takes it to be frozen. */
static inline hk_time hk_probes_patience(hk_time timeout)
{
    return hk_earlier(timeout / 5 + 1, HK_MOST_PATIENCE);
}

/* Starts a round. What was seen of a peer is forgotten if the last round left it out, or was long ago. */
static inline void hk_probes_begin_round(hk_probes *probes, hk_time patience, hk_time now)
{
    probes->round += now - probes->round_began > probes->patience + HK_SECOND / 2 ? 2 : 1;
    probes->round_began = now;
    probes->patience = patience;
}

/* Both give a chain that lasts until the next call here. */
/* Why `peer` keeps the request waiting, with the request's own wait first. */
const hk_chain *hk_probes_follow(hocket_comm *comm, const hocket_request *request, const hk_awaited *awaited,
                                 int peer, hk_time now);
/* The most telling of those, over all of `awaited`; NULL if that is empty. */
const hk_chain *hk_probes_follow_all(hocket_comm *comm, const hocket_request *request,
                                     const hk_awaited *awaited, hk_time now);

#endif
