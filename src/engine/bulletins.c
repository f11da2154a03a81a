#include "engine/bulletins.h"

#include "engine/by_tcp.h"
#include "engine/comm.h"

#include <stdlib.h>
#include <string.h>

typedef struct copy {
    char *data;
    size_t bytes, arrived;
    uint32_t version;
} copy;

struct hk_bulletin_copies {
    copy of[HK_TOPIC_COUNT];
};

void hk_bulletins_destroy(hocket_comm *comm)
{
    for (int peer = 0; comm->bulletins && peer < comm->size; peer++) {
        for (int topic = 0; comm->bulletins[peer] && topic < HK_TOPIC_COUNT; topic++)
            free(comm->bulletins[peer]->of[topic].data);
        free(comm->bulletins[peer]);
    }
    free(comm->bulletins);
}

void hk_bulletins_send(hocket_comm *comm, int peer, hk_topic topic)
{
    if (hk_comm_local_index(comm, peer) >= 0)
        return;
    size_t total, offset = 0;
    const char *data = hk_board_own(&comm->shm, topic, &total);
    do {
        size_t bytes = hk_min(total - offset, HK_CONTROL_MOST_BYTES);
        hk_by_tcp_tell(
            comm, peer,
            (hk_frame){{.kind = HK_BULLETIN, .tag = (int32_t)topic, .count = total}, offset, bytes},
            data + offset);
        offset += bytes;
    } while (offset < total);
}

static copy *make_room(hocket_comm *comm, int peer, int topic, size_t bytes)
{
    if (!comm->bulletins && !(comm->bulletins = calloc((size_t)comm->size, sizeof(hk_bulletin_copies *))))
        return NULL;
    if (!comm->bulletins[peer] && !(comm->bulletins[peer] = calloc(1, sizeof(hk_bulletin_copies))))
        return NULL;
    copy *kept = &comm->bulletins[peer]->of[topic];
    char *data = realloc(kept->data, bytes + 1);
    if (!data)
        return NULL;
    *kept = (copy){.data = data, .bytes = bytes, .version = kept->version};
    return kept;
}

static copy *copy_of(const hocket_comm *comm, int peer, int topic)
{
    return comm->bulletins && comm->bulletins[peer] ? &comm->bulletins[peer]->of[topic] : NULL;
}

bool hk_bulletins_receive(hocket_comm *comm, int peer, int topic, uint64_t offset, uint64_t total,
                          const char *piece, size_t bytes)
{
    if (topic < 0 || topic >= HK_TOPIC_COUNT || total > hk_board_capacity(topic) || offset > total ||
        bytes > total - offset)
        return false;
    copy *kept = offset ? copy_of(comm, peer, topic) : make_room(comm, peer, topic, total);
    /* One that found no memory is dropped whole. */
    if (!kept || !kept->data || kept->bytes != total || kept->arrived != offset)
        return true;
    memcpy(kept->data + offset, piece, bytes);
    kept->arrived += bytes;
    kept->version += kept->arrived == total;
    return true;
}

uint32_t hk_bulletins_version(const hocket_comm *comm, int peer, hk_topic topic)
{
    int local = hk_comm_local_index(comm, peer);
    if (local >= 0)
        return hk_board_version(&comm->shm, local, topic);
    const copy *kept = copy_of(comm, peer, topic);
    return kept ? kept->version : 0;
}

size_t hk_bulletins_read(const hocket_comm *comm, int peer, hk_topic topic, void *data, size_t capacity)
{
    int local = hk_comm_local_index(comm, peer);
    if (local >= 0)
        return hk_board_read(&comm->shm, local, topic, data, capacity);
    const copy *kept = copy_of(comm, peer, topic);
    if (!kept || !kept->bytes || kept->arrived < kept->bytes)
        return 0;
    size_t bytes = hk_min(kept->bytes, capacity);
    memcpy(data, kept->data, bytes);
    return bytes;
}
