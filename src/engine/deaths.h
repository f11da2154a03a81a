/* Across hosts, few ranks see a death for themselves. They spread word of it, in a call or not, so that any
 * rank which still needs the dead one fails at once. */
#ifndef HK_DEATHS_H
#define HK_DEATHS_H

#include "base/clock.h"

#include <hocket.h>

/* A rank that had not begun some call when it knew of the death proves that the dead one cannot have finished
 * that call. */
typedef struct hk_death {
    uint64_t first_missed_call; /* 0 while no death is known */
    int rank;
} hk_death;

typedef struct hk_deaths {
    uint64_t told; /* what this rank last spread */
    hk_time looked, first_seen;
} hk_deaths;

/* Of the deaths known on this host, the one that missed the earliest call. */
hk_death hk_deaths_known(const hocket_comm *comm);
void hk_deaths_hear(hocket_comm *comm, hk_death death);
/* Looks for a death among this rank's links and neighbours, and spreads any news. Returns when to look again.
 */
hk_time hk_deaths_spread(hocket_comm *comm, hk_time now);

#endif
