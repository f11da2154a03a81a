/* The last word of each rank on each topic, wherever that rank is. A neighbour's is read off its board. A
 * rank on another host sends its board to those that need it, and they keep a copy. */
#ifndef HK_BULLETINS_H
#define HK_BULLETINS_H

#include "transport/board.h"

typedef struct hk_bulletin_copies hk_bulletin_copies;

void hk_bulletins_destroy(hocket_comm *comm);

/* Lets `peer` read what this rank last posted. A neighbour can anyway. */
void hk_bulletins_send(hocket_comm *comm, int peer, hk_topic topic);
/* Takes in the bytes at `offset` of a bulletin of `total`. Returns false if they make no sense. */
bool hk_bulletins_receive(hocket_comm *comm, int peer, int topic, uint64_t offset, uint64_t total,
                          const char *piece, size_t bytes);

/* Changes with each bulletin, and is 0 before the first. */
uint32_t hk_bulletins_version(const hocket_comm *comm, int peer, hk_topic topic);
/* Copies at most `capacity` bytes, and returns how many. The caller trusts none of them. */
size_t hk_bulletins_read(const hocket_comm *comm, int peer, hk_topic topic, void *data, size_t capacity);

#endif
