/* What all communicators of this process know together: which threads are blocked and why, whether any peer
 * is asking, and the last failure. It is how a stall or a loss is followed from one group into another. Any
 * of these may be called with a communicator's lock held. */
#ifndef HK_WAITS_H
#define HK_WAITS_H

#include "base/clock.h"
#include "base/list.h"
#include "engine/chain.h"

#include <pthread.h>

/* One for each communicator. Only that communicator reads `listed`. */
typedef struct hk_blocked {
    hk_list link;
    bool listed;
    uint64_t group;
    bool has_thread; /* or else it is a request that moves on by itself */
    pthread_t thread;
    hk_chain chain;
} hk_blocked;

typedef struct hk_trouble {
    int64_t when;          /* by the calendar, in seconds, since other hosts read it */
    uint64_t lost_process; /* 0 unless the failure was a loss that nothing else explains */
    int32_t status;
    char words[512];
} hk_trouble;

/* Goes up with every change below. */
unsigned hk_waits_generation(void);
/* The service thread says how much every communicator has passed on. */
void hk_waits_mark_served(unsigned generation);
/* Gives it a moment to pass on all that is known now. */
void hk_waits_settle(void);

/* Returns whether that is news. */
bool hk_waits_list(hk_blocked *blocked, uint64_t group, const pthread_t *thread, const hk_chain *chain);
void hk_waits_unlist(hk_blocked *blocked);
/* What keeps this process from its next call in `group`: the wait in `own`, or else one in another group of
 * the thread that last called this one. Without such a `caller`, any thread will do. Failing those, a request
 * that no thread waits for. Empties `found` if there is none. */
void hk_waits_find(const hk_blocked *own, uint64_t group, const pthread_t *caller, hk_chain *found);

/* A peer has asked, and takes a rank that is silent for `patience` to be frozen. Returns whether that is
 * news. */
bool hk_waits_note_asker(hk_time patience, hk_time now);
/* The least patience of those who are asking, or HK_FOREVER if nobody is. */
hk_time hk_waits_patience(hk_time now);

void hk_waits_note_trouble(const hk_trouble *trouble);
/* Returns how many there have been, and copies the last. */
unsigned hk_waits_last_trouble(hk_trouble *trouble);

#endif
