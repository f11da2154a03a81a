/* Runs collectives on a communicator that spans hosts, one at a time. Two schedules run side by side: the
 * call's own, and an allreduce of the ranks' tallies, whose pattern is the same for every call. The call
 * ends when both have, so the check adds no round trip. Data that arrives before the check is over can only
 * land where this rank itself asked for that many bytes. */
#ifndef HK_SPREAD_H
#define HK_SPREAD_H

#include "engine/census.h"
#include "engine/rank_set.h"
#include "engine/runner.h"

typedef enum hk_spread_phase {
    HK_SPREAD_IDLE,
    HK_SPREAD_AGREEING,
    HK_SPREAD_AGREED,
    /* A v-form that does not balance: each rank learns what was meant for it, and all tally the differences.
     */
    HK_SPREAD_COMPARING,
    HK_SPREAD_JUDGING,
    /* Calls that differ too widely for a tally: each rank learns the key of every call, and those whose calls
     * are to be shown tally again. */
    HK_SPREAD_COUNTING,
    HK_SPREAD_RECOUNTING,
} hk_spread_phase;

typedef struct hk_spread {
    hk_spread_phase phase;
    hk_runner checker;
    hk_call check;
    hk_tally own, all;
    uint64_t *claims; /* a number for each peer, and then one from each */
    hk_census census;
} hk_spread;

hocket_status hk_spread_reserve(hocket_comm *comm);
void hk_spread_destroy(hk_spread *spread);
bool hk_spread_advance(hocket_comm *comm);
void hk_spread_awaited(hocket_comm *comm, hk_rank_set *awaited);

#endif
