/* Ranks that die, freeze, skip a call or make another. These run on a real GPU too. */
#include "rig.h"

#include <signal.h>

enum { CULPRIT = 1 };
enum moment { WARM, COLD }; /* whether NCCL has started when the fault comes */

static hocket_opts hurried(void)
{
    hocket_opts opts = on_stream(rig_stream);
    opts.timeout = 0.5;
    return opts;
}

static int32_t *begin(job_rank *me)
{
    if (me->variant == WARM)
        check_sum(me->comm, rig_stream);
    int32_t *buffer = new_ints(2 * (size_t)COUNT, 1);
    job_meet();
    return buffer;
}

static void check_outcome(job_rank *me, hocket_status status)
{
    check_blame(status, CULPRIT);
    CHECK_STATUS(hocket_comm_status(me->comm), status);
    check_stream_ends(rig_stream);
}

static void a_killed_rank_is_named_and_the_rest_shrink(job_rank *me)
{
    int32_t *buffer = begin(me);
    if (me->rank == CULPRIT) {
        job_sleep(0.1);
        raise(SIGKILL);
    }
    double start = job_now();
    CHECK_STATUS(sum(me->comm, buffer, COUNT, on_stream(rig_stream)), HOCKET_ERR_PEER_LOST);
    CHECK(job_now() - start < 2 * PROMPT_SECONDS);
    check_outcome(me, HOCKET_ERR_PEER_LOST);
    hocket_comm *survivors;
    CHECK_OK(hocket_shrink(me->comm, NULL, &survivors));
    CHECK_EQUAL(hocket_size(survivors), me->size - 1);
    check_sum(survivors, rig_stream);
    CHECK_OK(hocket_destroy(survivors));
}

/* It has made the call, so the check passes, but its stream never gets there. */
static void a_rank_killed_after_the_check_is_named(job_rank *me)
{
    int32_t *buffer = begin(me);
    hocket_opts opts = on_stream(rig_stream);
    if (me->rank == CULPRIT)
        close_gate(rig_stream);
    CHECK_OK(start_sum(me->comm, buffer, COUNT, &opts));
    CHECK_OK(hocket_barrier(me->comm, NULL));
    job_meet();
    if (me->rank == CULPRIT)
        raise(SIGKILL);
    /* This rank makes no call meanwhile, as one would that sits in cudaStreamSynchronize. */
    check_stream_ends(rig_stream);
    CHECK_STATUS(hocket_comm_status(me->comm), HOCKET_ERR_PEER_LOST);
    check_blame(HOCKET_ERR_PEER_LOST, CULPRIT);
}

static void a_frozen_rank_is_named(job_rank *me)
{
    int32_t *buffer = begin(me);
    if (me->rank == CULPRIT)
        raise(SIGSTOP);
    CHECK_STATUS(sum(me->comm, buffer, COUNT, hurried()), HOCKET_ERR_TIMEOUT);
    check_outcome(me, HOCKET_ERR_TIMEOUT);
    job_post();
    job_await(me->size - 1);
    kill(job_pid(CULPRIT), SIGKILL);
}

static void a_rank_that_skips_a_call_is_named(job_rank *me)
{
    int32_t *buffer = begin(me);
    if (me->rank != CULPRIT) {
        CHECK_STATUS(sum(me->comm, buffer, COUNT, hurried()), HOCKET_ERR_TIMEOUT);
        CHECK_ERROR_SAYS("has not made this call");
        check_outcome(me, HOCKET_ERR_TIMEOUT);
    }
    job_meet();
}

static void a_stream_that_never_gets_to_the_call_times_out(job_rank *me)
{
    int32_t *buffer = begin(me);
    if (me->rank == CULPRIT)
        close_gate(rig_stream);
    CHECK_STATUS(sum(me->comm, buffer, COUNT, hurried()), HOCKET_ERR_TIMEOUT);
    CHECK_ERROR_SAYS("allreduce");
    job_meet();
    open_gate();
    check_stream_ends(rig_stream);
}

static hocket_status pass_between_the_others(job_rank *me, int32_t *buffer, cudaStream_t stream)
{
    hocket_request *request;
    hocket_opts opts = on_stream(stream);
    opts.request = &request;
    hocket_status status = me->rank ? hocket_recv(me->comm, buffer, COUNT, HOCKET_I32, 0, 0, &opts)
                                    : hocket_send(me->comm, buffer, COUNT, HOCKET_I32, 2, 0, &opts);
    return status ? status : hocket_wait(request);
}

