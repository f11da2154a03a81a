/* Allreduces of seeded values, whose bits are compared with the oracle's. */
#ifndef TEST_CUDA_SUMS_H
#define TEST_CUDA_SUMS_H

#include "backends/nccl/rig.h"
#include "cuda/layout.h"

typedef struct sum_case {
    size_t count;
    hocket_dtype dtype;
    hocket_op op;
    size_t offset; /* of the output, in elements; the input lies elsewhere unless in place */
    bool in_place;
    uint64_t seed;
    char *block, *in, *out; /* set by load_case */
} sum_case;

/* Allocates if it has not yet, and writes this rank's operands. */
void load_case(hocket_comm *comm, sum_case *sum);
hocket_status start_case(hocket_comm *comm, const sum_case *sum, hocket_opts opts);
hocket_status await_case(hocket_comm *comm, const sum_case *sum, hocket_opts opts);
/* The result, and the bytes on both sides of it. */
void check_case(hocket_comm *comm, const sum_case *sum);
/* All of the above, on rig_stream. */
void run_case(hocket_comm *comm, sum_case sum);
/* The output is all NaNs. */
void check_spoiled(const sum_case *sum);

#endif
