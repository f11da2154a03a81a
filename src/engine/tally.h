/* What some ranks say their current collective is. Tallies merge, so those of all ranks can be reduced to
 * one. */
#ifndef HK_TALLY_H
#define HK_TALLY_H

#include "engine/call.h"

enum { HK_TALLY_VARIANTS = 3, HK_TALLY_RANKS = 8 };

typedef struct hk_variant {
    hk_fingerprint fingerprint;
    int32_t count;
    int32_t ranks[HK_TALLY_RANKS]; /* the lowest, in order */
    char remark[164];
} hk_variant;

/* A piece of a v-form that its two ends size differently, in bytes. */
typedef struct hk_quarrel {
    int32_t from, to;
    uint64_t sent, expected;
} hk_quarrel;

typedef struct hk_tally {
    uint64_t balance; /* see hk_call_balance */
    uint32_t variant_count, quarrel_count;
    hk_quarrel quarrels[2]; /* of two pairs of ranks, which shows the rank that they have in common */
    hk_variant variants[HK_TALLY_VARIANTS];
} hk_tally;

void hk_tally_add_call(hk_tally *tally, int rank, hk_fingerprint fingerprint, const char *remark);
/* Keeps those of the two lowest pairs, in whatever order they come. */
void hk_tally_add_quarrel(hk_tally *tally, hk_quarrel quarrel);
/* Merges whole tallies, whatever `count` is. */
hk_fold hk_tally_fold;

#endif