/* Calls that finish must put off neither the deadline of an earlier one, nor word of a death. */
static void keep_busy_beside_a_stuck_call(job_rank *me, hocket_status outcome)
{
    int32_t *buffer = begin(me);
    cudaStream_t other = new_stream();
    if (me->rank != CULPRIT)
        CHECK_OK(pass_between_the_others(me, buffer + COUNT, other));
    job_meet();
    if (me->rank == CULPRIT)
        close_gate(rig_stream);
    hocket_opts opts = on_stream(rig_stream);
    opts.timeout = outcome == HOCKET_ERR_TIMEOUT && me->rank != CULPRIT ? 1 : HOCKET_NEVER;
    CHECK_OK(start_sum(me->comm, buffer, COUNT, &opts));
    CHECK_OK(hocket_barrier(me->comm, NULL));
    job_meet();
    if (me->rank == CULPRIT) {
        if (outcome == HOCKET_ERR_TIMEOUT)
            job_await(2);
        raise(SIGKILL);
    }
    hocket_status status;
    for (double start = job_now(); !(status = pass_between_the_others(me, buffer + COUNT, other));)
        CHECK(job_now() - start < 2 * PROMPT_SECONDS);
    CHECK_STATUS(status, outcome);
    CHECK_ERROR_SAYS("allreduce");
    job_post();
}

static void other_calls_do_not_hide_a_stall(job_rank *me)
{
    keep_busy_beside_a_stuck_call(me, HOCKET_ERR_TIMEOUT);
}

static void other_calls_do_not_hide_a_death(job_rank *me)
{
    keep_busy_beside_a_stuck_call(me, HOCKET_ERR_PEER_LOST);
}

static void another_count_is_a_mismatch(job_rank *me)
{
    int32_t *buffer = begin(me);
    size_t count = me->rank == CULPRIT ? 2 * COUNT : COUNT;
    CHECK_STATUS(sum(me->comm, buffer, count, on_stream(rig_stream)), HOCKET_ERR_MISMATCH);
    check_outcome(me, HOCKET_ERR_MISMATCH);
    job_meet();
}

static void another_stream_is_a_mismatch(job_rank *me)
{
    int32_t *buffer = begin(me);
    cudaStream_t stream = me->rank == CULPRIT ? new_stream() : rig_stream;
    CHECK_STATUS(sum(me->comm, buffer, COUNT, on_stream(stream)), HOCKET_ERR_MISMATCH);
    check_outcome(me, HOCKET_ERR_MISMATCH);
    job_meet();
}

static void a_mismatch_in_a_capture_is_found(job_rank *me)
{
    int32_t *buffer = begin(me);
    CHECK_CUDA(cudaStreamBeginCapture, rig_stream, cudaStreamCaptureModeGlobal);
    size_t count = me->rank == CULPRIT ? 2 * COUNT : COUNT;
    CHECK_STATUS(sum(me->comm, buffer, count, on_stream(rig_stream)), HOCKET_ERR_MISMATCH);
    check_blame(HOCKET_ERR_MISMATCH, CULPRIT);
    CHECK_CUDA(cudaGraphExecDestroy, end_capture(rig_stream));
    job_meet();
}

/* A replay has no deadline of its own. A call behind it gives it one, and the failure ends it. */
static void a_failure_ends_a_replay(job_rank *me)
{
    int32_t *buffer = begin(me);
    CHECK_CUDA(cudaStreamBeginCapture, rig_stream, cudaStreamCaptureModeGlobal);
    CHECK_OK(sum(me->comm, buffer, COUNT, on_stream(rig_stream)));
    cudaGraphExec_t graph = end_capture(rig_stream);
    job_meet();
    if (me->rank == CULPRIT)
        raise(SIGKILL);
    CHECK_CUDA(cudaGraphLaunch, graph, rig_stream);
    CHECK_STATUS(sum(me->comm, buffer, COUNT, on_stream(rig_stream)), HOCKET_ERR_PEER_LOST);
    check_outcome(me, HOCKET_ERR_PEER_LOST);
    CHECK_CUDA(cudaGraphExecDestroy, graph);
}

