/* A mutex that is cheap enough for a 100 ns call, and whose holder can see that others are waiting. */
#ifndef HK_LOCK_H
#define HK_LOCK_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { HK_LOCK_FREE, HK_LOCK_HELD, HK_LOCK_CONTENDED };

typedef struct hk_lock {
    _Atomic uint32_t state;
    atomic_int waiters;
} hk_lock;

void hk_lock_wait(hk_lock *lock);
void hk_lock_wake(hk_lock *lock);

static inline void hk_lock_acquire(hk_lock *lock)
{
    uint32_t expected = HK_LOCK_FREE;
    if (__builtin_expect(!atomic_compare_exchange_strong_explicit(&lock->state, &expected, HK_LOCK_HELD,
                                                                  memory_order_acquire, memory_order_relaxed),
                         0))
        hk_lock_wait(lock);
}

static inline void hk_lock_release(hk_lock *lock)
{
    if (__builtin_expect(atomic_exchange_explicit(&lock->state, HK_LOCK_FREE, memory_order_release) ==
                             HK_LOCK_CONTENDED,
                         0))
        hk_lock_wake(lock);
}

static inline bool hk_lock_is_wanted(const hk_lock *lock)
{
    return atomic_load_explicit(&lock->waiters, memory_order_relaxed) != 0;
}

#endif
