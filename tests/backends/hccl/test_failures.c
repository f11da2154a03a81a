/* HCCL blocks, hangs and has no abort. Every rank must still get an error that names the cause, and get out.
 */
#include "rig.h"

#include <signal.h>
#include <stdio.h>

enum { CULPRIT = 1, RANKS = 3 };
static const double DEADLINE = 0.5;

/* `ranks` must get here before any leaves, so that none is taken for the culprit. */
static void leave_promptly(job_rank *me, int ranks)
{
    job_post();
    job_await(ranks);
    double start = job_now();
    CHECK_OK(hocket_destroy(me->comm));
    me->comm = NULL;
    CHECK(job_now() - start < PROMPT_SECONDS);
}

/* ---- The vendor's errors ---- */

static const struct {
    const char *function;
    collective kind;
    bool at_start;
} SITES[] = {{"HcclGetRootInfo", ALLREDUCE, true},
             {"HcclCommInitRootInfo", ALLREDUCE, true},
             {"aclrtCreateEventExWithFlag", ALLREDUCE, true},
             {"HcclAllReduce", ALLREDUCE, false},
             {"HcclReduce", REDUCE, false},
             {"HcclReduceScatter", REDUCE_SCATTER, false},
             {"HcclBroadcast", BROADCAST, false},
             {"HcclAllGather", ALLGATHER, false},
             {"HcclScatter", SCATTER, false},
             {"HcclAlltoAll", ALLTOALL, false},
             {"HcclAlltoAllV", GATHERV, false},
             {"aclrtRecordEvent", ALLREDUCE, false},
             {"aclrtQueryEventStatus", ALLREDUCE, false}};

static void every_error_is_passed_on_with_call_and_rank(job_rank *me)
{
    for (size_t i = 0; i < COUNT_OF(SITES); i++) {
        int culprit = i == 0 ? 0 : CULPRIT;
        hocket_comm *part = NULL;
        void *stream = device_new_stream();
        CHECK_OK(hocket_split(me->comm, 0, 0, NULL, &part));
        /* Half meet it while HCCL connects the ranks, on a thread of its own. */
        if (!SITES[i].at_start)
            CHECK_OK(try_collective(part, i % 2 ? SITES[i].kind : ALLGATHERV, stream, 0));
        char fault[64];
        snprintf(fault, sizeof fault, "%s:error=4", SITES[i].function);
        if (me->rank == culprit)
            inject(fault);
        job_meet();
        hocket_status status = try_collective(part, SITES[i].kind, stream, 0);
        job_note("%s", fault);
        /* A rank that needs nothing more from the culprit may finish, and hears at its next call. */
        if (status == HOCKET_OK && me->rank != culprit)
            status = hocket_barrier(part, NULL);
        CHECK_STATUS(status, HOCKET_ERR_BACKEND);
        CHECK_ERROR_SAYS(SITES[i].function);
        CHECK_ERROR_SAYS("error 4");
        CHECK_ERROR_SAYS("an injected fault");
        if (!SITES[i].at_start)
            CHECK_ERROR_SAYS(collective_name(SITES[i].kind));
        check_failure(part, HOCKET_ERR_BACKEND, culprit);
        if (me->rank == culprit)
            inject("");
        job_meet();
        CHECK_OK(hocket_destroy(part));
    }
}

enum { AT_ONCE, ON_THE_STREAM };

static void an_error_of_a_transfer_reaches_both_ends(job_rank *me)
{
    hocket_opts opts = device_opts(device_new_stream());
    if (me->rank == CULPRIT)
        inject(me->variant == AT_ONCE ? "HcclBatchSendRecv:error=3" : "HcclBatchSendRecv:async=3");
    CHECK_STATUS(try_transfer(me->comm, me->rank ? HOCKET_RECV : HOCKET_SEND, 1 - me->rank, &opts),
                 HOCKET_ERR_BACKEND);
    CHECK_ERROR_SAYS(me->variant == AT_ONCE ? "HcclBatchSendRecv" : "HcclGetCommAsyncError");
    CHECK_ERROR_SAYS("memory error");
    CHECK_ERROR_SAYS("recv");
    check_failure(me->comm, HOCKET_ERR_BACKEND, CULPRIT);
    leave_promptly(me, me->size);
}

