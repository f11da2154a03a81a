/* Races the custom allreduce against NCCL's, both through hocket, in the same processes and on one stream.
 * Usage: hocket run -n RANKS gpu_race [FIRST_BYTES [LAST_BYTES [ROUNDS]]] */
#include "cuda/layout.h"
#include "cuda_runtime/library.h"
#include "cuda_runtime/table.h"

#include <stdio.h>
#include <stdlib.h>

enum { CUSTOM, NCCL, CONTENDERS };
enum { CALLS = 50, MOST_ROUNDS = 1000 };

static hocket_comm *world, *contenders[CONTENDERS];
static cudaStream_t stream;
static cudaEvent_t began, ended;
static void *input, *output;
static uint16_t values[MOST_BYTES / 2];

static _Noreturn void fail(const char *reason)
{
    fprintf(stderr, "gpu_race: %s\n", reason);
    exit(1);
}

static void require(hocket_status status)
{
    if (status != HOCKET_OK)
        fail(hocket_last_error());
}

static void require_cuda(const char *function, cudaError_t error)
{
    char reason[256];
    if (error == cudaSuccess)
        return;
    cuda_explain(function, error, reason, sizeof reason);
    fail(reason);
}
#define CUDA(function, ...) require_cuda(#function, cuda.function(__VA_ARGS__))

static void post_calls(int who, size_t bytes, int calls)
{
    hocket_opts opts = HOCKET_OPTS_INIT;
    opts.memory = HOCKET_MEMORY_CUDA;
    opts.stream = stream;
    for (int call = 0; call < calls; call++)
        require(hocket_allreduce(contenders[who], input, output, bytes / 2, HOCKET_BF16, HOCKET_SUM, &opts));
}

/* Whole numbers whose sums bf16 holds exactly, in any order. */
static uint16_t bf16_of(size_t index, int weight)
{
    union {
        float value;
        uint32_t bits;
    } both = {(float)(index % 7 + 1) * (float)weight};
    return (uint16_t)(both.bits >> 16);
}

static void load_input(size_t bytes)
{
    for (size_t i = 0; i < bytes / 2; i++)
        values[i] = bf16_of(i, hocket_rank(world) + 1);
    CUDA(cudaMemcpyAsync, input, values, bytes, cudaMemcpyHostToDevice, stream);
    CUDA(cudaStreamSynchronize, stream);
}

static void check_output(int who, size_t bytes)
{
    int size = hocket_size(world);
    CUDA(cudaMemcpyAsync, values, output, bytes, cudaMemcpyDeviceToHost, stream);
    CUDA(cudaStreamSynchronize, stream);
    require(hocket_comm_status(contenders[who]));
    for (size_t i = 0; i < bytes / 2; i++)
        if (values[i] != bf16_of(i, size * (size + 1) / 2))
            fail(who == CUSTOM ? "the custom allreduce gave a wrong sum" : "NCCL gave a wrong sum");
}

static cudaGraphExec_t capture(int who, size_t bytes)
{
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    post_calls(who, bytes, 1); /* whatever a first call of this size sets up */
    CUDA(cudaStreamSynchronize, stream);
    CUDA(cudaStreamBeginCapture, stream, cudaStreamCaptureModeThreadLocal);
    post_calls(who, bytes, CALLS);
    CUDA(cudaStreamEndCapture, stream, &graph);
    CUDA(cudaGraphInstantiateWithFlags, &instance, graph, 0);
    CUDA(cudaGraphDestroy, graph);
    return instance;
}

