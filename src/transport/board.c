#include "transport/board.h"

#include "base/types.h"

#include <string.h>

typedef struct heading {
    _Atomic uint32_t version;
    _Atomic uint32_t bytes[2];
} heading;

static heading *heading_of(const hk_shm *shm, int rank, hk_topic topic)
{
    return (heading *)(void *)(shm->boards + (size_t)rank * HK_BOARDS_BYTES) + topic;
}

static char *side_of(const hk_shm *shm, int rank, hk_topic topic, uint32_t version)
{
    return shm->boards + (size_t)rank * HK_BOARDS_BYTES + HK_PAGE + (size_t)topic * 2 * HK_SMALL_BOARD_BYTES +
           (version & 1) * hk_board_capacity(topic);
}

void hk_board_post(hk_shm *shm, hk_topic topic, const void *data, size_t bytes)
{
    heading *head = heading_of(shm, shm->rank, topic);
    uint32_t version = atomic_load(&head->version) + 1;
    atomic_store(&head->bytes[version & 1], (uint32_t)bytes);
    if (bytes)
        memcpy(side_of(shm, shm->rank, topic, version), data, bytes);
    atomic_store(&head->version, version);
}

const char *hk_board_own(const hk_shm *shm, hk_topic topic, size_t *bytes)
{
    const heading *head = heading_of(shm, shm->rank, topic);
    uint32_t version = atomic_load(&head->version);
    *bytes = hk_min(atomic_load(&head->bytes[version & 1]), hk_board_capacity(topic));
    return side_of(shm, shm->rank, topic, version);
}

uint32_t hk_board_version(const hk_shm *shm, int peer, hk_topic topic)
{
    return atomic_load(&heading_of(shm, peer, topic)->version);
}

size_t hk_board_read(const hk_shm *shm, int peer, hk_topic topic, void *data, size_t capacity)
{
    enum { TRIES = 100 };
    heading *head = heading_of(shm, peer, topic);
    for (int tries = 0; tries < TRIES; tries++) {
        uint32_t version = atomic_load(&head->version);
        size_t bytes =
            hk_min(atomic_load(&head->bytes[version & 1]), hk_min(capacity, hk_board_capacity(topic)));
        memcpy(data, side_of(shm, peer, topic, version), bytes);
        /* Unlike a load, this cannot be done before the copy. */
        if (atomic_fetch_add(&head->version, 0) == version)
            return bytes;
    }
    return 0;
}
