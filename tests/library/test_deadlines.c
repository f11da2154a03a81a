/* Every wait ends, and says for whom it waited and why they did not come. */
#include "failure.h"
#include "message.h"
#include "trial.h"

#include <signal.h>
#include <string.h>

enum { ABSENT = 2 };
static const double DEADLINE = 0.5;

static void check_ended_at(double deadline, double start)
{
    double waited = job_now() - start;
    if (waited < deadline || waited > deadline + PROMPT_SECONDS)
        FAIL("waited %.3f s for a deadline of %.3f s", waited, deadline);
}

static int count_lines(const char *text)
{
    int lines = 0;
    for (; *text; text++)
        lines += *text == '\n';
    return lines;
}

enum { BLOCKING, WAITED, POLLED };

static void a_rank_that_skips_a_call_is_named(job_rank *me)
{
    CHECK_OK(hocket_barrier(me->comm, NULL));
    double start = job_now();
    job_meet();
    if (me->rank != ABSENT) {
        trial_plan plan = trial_plain(ALLREDUCE, 100000);
        trial *attempt = trial_new(me->comm, &plan);
        hocket_request *request = NULL;
        hocket_opts opts = opts_with_request(me->variant == BLOCKING ? NULL : &request);
        opts.timeout = DEADLINE;
        opts.label = "gradients";
        hocket_status status = trial_start(attempt, &opts);
        for (int done = 0; me->variant == POLLED && !done; job_sleep(0.01)) {
            hocket_status polled = hocket_test(request, &done);
            CHECK_STATUS(polled, done ? HOCKET_ERR_TIMEOUT : HOCKET_OK);
        }
        CHECK_STATUS(request ? hocket_wait(request) : status, HOCKET_ERR_TIMEOUT);
        check_ended_at(DEADLINE, start);
        trial_expect_any_output(attempt);
    }
    job_meet();
    if (me->rank == ABSENT)
        CHECK_STATUS(hocket_allreduce(me->comm, NULL, NULL, 0, HOCKET_F32, HOCKET_SUM, NULL),
                     HOCKET_ERR_TIMEOUT);
    CHECK_ERROR_SAYS("has not made");
    CHECK_ERROR_SAYS("allreduce");
    CHECK_ERROR_SAYS("gradients");
    CHECK_EQUAL(last_failure().call_number, 2);
    CHECK_EQUAL(last_failure().rank_count, 1);
    check_failure(me->comm, HOCKET_ERR_TIMEOUT, ABSENT);
}

/* Had it not been frozen, the one in a wait would have closed a cycle. */
enum { FROZEN_OUTSIDE, FROZEN_IN_A_WAIT };

static void a_frozen_rank_is_told_from_one_that_skips(job_rank *me)
{
    if (me->rank == ABSENT) {
        job_post();
        if (me->variant == FROZEN_IN_A_WAIT)
            hocket_recv(me->comm, NULL, 0, HOCKET_U8, 0, 0, NULL);
        raise(SIGSTOP);
    } else {
        job_await(1);
        job_sleep(0.3);
        CHECK(kill(job_pid(ABSENT), SIGSTOP) == 0);
        hocket_opts opts = opts_with_timeout(2 * DEADLINE);
        CHECK_STATUS(hocket_barrier(me->comm, &opts), HOCKET_ERR_TIMEOUT);
        CHECK_ERROR_SAYS("frozen");
        check_failure(me->comm, HOCKET_ERR_TIMEOUT, ABSENT);
        double start = job_now();
        CHECK_OK(hocket_destroy(me->comm));
        me->comm = NULL;
        CHECK(job_now() - start < PROMPT_SECONDS);
        job_post();
        job_await(me->size);
        if (me->rank == 0)
            CHECK(kill(job_pid(ABSENT), SIGKILL) == 0);
    }
}

static void all_absent_ranks_are_listed(job_rank *me)
{
    if (me->rank % 2 == 0) {
        hocket_opts opts = opts_with_timeout(DEADLINE);
        CHECK_STATUS(hocket_barrier(me->comm, &opts), HOCKET_ERR_TIMEOUT);
        check_failure(me->comm, HOCKET_ERR_TIMEOUT, check_culprits(1, 2, me->size / 2));
    }
    job_meet();
}

/* Rank 0 waits for rank 1, which only waits for rank 2. */
static void blame_goes_to_the_end_of_a_chain(job_rank *me)
{
    hocket_opts opts = opts_with_timeout(me->rank == 0 ? DEADLINE : HOCKET_NEVER);
    if (me->rank != ABSENT) {
        CHECK_STATUS(hocket_recv(me->comm, NULL, 0, HOCKET_U8, me->rank + 1, 0, &opts), HOCKET_ERR_TIMEOUT);
        check_failure(me->comm, HOCKET_ERR_TIMEOUT, ABSENT);
    }
    job_meet();
}

