/* The shared memory of one communicator on one host: its layout, and who is still there. Ranks are
 * numbered within the host here.
 *
 *   header | a desk for each rank | slots for each rank | pair areas for each rank | mail for each rank
 *   | boards for each rank
 *
 * Staged data goes through a slot if every peer reads the same bytes, and through a pair area if each
 * reads its own. A change of layout needs a new HK_EXCHANGE_VERSION, in rendezvous/greeting.h. */
#ifndef HK_SHM_H
#define HK_SHM_H

#include "base/cores.h"
#include "base/error.h"
#include "base/secret.h"
#include "transport/peer.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    HK_LINE = 64,
    HK_APART = 128, /* prefetchers fetch lines in pairs */
    HK_PAGE = 4096,
    HK_INLINE_BYTES = 32,
    HK_SLOT_BYTES = 256 << 10,
    HK_PAIR_BUDGET = 4 << 20,
    HK_MAIL_POOL_BYTES = 2 << 20,
    HK_MAILBOX_BYTES = 1152,
};

typedef struct hk_fingerprint {
    uint64_t shape; /* collective, type, reduction and root */
    uint64_t count;
    uint64_t label;
} hk_fingerprint;

/* A rank's word that it has reached a step. The first step of a call also says what the call is. */
typedef struct hk_post {
    _Alignas(HK_APART) _Atomic uint32_t step;
    uint32_t lends; /* not 0 if the heap addresses below are set */
    hk_fingerprint fingerprint;
    union {
        char data[HK_INLINE_BYTES];
        struct {
            uint64_t longest, balance; /* of a v-form */
            uint64_t lent_in, lent_out;
        };
    };
} hk_post;

/* All that a rank tells its peers. They write only to the doorbell and the presence lock, and only when
 * someone has run out of work. */
typedef struct hk_desk {
    _Alignas(HK_PAGE) hk_post posts[2];

    _Alignas(HK_APART) _Atomic uint32_t bell;
    _Atomic uint32_t wanted_step;

    _Alignas(HK_APART) _Atomic uint32_t asked;
    _Atomic int64_t patience; /* not 0 while a probe is unanswered: see engine/answers.h */
    _Atomic uint32_t fate;
    _Atomic uint32_t watched; /* 0 until `presence` is held, so a rank that is slow to come is not dead */
    pthread_mutex_t presence; /* robust, and held by the service thread: the kernel tells of its death */

    _Alignas(HK_APART) _Atomic uint8_t has_written_to[HOCKET_MAX_HOST_RANKS];

    /* The rest is read only at start-up, or to explain a failure. */
    _Alignas(HK_APART) hk_token service;              /* the socket that wakes this rank's service thread */
    _Atomic uint64_t calls_begun;                     /* kept only if the communicator spans hosts */
    _Atomic uint8_t followers[HOCKET_MAX_HOST_RANKS]; /* who is to be woken when this rank answers */
    char remark[256]; /* the label of the current collective, or why it was refused */
    struct {
        uint64_t sent, expected;
    } claims[HOCKET_MAX_HOST_RANKS]; /* bytes of the current v-form, for each peer */
    hk_failure notice;
} hk_desk;

typedef struct hk_shm_header {
    _Alignas(HK_PAGE) _Atomic uint32_t failed; /* 1 + the first rank that put up a notice */
    _Alignas(HK_APART) _Atomic uint64_t death; /* see engine/deaths.c */
    _Atomic uint64_t verdict;
} hk_shm_header;

typedef struct hk_shm {
    int rank, size;
    hk_shm_header *header;
    hk_desk *desks;
    char *slots, *pairs, *mail, *boards;
    size_t pair_bytes, pair_stride, pairs_stride, mail_stride, total_bytes;
    int socket; /* this process's, to wake peers' service threads */
} hk_shm;

/* Works out the layout, and so `total_bytes`. */
void hk_shm_plan(hk_shm *shm, int rank, int size);
hocket_status hk_shm_map(hk_shm *shm, int memory, int socket, const hk_token *service);
void hk_shm_unmap(hk_shm *shm);

/* Both on the one thread whose death means that this rank is dead. */
void hk_shm_hold_presence(hk_shm *shm);
void hk_shm_release_presence(hk_shm *shm);
void hk_shm_leave(hk_shm *shm);
hk_fate hk_shm_fate(hk_shm *shm, int peer);

/* Offers a failure to all ranks. Returns whether it is the first, which is the one that stands. */
bool hk_shm_put_up_notice(hk_shm *shm, const hk_failure *failure);

static inline const hk_failure *hk_shm_notice(const hk_shm *shm)
{
    uint32_t failed = atomic_load_explicit(&shm->header->failed, memory_order_acquire);
    return failed ? &shm->desks[(failed - 1) % (uint32_t)shm->size].notice : NULL;
}

/* Names the communicator that a shrink has made in place of this one. The first stands, and 0 is none. */
static inline void hk_shm_put_up_verdict(hk_shm *shm, uint64_t verdict)
{
    atomic_compare_exchange_strong(&shm->header->verdict, &(uint64_t){0}, verdict);
}

static inline uint64_t hk_shm_verdict(const hk_shm *shm)
{
    return atomic_load(&shm->header->verdict);
}

static inline hk_post *hk_shm_post(const hk_shm *shm, int rank, uint32_t step)
{
    return &shm->desks[rank].posts[step & 1];
}

/* Keeps the same bytes of different ranks out of one cache set. */
static inline size_t hk_shm_skew(int rank)
{
    return (size_t)rank * 5 * HK_LINE % HK_PAGE;
}

enum { HK_SLOTS_STRIDE = 2 * HK_SLOT_BYTES + HK_PAGE };

/* Below, a turn counts the steps that have used that kind of buffer. */

/* Two ranks trade buffers at every turn, so that each writes into lines that it has just read and its
 * cache already holds. A line then crosses between cores once a turn instead of twice. */
static inline char *hk_shm_pair(const hk_shm *shm, int from, int to, uint32_t turn)
{
    int home = turn & 1 ? to : from, index = from ^ to ^ home;
    return shm->pairs + (size_t)home * shm->pairs_stride + hk_shm_skew(home) +
           (size_t)index * shm->pair_stride;
}

/* A slot has many readers and so cannot be traded, unless there are only two ranks. */
static inline char *hk_shm_slot(const hk_shm *shm, int from, uint32_t turn)
{
    int home = shm->size == 2 ? from ^ (int)(turn & 1) : from;
    size_t half = shm->size == 2 ? 0 : turn & 1;
    return shm->slots + (size_t)home * HK_SLOTS_STRIDE + hk_shm_skew(home) + half * HK_SLOT_BYTES;
}

#endif
