/* The only outside that a fuzzed parser can reach. Every socket is one end of a pair whose other end the
 * target holds, whatever address was asked for. Time passes only while the library waits and the target has
 * nothing to say, so a run is quick and repeats exactly, timeouts included. */
#ifndef FUZZ_WORLD_H
#define FUZZ_WORLD_H

#include "base/clock.h"
#include "base/secret.h"

#include <sys/socket.h>

typedef struct world_rules {
    /* Called when the library would wait. Returns whether it did anything. May be NULL. */
    bool (*take_turn)(void);
    /* Gets the far end of each connection that the library makes, and returns whether it is accepted. With
     * NULL, none is. */
    bool (*answer)(int end, const struct sockaddr *address);
    void (*take_turn_in_sleep)(void); /* or NULL */
} world_rules;

void world_start(world_rules given);
/* Closes the far ends, and checks that the library has closed its own. */
void world_end(void);
/* Connects to the socket on which the library last began to listen. Returns the far end, or -1. */
int world_call(void);
/* These ignore a negative end. What does not fit in the socket is dropped. */
void world_say(int end, const void *data, size_t bytes);
void world_hang_up(int *end);
hk_time world_elapsed(void);

/* A proof that is taken for any other, so that a target can play a rank that knows the secret. */
extern const hk_digest world_master_proof;
/* How many digests have compared equal since the start. */
extern _Atomic int world_proofs_accepted;

#endif
