#include "schedule/algorithms.h"

#include "schedule/generators.h"

#define ONE(kind) HK_KIND_BIT(HK_##kind)
#define WITH_V(kind) (HK_KIND_BIT(HK_##kind) | HK_KIND_BIT(HK_##kind##V))
#define SCANS (ONE(SCAN) | ONE(EXSCAN))
#define SCHEDULE(name, kinds, schedule, steps, bytes, peers)     \
    {                                                            \
        name, kinds, HK_SCHEDULED, schedule, steps, bytes, peers \
    }

const hk_algorithm hk_algorithms[] = {
    {.name = "one_shot", .kinds = ONE(ALLREDUCE), .pattern = HK_ONE_SHOT},
    {.name = "two_shot", .kinds = ONE(ALLREDUCE), .pattern = HK_TWO_SHOT},
    SCHEDULE("recursive_doubling", ONE(ALLREDUCE), hk_doubling_allreduce, "2 fan(m) + lg(h) + 1", "lg(h) B",
             "lg(h)"),
    SCHEDULE("recursive_halving", ONE(ALLREDUCE), hk_halving_allreduce, "2 fan(m) + 2 lg(h)", "3 B / k",
             "lg(h)"),
    SCHEDULE("ring", ONE(ALLREDUCE), hk_ring_allreduce, "2 fan(m) + 2 (h - 1)", "2 B / k", "2"),
    SCHEDULE("pairwise", ONE(ALLREDUCE), hk_pairwise_allreduce, "2 fan(n)", "2 B", "n - k"),

    SCHEDULE("binomial", ONE(REDUCE), hk_binomial_reduce, "2 fan(m + lg(h))", "B", "lg(h)"),
    SCHEDULE("binary_tree", ONE(REDUCE), hk_binary_reduce, "2 fan(m + 1)", "B", "3"),
    SCHEDULE("chain", ONE(REDUCE), hk_chain_reduce, "2 fan(m)", "B", "2"),
    SCHEDULE("direct", ONE(REDUCE), hk_direct_reduce, "fan(n)", "B", "n - k"),

    SCHEDULE("recursive_doubling", SCANS, hk_doubling_scan, "2 fan(m) + lg(h)", "(2 m - 2 + lg(h)) B",
             "m - 1 + 2 lg(h)"),
    SCHEDULE("direct", SCANS, hk_direct_scan, "fan(n)", "(n - k) B", "n - k"),

    SCHEDULE("binomial", ONE(BROADCAST), hk_binomial_broadcast, "2 fan(lg(m) + lg(h))", "lg(h) B", "lg(h)"),
    SCHEDULE("binary_tree", ONE(BROADCAST), hk_binary_broadcast, "2", "2 B", "3"),
    SCHEDULE("chain", ONE(BROADCAST), hk_chain_broadcast, "2", "B", "2"),

    SCHEDULE("bruck", WITH_V(ALLGATHER), hk_bruck_allgather, "2 fan(m) + lg(h) + 2", "(h - 1) m B",
             "2 lg(h)"),
    SCHEDULE("ring", WITH_V(ALLGATHER), hk_ring_allgather, "n", "(n - 1) B", "2"),
    SCHEDULE("pairwise", WITH_V(ALLGATHER), hk_pairwise_exchange, "fan(n)", "(n - k) B", "n - k"),

    SCHEDULE("binomial", ONE(GATHER), hk_binomial_gather, "fan(lg(n)) + 1", "n B / 2", "lg(n)"),
    SCHEDULE("direct", WITH_V(GATHER), hk_direct_gather, "fan(n)", "B", "n - k"),
    SCHEDULE("binomial", ONE(SCATTER), hk_binomial_scatter, "fan(lg(n)) + 1", "(n - 1) B", "lg(n)"),
    SCHEDULE("direct", WITH_V(SCATTER), hk_direct_scatter, "fan(n)", "(n - k) B", "n - k"),

    SCHEDULE("recursive_halving", WITH_V(REDUCE_SCATTER), hk_halving_reduce_scatter, "2 fan(m) + lg(h) + 3",
             "(n + m) B", "lg(h)"),
    SCHEDULE("ring", WITH_V(REDUCE_SCATTER), hk_ring_reduce_scatter, "up(m / k) h (fan(m - 1) + 1)",
             "up(m / k) (h - 1) B", "2 up(m / k)"),
    SCHEDULE("pairwise", WITH_V(REDUCE_SCATTER), hk_pairwise_reduce_scatter, "fan(n)", "(n - k) B", "n - k"),

    SCHEDULE("bruck", ONE(ALLTOALL), hk_bruck_alltoall, "lg(n) + 1", "lg(n) n B / 2", "2 lg(n)"),
    SCHEDULE("pairwise", WITH_V(ALLTOALL), hk_pairwise_exchange, "fan(n)", "(n - k) B", "n - k"),
    {0},
};