enum { SEND, RECV, RECV_FROM_ANY, BATCH, ALLOC };

static void other_calls_have_deadlines_too(job_rank *me)
{
    if (me->rank == 0) {
        message content = message_blank(WAITING_BYTES);
        hocket_transfer transfer = transfer_of(HOCKET_RECV, &content, 1, 0);
        hocket_opts opts = opts_with_timeout(DEADLINE / 2);
        void *memory = NULL;
        int way = me->variant, source = way == RECV ? 1 : HOCKET_ANY_SOURCE;
        double start = job_now();
        CHECK_STATUS(way == SEND ? hocket_send(me->comm, content.data, content.bytes, HOCKET_U8, 1, 0, &opts)
                     : way == BATCH ? hocket_batch(me->comm, &transfer, 1, &opts)
                     : way == ALLOC ? hocket_alloc(me->comm, MIB, &memory, &opts)
                                    : hocket_recv(me->comm, content.data, 1, HOCKET_U8, source, 0, &opts),
                     HOCKET_ERR_TIMEOUT);
        check_ended_at(opts.timeout, start);
        if (way != RECV_FROM_ANY)
            check_blame(HOCKET_ERR_TIMEOUT, 1);
        CHECK_EQUAL(last_failure().call_number, way == ALLOC);
        check_failure_is_shared_and_lasts(me->comm, HOCKET_ERR_TIMEOUT);
        message_expect_blank(&content);
    }
    job_meet();
}

static void a_request_that_nobody_polls_expires(job_rank *me)
{
    hocket_request *request = NULL;
    if (me->rank == 0) {
        hocket_opts opts = opts_with_request(&request);
        opts.timeout = DEADLINE / 2;
        CHECK_OK(hocket_barrier(me->comm, &opts));
    }
    while (me->rank == 1 && hocket_comm_status(me->comm) == HOCKET_OK)
        job_sleep(0.01);
    job_meet();
    CHECK_STATUS(request ? hocket_wait(request) : hocket_comm_status(me->comm), HOCKET_ERR_TIMEOUT);
}

static void a_slow_rank_earns_one_warning_and_no_failure(job_rank *me)
{
    const double timeout = 4;
    hocket_opts opts = opts_with_timeout(timeout);
    CHECK_OK(hocket_barrier(me->comm, NULL));
    if (me->rank == 1)
        job_sleep(0.3 * timeout);
    CHECK_OK(hocket_barrier(me->comm, &opts));
    const char *log = job_take_log();
    bool warned = me->rank == 0 && me->variant;
    CHECK_EQUAL(count_lines(log), warned);
    if (warned)
        CHECK_TEXT(log, "rank 1");
    trial_run_all(me->comm, 100, 1);
}

static void a_call_may_outwait_its_communicators_timeout(job_rank *me)
{
    hocket_opts opts = opts_with_timeout(HOCKET_NEVER);
    if (me->rank == 1)
        job_sleep(1.3);
    CHECK_OK(hocket_barrier(me->comm, &opts));
}

/* ---- Deadlocks ---- */

/* Across hosts, following a cycle takes a round trip for each rank in it. */
static double deadline_for_cycle(int ranks)
{
    return job_spans_hosts && ranks > 3 ? 6 * DEADLINE : DEADLINE;
}

static void check_deadlock(const job_rank *me, hocket_status status, double start, int ranks_in_cycle)
{
    CHECK_STATUS(status, HOCKET_ERR_DEADLOCK);
    check_ended_at(deadline_for_cycle(ranks_in_cycle), start);
    /* The words for a long cycle may be cut short. */
    for (int rank = 0; rank < ranks_in_cycle && ranks_in_cycle <= 3; rank++)
        check_error_names_rank(rank);
    CHECK_EQUAL(last_failure().rank_count, ranks_in_cycle);
    check_failure_is_shared_and_lasts(me->comm, HOCKET_ERR_DEADLOCK);
}

static void a_ring_of_blocking_transfers_is_a_deadlock(job_rank *me)
{
    message content = message_blank(me->variant == SEND ? 8 * MIB : 8);
    hocket_opts opts = opts_with_timeout(deadline_for_cycle(me->size));
    int next = (me->rank + 1) % me->size;
    double start = job_now();
    job_meet();
    hocket_status status =
        me->variant == SEND ? hocket_send(me->comm, content.data, content.bytes, HOCKET_U8, next, 0, &opts)
                            : hocket_recv(me->comm, content.data, content.bytes, HOCKET_U8, next, 0, &opts);
    CHECK(strstr(hocket_last_error(), me->variant == SEND ? "send" : "rec"));
    check_deadlock(me, status, start, me->size);
    message_expect_blank(&content);
}

