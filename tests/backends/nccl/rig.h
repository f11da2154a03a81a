/* What the tests of the nccl back end share. They reach CUDA as the plug-in does, so the library path decides
 * between the stand-ins and a real GPU. Rank r takes device r, modulo the number that it sees. */
#ifndef TEST_NCCL_RIG_H
#define TEST_NCCL_RIG_H

#include "cuda_runtime/table.h"
#include "library/failure.h"

#define CHECK_CUDA(function, ...) CHECK_EQUAL(cuda.function(__VA_ARGS__), cudaSuccess)
#define GPU_TEST(function, ...) JOB_TEST(function, .prepare = rig_prepare, __VA_ARGS__)

enum { COUNT = 1000 }; /* of the int32 values in a buffer, unless a test says otherwise */

extern int rig_device;
extern cudaStream_t rig_stream;

void rig_prepare(job_rank *me);
cudaStream_t new_stream(void);
hocket_opts on_stream(cudaStream_t stream);

int32_t *new_ints(size_t count, int32_t value);
/* Neither waits for a stream from new_stream. */
void fill_ints(int32_t *buffer, size_t count, int32_t value);
void check_ints(const int32_t *buffer, size_t count, int32_t value);

hocket_status start_sum(hocket_comm *comm, int32_t *buffer, size_t count, const hocket_opts *opts);
/* An allreduce in place, through a request that it waits for. */
hocket_status sum(hocket_comm *comm, int32_t *buffer, size_t count, hocket_opts opts);
/* Runs one, and checks its result. */
void check_sum(hocket_comm *comm, cudaStream_t stream);
/* 1 + 2 + ... + n. */
int32_t triangle(int n);

/* Keeps a stream busy until the gate is opened. There is one gate. */
void close_gate(cudaStream_t stream);
void open_gate(void);
/* Fails unless the stream's work ends promptly. */
void check_stream_ends(cudaStream_t stream);

cudaGraphExec_t end_capture(cudaStream_t stream);

#endif
