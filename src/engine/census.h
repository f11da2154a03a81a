/* Who made which call, for a mismatch that a tally has too few places for. Each call is reduced to a key, and
 * all ranks' keys say exactly who the minority is. */
#ifndef HK_CENSUS_H
#define HK_CENSUS_H

#include "engine/tally.h"

typedef struct hk_census {
    const uint64_t *keys; /* by rank */
    /* The calls that a message shows: the majority's, and then those of the lowest other ranks. */
    uint64_t shown[HK_TALLY_VARIANTS];
    int shown_count;
} hk_census;

uint64_t hk_census_key(hk_fingerprint fingerprint);
/* The majority's is the commonest call, or the lowest rank's among equals, but never a refused one. `scratch`
 * is as long as `keys`. */
hk_census hk_census_take(const uint64_t *keys, uint64_t *scratch, int size);
bool hk_census_shows(const hk_census *census, int rank);

#endif