static void a_collective_against_a_receive_is_a_deadlock(job_rank *me)
{
    hocket_opts opts = opts_with_timeout(DEADLINE);
    double start = job_now();
    job_meet();
    hocket_status status = me->rank == 1 ? hocket_recv(me->comm, NULL, 0, HOCKET_U8, 0, 0, &opts)
                                         : hocket_barrier(me->comm, &opts);
    check_deadlock(me, status, start, 2);
}

/* ---- The interrupt hook ---- */

static int interrupt_after_countdown(void *context)
{
    int *calls_left = context;
    return *calls_left > 0 && --*calls_left == 0;
}

static void the_hook_interrupts_a_wait_without_deadline(job_rank *me)
{
    int calls_left = 0;
    hocket_config config = HOCKET_CONFIG_INIT;
    config.timeout = HOCKET_NEVER;
    config.interrupt = interrupt_after_countdown;
    config.interrupt_context = &calls_left;
    CHECK_OK(hocket_init(&config, &me->comm));
    job_meet();
    if (me->rank != ABSENT) {
        calls_left = me->rank == 1 ? 3 : 0;
        hocket_request *request = NULL;
        hocket_opts opts = opts_with_request(me->variant == WAITED ? &request : NULL);
        double start = job_now();
        hocket_status status = hocket_barrier(me->comm, &opts);
        CHECK_STATUS(request ? hocket_wait(request) : status, HOCKET_ERR_ABORTED);
        CHECK(job_now() - start < PROMPT_SECONDS);
        check_failure(me->comm, HOCKET_ERR_ABORTED, 1);
    }
    job_meet();
}

static const struct CMUnitTest TESTS[] = {
    JOB_TEST(a_rank_that_skips_a_call_is_named, .size = 3, .variant = BLOCKING),
    JOB_TEST(a_rank_that_skips_a_call_is_named, .size = 4, .variant = WAITED,
             .settings = "HOCKET_ALGORITHM=pairwise", .slow_across_hosts = true),
    JOB_TEST(a_rank_that_skips_a_call_is_named, .size = 3, .variant = POLLED, .slow_across_hosts = true),
    JOB_TEST(a_frozen_rank_is_told_from_one_that_skips, .size = 3, .killed = 1 << ABSENT,
             .variant = FROZEN_OUTSIDE),
    JOB_TEST(a_frozen_rank_is_told_from_one_that_skips, .size = 3, .killed = 1 << ABSENT,
             .variant = FROZEN_IN_A_WAIT, .slow_across_hosts = true),
    JOB_TEST(all_absent_ranks_are_listed, .size = 33),
    JOB_TEST(blame_goes_to_the_end_of_a_chain, .size = 3),
    JOB_TEST(other_calls_have_deadlines_too, .size = 2, .variant = SEND),
    JOB_TEST(other_calls_have_deadlines_too, .size = 2, .variant = RECV),
    JOB_TEST(other_calls_have_deadlines_too, .size = 2, .variant = RECV_FROM_ANY),
    JOB_TEST(other_calls_have_deadlines_too, .size = 2, .variant = BATCH, .slow_across_hosts = true),
    JOB_TEST(other_calls_have_deadlines_too, .size = 2, .variant = ALLOC),
    JOB_TEST(a_request_that_nobody_polls_expires, .size = 2),
    JOB_TEST(a_slow_rank_earns_one_warning_and_no_failure, .size = 2, .variant = true,
             .slow_across_hosts = true),
    JOB_TEST(a_slow_rank_earns_one_warning_and_no_failure, .size = 2, .variant = false,
             .settings = "HOCKET_LOG=error", .slow_across_hosts = true),
    JOB_TEST(a_call_may_outwait_its_communicators_timeout, .size = 2, .settings = "HOCKET_TIMEOUT=1",
             .slow_across_hosts = true),
    JOB_TEST(a_ring_of_blocking_transfers_is_a_deadlock, .size = 2, .variant = SEND),
    JOB_TEST(a_ring_of_blocking_transfers_is_a_deadlock, .size = 3, .variant = RECV),
    JOB_TEST(a_ring_of_blocking_transfers_is_a_deadlock, .size = 33, .variant = RECV,
             .slow_across_hosts = true),
    JOB_TEST(a_collective_against_a_receive_is_a_deadlock, .size = 3),
    JOB_TEST(the_hook_interrupts_a_wait_without_deadline, .size = 3, .no_init = true, .variant = BLOCKING),
    JOB_TEST(the_hook_interrupts_a_wait_without_deadline, .size = 3, .no_init = true, .variant = WAITED),
};

JOB_MAIN(TESTS)
