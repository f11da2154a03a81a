/* Who talks to whom at start-up. Pure functions, so that a simulation can run them at any size.
 *
 * Every `per_root`-th rank is a root, and serves itself and the ranks up to the next. Roots pass their
 * groups' records on in Bruck's pattern: each step doubles the number of groups that a root holds. */
#ifndef HK_TOPOLOGY_H
#define HK_TOPOLOGY_H

#include <stdint.h>

enum { HK_MOST_NEIGHBOURS = 2 * 31 };

typedef struct hk_topology {
    int32_t size, per_root;
} hk_topology;

/* `count` ranks from `first` on, going round to rank 0 after the last. */
typedef struct hk_rank_span {
    int first, count;
} hk_rank_span;

typedef struct hk_bruck_step {
    int to, from; /* roots */
    hk_rank_span sent, received;
} hk_bruck_step;

int hk_topology_root_of(hk_topology topology, int rank);
hk_rank_span hk_topology_group(hk_topology topology, int root);
int hk_topology_steps(hk_topology topology);
hk_bruck_step hk_topology_step(hk_topology topology, int root, int step);
/* The roots that this one sends to or receives from, each once. Returns how many. */
int hk_topology_neighbours(hk_topology topology, int root, int neighbours[HK_MOST_NEIGHBOURS]);

#endif
