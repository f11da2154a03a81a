/* The library changes path at sizes that tuning moves, so tests visit both sides of every power of two. */
#ifndef TEST_SWEEP_H
#define TEST_SWEEP_H

#include "trial.h"

#define SWEEP_POOL_BYTES ((size_t)12 << 20)

/* With a pool of SWEEP_POOL_BYTES, buffers come from it in some calls, on some ranks, or not at all. */
void sweep_sizes(hocket_comm *comm, collective kind, const pool *shared);

#endif