static void work_that_fails_on_the_stream_is_reported(job_rank *me)
{
    CHECK_STATUS(try_collective(me->comm, ALLREDUCE, device_new_stream(), 0), HOCKET_ERR_BACKEND);
    CHECK_ERROR_SAYS("error 21");
    CHECK_ERROR_SAYS("allreduce");
    check_failure(me->comm, HOCKET_ERR_BACKEND, CULPRIT);
    leave_promptly(me, me->size);
}

static void two_ranks_on_one_npu_get_the_vendors_refusal(job_rank *me)
{
    device_select(0);
    CHECK_STATUS(try_collective(me->comm, ALLREDUCE, NULL, 0), HOCKET_ERR_BACKEND);
    CHECK_ERROR_SAYS("two ranks are on one device");
    leave_promptly(me, me->size);
}

/* ---- A vendor that never answers ---- */

static void a_stuck_vendor_meets_the_deadline(job_rank *me)
{
    double start = job_now();
    job_meet();
    CHECK_STATUS(try_collective(me->comm, ALLREDUCE, device_new_stream(), DEADLINE), HOCKET_ERR_TIMEOUT);
    CHECK(job_now() - start >= DEADLINE && job_now() - start < DEADLINE + PROMPT_SECONDS);
    check_failure_is_shared_and_lasts(me->comm, HOCKET_ERR_TIMEOUT);
    leave_promptly(me, me->size);
}

static void destroy_does_not_wait_for_ever(job_rank *me)
{
    CHECK_OK(try_collective(me->comm, ALLREDUCE, NULL, 0));
    double start = job_now();
    CHECK_OK(hocket_destroy(me->comm));
    me->comm = NULL;
    CHECK(job_now() - start < 3 + PROMPT_SECONDS);
    CHECK_EQUAL(stand_in_calls("HcclCommDestroy"), 1);
    CHECK_TEXT(job_take_log(), "has not closed");
}

/* ---- A rank that fails, at each of the three places where the others can be waiting ---- */

typedef enum place { IN_START_UP, IN_CONNECTING, ON_STREAM_LATER } place;

static void *stream_ready_for(const job_rank *me)
{
    void *stream = device_new_stream();
    if (me->variant != IN_START_UP)
        CHECK_OK(try_collective(me->comm, me->variant == IN_CONNECTING ? BROADCAST : ALLREDUCE, stream, 0));
    job_meet();
    return stream;
}

static void a_killed_rank_is_named_and_the_rest_shrink(job_rank *me)
{
    void *stream = stream_ready_for(me);
    if (me->rank == CULPRIT)
        inject(me->variant == IN_START_UP ? "HcclCommInitRootInfo:kill" : "HcclAllReduce:kill");
    double start = job_now();
    CHECK_STATUS(try_collective(me->comm, ALLREDUCE, stream, 0), HOCKET_ERR_PEER_LOST);
    CHECK(job_now() - start < PROMPT_SECONDS);
    check_failure(me->comm, HOCKET_ERR_PEER_LOST, CULPRIT);

    hocket_comm *survivors = NULL;
    CHECK_OK(hocket_shrink(me->comm, NULL, &survivors));
    leave_promptly(me, me->size - 1);
    me->comm = survivors;
    flight_run_all(survivors, 100, 1, device_new_stream());
    CHECK_OK(try_collective(survivors, ALLREDUCE, NULL, 0));
}

static void a_killed_receiver_is_named(job_rank *me)
{
    hocket_opts opts = device_opts(NULL);
    if (me->rank == CULPRIT)
        inject("HcclBatchSendRecv:call=2:kill");
    CHECK_OK(try_transfer(me->comm, me->rank ? HOCKET_RECV : HOCKET_SEND, 1 - me->rank, &opts));
    job_meet();
    CHECK_STATUS(try_transfer(me->comm, me->rank ? HOCKET_RECV : HOCKET_SEND, 1 - me->rank, &opts),
                 HOCKET_ERR_PEER_LOST);
    check_failure(me->comm, HOCKET_ERR_PEER_LOST, CULPRIT);
    device_synchronize(NULL); /* the default stream is not held */
    leave_promptly(me, 1);
}