static void an_abort_frees_every_stream(job_rank *me)
{
    int32_t *buffer = begin(me);
    hocket_opts opts = on_stream(rig_stream);
    if (me->rank != CULPRIT)
        CHECK_OK(start_sum(me->comm, buffer, COUNT, &opts));
    job_meet();
    if (me->rank == CULPRIT)
        CHECK_OK(hocket_abort(me->comm));
    job_meet();
    check_stream_ends(rig_stream);
    CHECK_STATUS(start_sum(me->comm, buffer, COUNT, &opts), HOCKET_ERR_ABORTED);
    job_meet();
}

static void a_receive_from_a_killed_rank_ends(job_rank *me)
{
    int32_t *buffer = begin(me);
    hocket_opts opts = on_stream(NULL);
    if (me->rank == CULPRIT) {
        CHECK_OK(hocket_send(me->comm, buffer, COUNT, HOCKET_I32, 0, 0, &opts));
        job_await(1);
        raise(SIGKILL);
    }
    CHECK_OK(hocket_recv(me->comm, buffer, COUNT, HOCKET_I32, CULPRIT, 0, &opts));
    job_post();
    CHECK_STATUS(hocket_recv(me->comm, buffer, COUNT, HOCKET_I32, CULPRIT, 0, &opts), HOCKET_ERR_PEER_LOST);
    check_blame(HOCKET_ERR_PEER_LOST, CULPRIT);
    check_stream_ends(NULL);
}

static void host_memory_is_caught_before_a_kernel_gets_it(job_rank *me)
{
    int32_t *buffer = begin(me), on_host[COUNT] = {0};
    int device;
    CHECK_EQUAL(cuda_locate(on_host, &device), cudaSuccess);
    if (device != CUDA_HOST_MEMORY) { /* on such a machine, kernels reach all memory */
        CHECK_OK(sum(me->comm, on_host, COUNT, on_stream(rig_stream)));
        return;
    }
    CHECK_STATUS(sum(me->comm, me->rank == CULPRIT ? on_host : buffer, COUNT, on_stream(rig_stream)),
                 HOCKET_ERR_BACKEND);
    CHECK_ERROR_SAYS("is not memory that a GPU can reach");
    check_outcome(me, HOCKET_ERR_BACKEND);
    job_meet();
}

static const struct CMUnitTest TESTS[] = {
    GPU_TEST(a_killed_rank_is_named_and_the_rest_shrink, .size = 4, .killed = 1 << CULPRIT),
    GPU_TEST(a_killed_rank_is_named_and_the_rest_shrink, .size = 3, .killed = 1 << CULPRIT, .variant = COLD),
    GPU_TEST(a_rank_killed_after_the_check_is_named, .size = 3, .killed = 1 << CULPRIT),
    GPU_TEST(a_frozen_rank_is_named, .size = 3, .killed = 1 << CULPRIT),
    GPU_TEST(a_rank_that_skips_a_call_is_named, .size = 3),
    GPU_TEST(a_rank_that_skips_a_call_is_named, .size = 2, .variant = COLD),
    GPU_TEST(a_stream_that_never_gets_to_the_call_times_out, .size = 3),
    GPU_TEST(other_calls_do_not_hide_a_stall, .size = 3, .killed = 1 << CULPRIT),
    GPU_TEST(other_calls_do_not_hide_a_death, .size = 3, .killed = 1 << CULPRIT),
    GPU_TEST(another_count_is_a_mismatch, .size = 3),
    GPU_TEST(another_count_is_a_mismatch, .size = 3, .variant = COLD),
    GPU_TEST(another_stream_is_a_mismatch, .size = 3),
    GPU_TEST(a_mismatch_in_a_capture_is_found, .size = 3),
    GPU_TEST(a_failure_ends_a_replay, .size = 3, .killed = 1 << CULPRIT),
    GPU_TEST(an_abort_frees_every_stream, .size = 3),
    GPU_TEST(a_receive_from_a_killed_rank_ends, .size = 2, .killed = 1 << CULPRIT),
    GPU_TEST(host_memory_is_caught_before_a_kernel_gets_it, .size = 3),
};
JOB_MAIN(TESTS)
