/* Every schedule. Each file that defines some says how they work; algorithms.c has their names and costs. */
#ifndef HK_GENERATORS_H
#define HK_GENERATORS_H

#include "engine/step.h"

hk_schedule hk_ring_allreduce, hk_ring_allgather, hk_ring_reduce_scatter;
hk_schedule hk_doubling_allreduce, hk_halving_allreduce, hk_halving_reduce_scatter;
hk_schedule hk_pairwise_allreduce, hk_pairwise_reduce_scatter, hk_pairwise_exchange;
hk_schedule hk_bruck_allgather, hk_bruck_alltoall;
hk_schedule hk_binomial_broadcast, hk_binary_broadcast, hk_chain_broadcast;
hk_schedule hk_binomial_reduce, hk_binary_reduce, hk_chain_reduce, hk_direct_reduce;
hk_schedule hk_binomial_gather, hk_binomial_scatter, hk_direct_gather, hk_direct_scatter;
hk_schedule hk_doubling_scan, hk_direct_scan;

/* The messages of hk_doubling_allreduce for one record that is never cut. Of the call it reads only `in`,
 * `out`, `bytes`, `dtype`, `op` and `fold`. The fold gets up to a host's records at once, and its output may
 * be one of them. It uses layout->most records of scratch. */
hk_schedule hk_agreement_schedule;

/* hk_bruck_alltoall for a call that has only `in`, `out` and the `bytes` of one piece. It uses twice the
 * input's size of scratch, and at most HK_SCRATCH_BYTES. */
hk_schedule hk_schedule_small_alltoall;

#endif
