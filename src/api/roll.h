/* The roll call of a shrink: who has joined, who is gone, and whom the survivors are to be. It runs on the
 * failed communicator's boards and links, so it needs no store.
 *
 * A rank that joins keeps posting its card. The lowest rank whose card is fresh leads, and once nobody is
 * left to wait for, or at the deadline, it posts a proposal. Two ranks may both believe that they lead. That
 * is safe, because a rank takes up one proposal at a time, and a proposal needs all of its members. */
#ifndef HK_ROLL_H
#define HK_ROLL_H

#include "api/offspring.h"

typedef enum hk_card_state { HK_CARD_NONE, HK_CARD_JOINED, HK_CARD_WITHDRAWN } hk_card_state;

typedef struct hk_card {
    uint32_t state;
    uint32_t attempt;  /* goes up whenever this rank gives up on a proposal or on the shrink */
    uint64_t proposal; /* the one that it is forming, or 0 */
    hk_time patience;  /* for how long the card stays fresh */
    hk_time time_left;
    uint64_t calls_completed;
    hk_terms terms;
    char no_backend[256]; /* why it cannot run the back end that was asked for, or "" */
    hk_endpoint endpoint;
    uint8_t dead[HOCKET_MAX_SHRINK_RANKS / 8];
} hk_card;

typedef struct hk_seat {
    int32_t rank;
    uint32_t attempt;
    hk_endpoint endpoint;
} hk_seat;

typedef struct hk_proposal {
    uint64_t id;
    uint64_t calls_completed;
    hk_token token;
    int32_t count;
    hk_failure refusal; /* if its status is not HOCKET_OK, the shrink ends with it */
    hk_seat seats[HOCKET_MAX_SHRINK_RANKS];
} hk_proposal;

typedef enum hk_presence {
    HK_ABSENT, /* it may yet join */
    HK_JOINED,
    HK_OUT_OF_REACH, /* it cannot join, but may be alive */
    HK_GONE,         /* it died, or destroyed the communicator */
} hk_presence;

typedef struct hk_entry {
    hk_card card;
    hk_presence presence;
    uint32_t card_version, proposal_version, told_version;
    hk_time heard_at;
} hk_entry;

typedef struct hk_roll {
    hocket_comm *comm;
    const hk_offspring *offspring;
    hk_card own;
    bool changed; /* `own` has, since it was posted */
    hk_time deadline, looked, posted;
    hk_time lowest_since; /* since when no lower rank has been seen to have joined; 0 if one has */
    int leader;           /* the lowest rank that has joined */
    int proposer;         /* of `proposal` */
    uint32_t proposed;    /* the attempt in which this rank last proposed */
    hk_proposal proposal;
    hk_entry entries[]; /* by rank */
} hk_roll;

/* All of these need the communicator's lock. */
/* Reads the peers' cards and fates, and keeps this rank's card fresh. */
void hk_roll_call(hk_roll *self, hk_time now);
/* If this rank leads, and the time has come. Fails only if it can get no random bytes. */
hocket_status hk_roll_propose(hk_roll *self, hk_time now);
/* Returns whether `proposal` now holds one that has a seat for this rank's present attempt. */
bool hk_roll_find_proposal(hk_roll *self);
/* Fails if the proposal that this rank has taken up can no longer succeed. */
hocket_status hk_roll_check_proposal(const hk_roll *self);

#endif
