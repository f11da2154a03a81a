/* How a rank sleeps and is woken. tests/model/ checks this protocol.
 *
 *   sleeper: arm, fence, look for work once more, sleep
 *   waker:   publish the work, fence, ring
 *
 * The two fences mean that the sleeper sees the work or the waker sees the armed bell. A caller's thread
 * sleeps on the bell itself. The service thread serves many bells, so it is woken through its socket. */
#ifndef HK_DOORBELL_H
#define HK_DOORBELL_H

#include "base/clock.h"
#include "transport/shm.h"

/* The other bits count rings, so that a bell rung and armed again differs from what a sleeper saw. */
enum { HK_BELL_THREAD = 1, HK_BELL_SERVICE = 2, HK_BELL_ARMED = 3 };

/* `wanted_step` is the step that this rank last posted. Returns the value to sleep on. */
uint32_t hk_doorbell_arm(hk_shm *shm, uint32_t who, uint32_t wanted_step);
void hk_doorbell_disarm(hk_shm *shm, uint32_t who);
/* Returns false if a signal cut the sleep short. */
bool hk_doorbell_sleep(hk_shm *shm, uint32_t armed, hk_time span);
void hk_doorbell_wake(hk_shm *shm, int peer, uint32_t who);

static inline uint32_t hk_doorbell_armed(const hk_shm *shm, int peer)
{
    return atomic_load_explicit(&shm->desks[peer].bell, memory_order_acquire) & HK_BELL_ARMED;
}

static inline void hk_doorbell_ring(hk_shm *shm, int peer)
{
    if (__builtin_expect(hk_doorbell_armed(shm, peer), 0))
        hk_doorbell_wake(shm, peer, HK_BELL_ARMED);
}

/* For a rank that has seen every post of `step`. The last to post always does, so each sleeper is woken
 * once a step, not once for each peer. */
static inline void hk_doorbell_ring_step(hk_shm *shm, uint32_t step)
{
    for (int peer = 0; peer < shm->size; peer++)
        if (__builtin_expect(hk_doorbell_armed(shm, peer), 0) && peer != shm->rank &&
            atomic_load_explicit(&shm->desks[peer].wanted_step, memory_order_relaxed) == step)
            hk_doorbell_wake(shm, peer, HK_BELL_ARMED);
}

/* Asks a peer's service thread to empty its mailboxes and to look at its desk, whatever that rank is
 * doing. */
void hk_doorbell_ask(hk_shm *shm, int peer);
/* The service thread's side: true, once, after this rank was asked. */
bool hk_doorbell_answer(hk_shm *shm);

#endif
