/* The state of one simulation, which the simulator's files share. */
#ifndef TEST_WORLD_H
#define TEST_WORLD_H

#include "engine/comm.h"
#include "simulate.h"
#include "token.h"

typedef struct member {
    int rank;
    hk_call call;
    hk_call seen;     /* by the schedule: the same, or less if it is bare */
    hk_piece *pieces; /* a v-form's lists */
    char *memory;     /* holds both buffers; without data it is only an address */
    size_t memory_bytes;
    char *scratch;

    hk_step step;
    uint64_t steps; /* made so far */
    bool sent[HK_STEP_FAN], received[HK_STEP_FAN], finished;
    int unmatched;
    size_t remote_bytes;
    uint64_t *remote_peers; /* a bit for each rank */
} member;

typedef struct world {
    const scenario *plan;
    hocket_comm comm;       /* only what planning reads */
    uint64_t seed;          /* differs between runs, so that what an earlier one left in scratch is wrong */
    uint64_t *weight_below; /* by rank, and one more: the sum of the lower ranks' weights */
    uint32_t *order_below;  /* the same for the order of a left fold */
    member *members;
    outcome outcome;
} world;

/* Keeps the first fault only. */
void report(world *all, const member *who, fault kind, const char *format, ...) HK_PRINTF(4);

/* member.c */
void weigh_ranks(world *all);
void member_create(world *all, member *who);
void member_check_memory(world *all, const member *who);
void member_destroy(const world *all, member *who);

/* audit.c: checks the step that a member has just made, and adds it to the member's costs. */
void audit_step(world *all, member *who);

/* cost.c */
void check_cost(world *all);

static inline bool on_different_hosts(const world *all, int one, int other)
{
    return all->comm.layout.host_of[one] != all->comm.layout.host_of[other];
}

#endif