/* Microseconds a call, on the slowest rank. */
static double time_calls(int who, size_t bytes, cudaGraphExec_t graph)
{
    CUDA(cudaMemsetAsync, output, 0, bytes, stream);
    require(hocket_barrier(world, NULL));
    CUDA(cudaEventRecord, began, stream);
    if (graph)
        CUDA(cudaGraphLaunch, graph, stream);
    else
        post_calls(who, bytes, CALLS);
    CUDA(cudaEventRecord, ended, stream);
    check_output(who, bytes);
    float milliseconds;
    CUDA(cudaEventElapsedTime, &milliseconds, began, ended);
    double time = milliseconds * 1e3 / CALLS;
    require(hocket_allreduce(world, &time, &time, 1, HOCKET_F64, HOCKET_MAX, NULL));
    return time;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* It leaves them sorted. */
static double median(double *samples, int count)
{
    qsort(samples, (size_t)count, sizeof *samples, ascending);
    return (samples[(count - 1) / 2] + samples[count / 2]) / 2;
}

static void race(size_t bytes, int rounds, bool in_graph)
{
    static double times[CONTENDERS][MOST_ROUNDS], ratios[MOST_ROUNDS];
    cudaGraphExec_t graphs[CONTENDERS] = {NULL};
    for (int who = 0; who < CONTENDERS; who++) {
        graphs[who] = in_graph ? capture(who, bytes) : NULL;
        time_calls(who, bytes, graphs[who]);
    }
    for (int round = 0; round < rounds; round++) {
        for (int turn = 0; turn < CONTENDERS; turn++) {
            int who = (round + turn) % CONTENDERS;
            times[who][round] = time_calls(who, bytes, graphs[who]);
        }
        ratios[round] = times[NCCL][round] / times[CUSTOM][round];
    }
    for (int who = 0; who < CONTENDERS && in_graph; who++)
        CUDA(cudaGraphExecDestroy, graphs[who]);
    double ratio = median(ratios, rounds);
    if (hocket_rank(world) == 0)
        printf("| %zu | %s | %.1f | %.1f | %.2f (%.2f to %.2f) |\n", bytes, in_graph ? "graph" : "stream",
               median(times[CUSTOM], rounds), median(times[NCCL], rounds), ratio, ratios[0],
               ratios[rounds - 1]);
}

static void set_up(size_t bytes)
{
    char reason[512];
    int devices = 0;
    if (!cuda_runtime_load(reason, sizeof reason))
        fail(reason);
    require(hocket_init(NULL, &world));
    if (hocket_size(world) < 2)
        fail("a race needs two ranks or more; start it with `hocket run -n RANKS`");
    CUDA(cudaGetDeviceCount, &devices);
    CUDA(cudaSetDevice, hocket_rank(world) % devices);
    CUDA(cudaStreamCreateWithFlags, &stream, cudaStreamNonBlocking);
    CUDA(cudaEventCreateWithFlags, &began, cudaEventDefault);
    CUDA(cudaEventCreateWithFlags, &ended, cudaEventDefault);
    CUDA(cudaMalloc, &input, bytes);
    CUDA(cudaMalloc, &output, bytes);
    load_input(bytes);
    for (int who = 0; who < CONTENDERS; who++) {
        hocket_config config = HOCKET_CONFIG_INIT;
        config.backend = "nccl";
        config.custom_allreduce = who == CUSTOM ? "on" : "off";
        require(hocket_split(world, 0, 0, &config, &contenders[who]));
    }
    if (hocket_rank(world) == 0)
        printf("%d ranks that see %d GPU(s), through %s\n%s\n"
               "| Bytes of bf16 | From a | Custom, us | NCCL, us | NCCL / custom (range) |\n"
               "| --- | --- | --- | --- | --- |\n",
               hocket_size(world), devices, library_file((void (*)(void))cuda.cudaGetDeviceCount),
               hocket_describe(contenders[NCCL]));
}

static long read_number(const char *given, long otherwise, long least, long most)
{
    char *end = NULL;
    long number = given ? strtol(given, &end, 10) : otherwise;
    if ((end && *end) || number < least || number > most)
        fail("usage: gpu_race [FIRST_BYTES [LAST_BYTES [ROUNDS]]], with 2 <= FIRST_BYTES <= LAST_BYTES <= "
             "4194304 "
             "and 1 to 1000 rounds");
    return number;
}

int main(int argc, char **argv)
{
    long first = read_number(argc > 1 ? argv[1] : NULL, 1024, 2, MOST_BYTES);
    long last = read_number(argc > 2 ? argv[2] : NULL, MOST_BYTES, first, MOST_BYTES);
    int rounds = (int)read_number(argc > 3 ? argv[3] : NULL, 21, 1, MOST_ROUNDS);
    set_up((size_t)last);
    for (long bytes = first / 2 * 2; bytes <= last; bytes *= 2) {
        race((size_t)bytes, rounds, false);
        race((size_t)bytes, rounds, true);
    }
    require(hocket_barrier(world, NULL));
    for (int who = 0; who < CONTENDERS; who++)
        require(hocket_destroy(contenders[who]));
    require(hocket_destroy(world));
    return 0;
}
