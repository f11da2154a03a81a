#include "transport/shm.h"

#include "base/types.h"
#include "transport/board.h"
#include "transport/doorbell.h"

#include <errno.h>
#include <sys/mman.h>

_Static_assert(offsetof(hk_post, data) + HK_INLINE_BYTES == HK_LINE, "a post and its data share one line");

void hk_shm_plan(hk_shm *shm, int rank, int size)
{
    size_t ranks = (size_t)size;
    *shm = (hk_shm){.rank = rank, .size = size, .socket = -1};
    shm->pair_bytes = hk_min(HK_SLOT_BYTES, HK_PAIR_BUDGET / ranks / HK_PAGE * HK_PAGE);
    shm->pair_stride = shm->pair_bytes + 3 * HK_LINE;
    shm->pairs_stride = hk_round_up(ranks * shm->pair_stride + HK_PAGE, HK_PAGE);
    shm->mail_stride = hk_round_up(HK_MAIL_POOL_BYTES + ranks * HK_MAILBOX_BYTES, HK_PAGE);
    shm->total_bytes =
        sizeof(hk_shm_header) +
        ranks * (sizeof(hk_desk) + HK_SLOTS_STRIDE + shm->pairs_stride + shm->mail_stride + HK_BOARDS_BYTES);
}

static void set_up_desk(hk_shm *shm, const hk_token *service)
{
    hk_desk *desk = &shm->desks[shm->rank];
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&desk->presence, &attributes);
    pthread_mutexattr_destroy(&attributes);

    desk->service = *service;
}

hocket_status hk_shm_map(hk_shm *shm, int memory, int socket, const hk_token *service)
{
    /* No page is touched here but this rank's desk, so each lands near the first rank that writes to it. */
    void *base = mmap(NULL, shm->total_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    if (base == MAP_FAILED)
        return hk_fail_errno("cannot map %zu bytes of shared memory", shm->total_bytes);
    madvise(base, shm->total_bytes, MADV_DONTFORK);
    madvise(base, shm->total_bytes, MADV_DONTDUMP); /* a core dump would fault in every page */
    shm->socket = socket;
    shm->header = base;
    shm->desks = (hk_desk *)(shm->header + 1);
    shm->slots = (char *)(shm->desks + shm->size);
    shm->pairs = shm->slots + (size_t)shm->size * HK_SLOTS_STRIDE;
    shm->mail = shm->pairs + (size_t)shm->size * shm->pairs_stride;
    shm->boards = shm->mail + (size_t)shm->size * shm->mail_stride;
    set_up_desk(shm, service);
    return HOCKET_OK;
}

void hk_shm_unmap(hk_shm *shm)
{
    if (shm->header)
        munmap(shm->header, shm->total_bytes);
    shm->header = NULL;
}

void hk_shm_hold_presence(hk_shm *shm)
{
    /* Nobody else can have it yet, and a plain lock would enter the lock order that sanitizers check. */
    (void)pthread_mutex_trylock(&shm->desks[shm->rank].presence);
    atomic_store(&shm->desks[shm->rank].watched, 1);
}

void hk_shm_release_presence(hk_shm *shm)
{
    pthread_mutex_unlock(&shm->desks[shm->rank].presence);
}

void hk_shm_leave(hk_shm *shm)
{
    atomic_store(&shm->desks[shm->rank].fate, HK_LEFT);
}

hk_fate hk_shm_fate(hk_shm *shm, int peer)
{
    hk_desk *desk = &shm->desks[peer];
    uint32_t present = HK_PRESENT;
    if (peer != shm->rank && atomic_load(&desk->fate) == HK_PRESENT && atomic_load(&desk->watched)) {
        int result = pthread_mutex_trylock(&desk->presence);
        if (result == EOWNERDEAD)
            pthread_mutex_consistent(&desk->presence);
        if (result == 0 || result == EOWNERDEAD) {
            atomic_compare_exchange_strong(&desk->fate, &present, HK_DEAD);
            pthread_mutex_unlock(&desk->presence);
        }
    }
    return (hk_fate)atomic_load(&desk->fate);
}

bool hk_shm_put_up_notice(hk_shm *shm, const hk_failure *failure)
{
    uint32_t none = 0;
    if (atomic_load(&shm->header->failed))
        return false;
    shm->desks[shm->rank].notice = *failure;
    if (!atomic_compare_exchange_strong(&shm->header->failed, &none, (uint32_t)shm->rank + 1))
        return false;
    for (int peer = 0; peer < shm->size; peer++)
        hk_doorbell_ring(shm, peer);
    return true;
}
