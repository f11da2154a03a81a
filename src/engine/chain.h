/* Why a wait does not end: the waits that it depends on, in any group, up to the rank at their root or until
 * they close a cycle. Each waiting rank puts its own wait before the chain of a rank that it waits for, so no
 * rank needs to reach, or share a group with, any but those. Chains are plain data that ranks hand on. */
#ifndef HK_CHAIN_H
#define HK_CHAIN_H

#include "transport/peer.h"

enum { HK_CHAIN_LISTED = 256, HK_CHAIN_DESCRIBED = 5, HK_CALL_WORDS_BYTES = 192 };

/* A rank of some group. */
typedef struct hk_member {
    uint64_t process, group;
    int32_t rank;
} hk_member;

typedef struct hk_wait {
    uint64_t process, group;
    int32_t rank;
    uint16_t in_collective;
    uint16_t awaited_count;
} hk_wait;

typedef struct hk_whereabouts {
    int32_t pid;
    char host[sizeof(((hk_peer *)0)->host)];
    char call[HK_CALL_WORDS_BYTES];
} hk_whereabouts;

typedef enum hk_condition { HK_UNHEARD, HK_RUNNING, HK_FROZEN, HK_CUT_OFF } hk_condition;

/* A rank that waits for nobody, as seen by the one that waits for it. */
typedef struct hk_root {
    hk_member who;
    hk_whereabouts where; /* with the call that needs it */
    uint64_t call_number; /* of that call, if it is a collective */
    uint8_t condition;
    uint8_t has_begun_it;
    uint8_t gave_up_on_cycle;
    uint8_t timed_out; /* in some group, since this one was made */
    char last_seen[320];
    char link[320]; /* if it is cut off */
} hk_root;

typedef struct hk_chain {
    uint32_t length;
    uint32_t closed; /* the waits are a cycle, and there is no root */
    hk_wait landmark;
    hk_root root;
    hk_whereabouts described[HK_CHAIN_DESCRIBED];
    hk_wait waits[HK_CHAIN_LISTED];
} hk_chain;

/* Empties it. */
void hk_chain_start(hk_chain *chain);
/* With `supplant`, the wait takes the place of the first, which is only another rank's part of the same one.
 */
void hk_chain_prepend(hk_chain *chain, hk_wait wait, const hk_whereabouts *where, bool supplant);
/* Makes `bytes` that came from a peer safe to use. Returns false, and empties it, if they hold no chain. */
bool hk_chain_accept(hk_chain *chain, size_t bytes);
/* Returns whether that changed `to`. */
bool hk_chain_copy(hk_chain *to, const hk_chain *from);

static inline size_t hk_chain_listed(const hk_chain *chain)
{
    return chain->length < HK_CHAIN_LISTED ? chain->length : HK_CHAIN_LISTED;
}

static inline size_t hk_chain_bytes(const hk_chain *chain)
{
    return offsetof(hk_chain, waits) + hk_chain_listed(chain) * sizeof(hk_wait);
}

#endif
