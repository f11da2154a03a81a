#include "rendezvous/topology.h"

static int count_roots(hk_topology topology)
{
    return (topology.size - 1) / topology.per_root + 1;
}

int hk_topology_root_of(hk_topology topology, int rank)
{
    return rank - rank % topology.per_root;
}

/* At most all the groups. Only the last group can be short. */
static hk_rank_span span_of_groups(hk_topology topology, int root, int groups)
{
    int roots = count_roots(topology), end = root / topology.per_root + groups;
    int count =
        end < roots ? groups * topology.per_root : topology.size - root + (end - roots) * topology.per_root;
    return (hk_rank_span){root, count};
}

hk_rank_span hk_topology_group(hk_topology topology, int root)
{
    return span_of_groups(topology, root, 1);
}

int hk_topology_steps(hk_topology topology)
{
    int steps = 0;
    while (1 << steps < count_roots(topology))
        steps++;
    return steps;
}

hk_bruck_step hk_topology_step(hk_topology topology, int root, int step)
{
    int roots = count_roots(topology), number = root / topology.per_root, distance = 1 << step;
    int groups = distance < roots - distance ? distance : roots - distance;
    int from = (number + distance) % roots * topology.per_root;
    return (hk_bruck_step){.to = (number + roots - distance) % roots * topology.per_root,
                           .from = from,
                           .sent = span_of_groups(topology, root, groups),
                           .received = span_of_groups(topology, from, groups)};
}

static int add_once(int *ranks, int count, int rank)
{
    for (int i = 0; i < count; i++)
        if (ranks[i] == rank)
            return count;
    ranks[count] = rank;
    return count + 1;
}

int hk_topology_neighbours(hk_topology topology, int root, int neighbours[HK_MOST_NEIGHBOURS])
{
    int count = 0;
    for (int step = 0; step < hk_topology_steps(topology); step++) {
        hk_bruck_step bruck = hk_topology_step(topology, root, step);
        count = add_once(neighbours, count, bruck.to);
        count = add_once(neighbours, count, bruck.from);
    }
    return count;
}