static void a_frozen_rank_is_named(job_rank *me)
{
    void *stream = stream_ready_for(me);
    if (me->rank == CULPRIT)
        raise(SIGSTOP);
    CHECK_STATUS(try_collective(me->comm, ALLREDUCE, stream, 2 * DEADLINE), HOCKET_ERR_TIMEOUT);
    CHECK_ERROR_SAYS("frozen");
    check_failure(me->comm, HOCKET_ERR_TIMEOUT, CULPRIT);
    leave_promptly(me, me->size - 1);
    if (me->rank == 0)
        CHECK(kill(job_pid(CULPRIT), SIGKILL) == 0);
}

static void a_rank_that_skips_the_call_is_named(job_rank *me)
{
    void *stream = stream_ready_for(me);
    if (me->rank != CULPRIT) {
        CHECK_STATUS(try_collective(me->comm, ALLREDUCE, stream, DEADLINE), HOCKET_ERR_TIMEOUT);
        CHECK_ERROR_SAYS("has not made");
        check_failure(me->comm, HOCKET_ERR_TIMEOUT, CULPRIT);
    }
    leave_promptly(me, me->size);
}

static void a_rank_that_makes_another_call_is_named(job_rank *me)
{
    void *stream = stream_ready_for(me);
    double start = job_now();
    CHECK_STATUS(try_collective(me->comm, me->rank == CULPRIT ? ALLGATHER : ALLREDUCE, stream, 0),
                 HOCKET_ERR_MISMATCH);
    CHECK(job_now() - start < PROMPT_SECONDS);
    CHECK_ERROR_SAYS("allgather");
    CHECK_ERROR_SAYS("allreduce");
    check_error_names_rank(CULPRIT);
    check_failure_is_shared_and_lasts(me->comm, HOCKET_ERR_MISMATCH);
    leave_promptly(me, me->size);
}

#define AT_EACH_PLACE(function, ...)                               \
    NPU_TEST(function, .variant = IN_START_UP, __VA_ARGS__),       \
        NPU_TEST(function, .variant = IN_CONNECTING, __VA_ARGS__), \
        NPU_TEST(function, .variant = ON_STREAM_LATER, __VA_ARGS__)

static const struct CMUnitTest TESTS[] = {
    NPU_TEST(every_error_is_passed_on_with_call_and_rank, .size = RANKS),
    NPU_TEST(an_error_of_a_transfer_reaches_both_ends, .size = 2, .variant = AT_ONCE),
    NPU_TEST(an_error_of_a_transfer_reaches_both_ends, .size = 2, .variant = ON_THE_STREAM),
    NPU_TEST(work_that_fails_on_the_stream_is_reported, .size = RANKS,
             .settings = "STAND_IN_FAULT=HcclAllReduce:rank=1:async=21"),
    NPU_TEST(two_ranks_on_one_npu_get_the_vendors_refusal, .size = 2),
    NPU_TEST(a_stuck_vendor_meets_the_deadline, .size = 2, .settings = "STAND_IN_FAULT=HcclGetRootInfo:hang"),
    NPU_TEST(a_stuck_vendor_meets_the_deadline, .size = 2,
             .settings = "STAND_IN_FAULT=HcclCommInitRootInfo:rank=1:hang"),
    NPU_TEST(a_stuck_vendor_meets_the_deadline, .size = 2,
             .settings = "STAND_IN_FAULT=HcclAllReduce:rank=1:hang"),
    NPU_TEST(a_stuck_vendor_meets_the_deadline, .size = 2,
             .settings = "STAND_IN_FAULT=HcclAllReduce:rank=1:stall"),
    NPU_TEST(destroy_does_not_wait_for_ever, .size = 1, .slow_across_hosts = true,
             .settings = "STAND_IN_FAULT=HcclCommDestroy:hang HOCKET_LOG=info"),
    AT_EACH_PLACE(a_killed_rank_is_named_and_the_rest_shrink, .size = RANKS, .killed = 1 << CULPRIT),
    NPU_TEST(a_killed_receiver_is_named, .size = 2, .killed = 1 << CULPRIT),
    AT_EACH_PLACE(a_frozen_rank_is_named, .size = RANKS, .killed = 1 << CULPRIT),
    AT_EACH_PLACE(a_rank_that_skips_the_call_is_named, .size = RANKS),
    AT_EACH_PLACE(a_rank_that_makes_another_call_is_named, .size = RANKS),
};
JOB_MAIN(TESTS)
