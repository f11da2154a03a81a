/* What the tests of the HCCL back end share. */
#ifndef HCCL_RIG_H
#define HCCL_RIG_H

#include "library/failure.h"
#include "stand_in_hccl.h"
#include "suite.h"

/* A job in which rank r starts on NPU r. */
#define NPU_TEST(function, ...) JOB_TEST(function, .prepare = take_own_npu, __VA_ARGS__)
void take_own_npu(job_rank *me);

/* One f32 collective that is waited for, and checked if it succeeds. A timeout of 0 is the job's. */
hocket_status try_collective(hocket_comm *comm, collective kind, void *stream, double timeout);
/* The same for a send or a receive. */
hocket_status try_transfer(hocket_comm *comm, hocket_direction direction, int peer, const hocket_opts *opts);
/* Sets STAND_IN_FAULT. No other thread may be in a stand-in. */
void inject(const char *fault);

#endif
