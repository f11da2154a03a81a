#include "rig.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

int rig_device;
cudaStream_t rig_stream;
static atomic_bool gate_is_open;

void rig_prepare(job_rank *me)
{
    char text[512];
    if (!cuda_runtime_load(text, sizeof text))
        FAIL("%s", text);
    int devices = 0;
    CHECK_CUDA(cudaGetDeviceCount, &devices);
    /* NCCL refuses two ranks on one GPU, unless it takes them for ranks on different hosts. */
    snprintf(text, sizeof text, "test-host-%d", me->rank);
    if (devices < me->size)
        setenv("NCCL_HOSTID", text, 1);
    setenv("HOCKET_CUSTOM_ALLREDUCE", "off", 0);
    rig_device = me->rank % devices;
    CHECK_CUDA(cudaSetDevice, rig_device);
    rig_stream = new_stream();
}

cudaStream_t new_stream(void)
{
    cudaStream_t stream = NULL;
    CHECK_CUDA(cudaStreamCreateWithFlags, &stream, cudaStreamNonBlocking);
    return stream;
}

hocket_opts on_stream(cudaStream_t stream)
{
    hocket_opts opts = HOCKET_OPTS_INIT;
    opts.memory = HOCKET_MEMORY_CUDA;
    opts.stream = stream;
    return opts;
}

int32_t *new_ints(size_t count, int32_t value)
{
    void *buffer = NULL;
    CHECK_CUDA(cudaMalloc, &buffer, count * sizeof value);
    fill_ints(buffer, count, value);
    return buffer;
}

void fill_ints(int32_t *buffer, size_t count, int32_t value)
{
    int32_t *values = malloc(count * sizeof value);
    CHECK(values);
    for (size_t i = 0; i < count; i++)
        values[i] = value;
    CHECK_CUDA(cudaMemcpy, buffer, values, count * sizeof value, cudaMemcpyHostToDevice);
    CHECK_CUDA(cudaStreamSynchronize, NULL);
    free(values);
}

void check_ints(const int32_t *buffer, size_t count, int32_t value)
{
    int32_t *values = malloc(count * sizeof value);
    CHECK(values);
    CHECK_CUDA(cudaMemcpy, values, buffer, count * sizeof value, cudaMemcpyDeviceToHost);
    for (size_t i = 0; i < count; i++)
        CHECK_EQUAL(values[i], value);
    free(values);
}

hocket_status start_sum(hocket_comm *comm, int32_t *buffer, size_t count, const hocket_opts *opts)
{
    return hocket_allreduce(comm, buffer, buffer, count, HOCKET_I32, HOCKET_SUM, opts);
}

hocket_status sum(hocket_comm *comm, int32_t *buffer, size_t count, hocket_opts opts)
{
    hocket_request *request = NULL;
    opts.request = &request;
    hocket_status status = start_sum(comm, buffer, count, &opts);
    return status == HOCKET_OK ? hocket_wait(request) : status;
}

int32_t triangle(int n)
{
    return n * (n + 1) / 2;
}

void check_sum(hocket_comm *comm, cudaStream_t stream)
{
    int32_t *buffer = new_ints(COUNT, hocket_rank(comm) + 1);
    CHECK_OK(sum(comm, buffer, COUNT, on_stream(stream)));
    check_ints(buffer, COUNT, triangle(hocket_size(comm)));
}

static void await_gate(void *unused)
{
    (void)unused;
    while (!gate_is_open)
        job_sleep(0.002);
}

void close_gate(cudaStream_t stream)
{
    gate_is_open = false;
    CHECK_CUDA(cudaLaunchHostFunc, stream, await_gate, NULL);
}

void open_gate(void)
{
    gate_is_open = true;
}

void check_stream_ends(cudaStream_t stream)
{
    double start = job_now();
    while (cuda.cudaStreamQuery(stream) == cudaErrorNotReady) {
        CHECK(job_now() - start < 4 * PROMPT_SECONDS);
        job_sleep(0.002);
    }
    cuda.cudaGetLastError();
    CHECK_CUDA(cudaStreamSynchronize, stream);
}

cudaGraphExec_t end_capture(cudaStream_t stream)
{
    cudaGraph_t graph = NULL;
    cudaGraphExec_t instance = NULL;
    CHECK_CUDA(cudaStreamEndCapture, stream, &graph);
    CHECK_CUDA(cudaGraphInstantiateWithFlags, &instance, graph, 0);
    CHECK_CUDA(cudaGraphDestroy, graph);
    return instance;
}
