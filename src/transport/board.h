/* Where a rank posts what the others on its host read only when a call stalls or has failed. Each board has
 * two sides that take turns, so a writer that freezes or dies in mid-word holds up no reader. */
#ifndef HK_BOARD_H
#define HK_BOARD_H

#include "transport/shm.h"

typedef enum hk_topic {
    HK_TOPIC_COLLECTIVE_CHAIN,
    HK_TOPIC_THREAD_CHAIN,
    HK_TOPIC_STANDING,
    HK_TOPIC_CARD,
    HK_TOPIC_PROPOSAL, /* the only large one */
    HK_TOPIC_COUNT,
} hk_topic;

enum {
    HK_SMALL_BOARD_BYTES = 12 << 10,
    HK_LARGE_BOARD_BYTES = 248 << 10,
    /* Of one rank. A page that nobody posts on costs nothing. */
    HK_BOARDS_BYTES = HK_PAGE + 2 * (HK_TOPIC_PROPOSAL * HK_SMALL_BOARD_BYTES + HK_LARGE_BOARD_BYTES),
};

static inline size_t hk_board_capacity(hk_topic topic)
{
    return topic == HK_TOPIC_PROPOSAL ? HK_LARGE_BOARD_BYTES : HK_SMALL_BOARD_BYTES;
}

void hk_board_post(hk_shm *shm, hk_topic topic, const void *data, size_t bytes);
/* This rank's last post, in place. */
const char *hk_board_own(const hk_shm *shm, hk_topic topic, size_t *bytes);
/* How many times a rank has posted. */
uint32_t hk_board_version(const hk_shm *shm, int peer, hk_topic topic);
/* Copies at most `capacity` bytes of the last post, and returns how many. */
size_t hk_board_read(const hk_shm *shm, int peer, hk_topic topic, void *data, size_t capacity);

#endif
