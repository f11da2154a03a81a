/* The asked rank's side of a probe. Its service thread posts what the process is doing, and tells those who
 * asked of every change for as long as they keep asking. So a chain of waits grows at the network's pace. */
#ifndef HK_ANSWERS_H
#define HK_ANSWERS_H

#include "engine/waits.h"

/* A new one is the sign of life. */
typedef struct hk_standing {
    uint64_t calls;      /* collectives that it has been asked to make */
    uint64_t first_call; /* the first of them that is unfinished, or 0 */
    char last_seen[sizeof(((hk_root *)0)->last_seen)];
    hk_trouble trouble;
} hk_standing;

typedef struct hk_answers {
    hk_time asked_until;
    unsigned generation, trouble_count; /* of engine/waits.h, as last posted */
    unsigned troubles_before;           /* those from before this communicator say nothing of it */
    bool stale;                         /* `collective` has changed since */
    bool has_caller;
    pthread_t caller;    /* the thread that made the last call */
    hk_chain collective; /* what the first collective in line waits for, whether or not a thread does */
    hk_chain thread;
    hk_blocked blocked;
} hk_answers;

/* Asks a peer. One that stays silent for `patience` is taken to be frozen. */
void hk_answers_ask(hocket_comm *comm, int peer, hk_time patience);
/* Has a neighbour wake this rank when its chains change, or with `any`, whenever it answers. */
void hk_answers_await(hocket_comm *comm, int peer, bool any);
/* Returns false, and zeroes it, if the peer has never posted one. */
bool hk_answers_read_standing(const hocket_comm *comm, int peer, hk_standing *standing);

/* A probe from another host. */
void hk_answers_hear_probe(hocket_comm *comm, int peer, hk_time patience);
/* For the service thread: answers neighbours, and passes on what has changed in this process. */
void hk_answers_attend(hocket_comm *comm);

#endif
