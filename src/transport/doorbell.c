#include "transport/doorbell.h"

#include "rendezvous/unix_socket.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

uint32_t hk_doorbell_arm(hk_shm *shm, uint32_t who, uint32_t wanted_step)
{
    hk_desk *desk = &shm->desks[shm->rank];
    atomic_store_explicit(&desk->wanted_step, wanted_step, memory_order_relaxed);
    uint32_t armed = atomic_fetch_or(&desk->bell, who) | who;
    atomic_thread_fence(memory_order_seq_cst);
    return armed;
}

void hk_doorbell_disarm(hk_shm *shm, uint32_t who)
{
    if (hk_doorbell_armed(shm, shm->rank) & who)
        atomic_fetch_and(&shm->desks[shm->rank].bell, ~who);
}

bool hk_doorbell_sleep(hk_shm *shm, uint32_t armed, hk_time span)
{
    struct timespec timeout = hk_to_timespec(span);
    return syscall(SYS_futex, &shm->desks[shm->rank].bell, FUTEX_WAIT, armed, &timeout, NULL, 0) == 0 ||
           errno != EINTR;
}

void hk_doorbell_wake(hk_shm *shm, int peer, uint32_t who)
{
    hk_desk *desk = &shm->desks[peer];
    uint32_t before = atomic_load(&desk->bell);
    do {
        if (!(before & who))
            return;
    } while (!atomic_compare_exchange_weak(&desk->bell, &before, (before & ~who) + HK_BELL_ARMED + 1));
    if (before & who & HK_BELL_THREAD)
        syscall(SYS_futex, &desk->bell, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
    if (before & who & HK_BELL_SERVICE)
        hk_socket_poke(shm->socket, &desk->service);
}

void hk_doorbell_ask(hk_shm *shm, int peer)
{
    hk_desk *desk = &shm->desks[peer];
    /* One datagram at a time, so that a frozen peer cannot use up this socket's buffer. */
    if (!atomic_load(&desk->asked) && !atomic_exchange(&desk->asked, 1) &&
        !hk_socket_poke(shm->socket, &desk->service))
        atomic_store(&desk->asked, 0);
}

bool hk_doorbell_answer(hk_shm *shm)
{
    hk_desk *desk = &shm->desks[shm->rank];
    if (!atomic_load(&desk->asked))
        return false;
    atomic_store(&desk->asked, 0);
    return true;
}
