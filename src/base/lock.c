#include "base/lock.h"

#include <linux/futex.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

void hk_lock_wait(hk_lock *lock)
{
    atomic_fetch_add(&lock->waiters, 1);
    while (atomic_exchange(&lock->state, HK_LOCK_CONTENDED) != HK_LOCK_FREE)
        syscall(SYS_futex, &lock->state, FUTEX_WAIT_PRIVATE, HK_LOCK_CONTENDED, NULL, NULL, 0);
    atomic_fetch_sub(&lock->waiters, 1);
}

void hk_lock_wake(hk_lock *lock)
{
    syscall(SYS_futex, &lock->state, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}
