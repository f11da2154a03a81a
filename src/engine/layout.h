/* Which ranks share a host, and so memory. All ranks of a communicator hold the same layout. */
#ifndef HK_LAYOUT_H
#define HK_LAYOUT_H

#include <hocket.h>

/* Hosts are numbered in the order of their lowest ranks, and each has at most HOCKET_MAX_HOST_RANKS. */
typedef struct hk_layout {
    int size, host_count;
    int fewest, most; /* ranks on one host */
    int *host_of;     /* by rank */
    int *order;       /* the ranks, by host and then by rank */
    int *place_of;    /* by rank: its index in `order` */
    int *host_start;  /* by host, and one more: where its ranks begin in `order` */
} hk_layout;

/* Ranks share a host if their labels, which are from 0 to size - 1, are equal. NULL means one host. */
hocket_status hk_layout_make(hk_layout *layout, int size, const int *labels);
void hk_layout_destroy(hk_layout *layout);

static inline int hk_layout_host_size(const hk_layout *layout, int host)
{
    return layout->host_start[host + 1] - layout->host_start[host];
}

/* A rank's index among those of its host. */
static inline int hk_layout_local_index(const hk_layout *layout, int rank)
{
    return layout->place_of[rank] - layout->host_start[layout->host_of[rank]];
}

static inline int hk_layout_rank_at(const hk_layout *layout, int host, int local_index)
{
    return layout->order[layout->host_start[host] + local_index];
}

#endif
