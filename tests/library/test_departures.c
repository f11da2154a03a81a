/* Ranks that die, exit, destroy their communicator or abort it. */
#include "failure.h"
#include "message.h"
#include "trial.h"

#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { LEAVER = 2 };
enum { KILLED, EXITS, DESTROYS };
#define NO_DEADLINE "HOCKET_TIMEOUT=never"

/* One that destroys stays alive until the others have finished, so that its exit is not what they see. */
static void leave(job_rank *me)
{
    if (me->variant == KILLED)
        raise(SIGKILL);
    if (me->variant == EXITS)
        _exit(0);
    CHECK_OK(hocket_destroy(me->comm));
    me->comm = NULL;
    job_post();
    for (int rank = 0; rank < me->size; rank++)
        if (rank != me->rank)
            job_await_exit(rank);
}

static void await_leaver(const job_rank *me)
{
    if (me->variant == DESTROYS)
        job_await(1);
    else
        job_await_exit(LEAVER);
    /* Long enough for the library to have noticed. */
    job_sleep(0.2);
}

static void waiters_learn_at_once(job_rank *me)
{
    CHECK_OK(hocket_barrier(me->comm, NULL));
    if (me->rank == LEAVER) {
        job_sleep(0.1);
        leave(me);
        return;
    }
    trial_plan plan = trial_plain(ALLREDUCE, 100000);
    trial *attempt = trial_new(me->comm, &plan);
    hocket_request *request = NULL;
    hocket_opts opts = opts_with_request(me->rank == 0 ? &request : NULL);
    double start = job_now();
    hocket_status status = trial_start(attempt, &opts);
    CHECK_STATUS(request ? hocket_wait(request) : status, HOCKET_ERR_PEER_LOST);
    CHECK(job_now() - start < PROMPT_SECONDS);
    trial_expect_any_output(attempt);
    CHECK_ERROR_SAYS("allreduce");
    CHECK_EQUAL(last_failure().call_number, 2);
    CHECK_EQUAL(last_failure().rank_count, 1);
    check_failure(me->comm, HOCKET_ERR_PEER_LOST, LEAVER);
}

/* A timer strikes wherever this rank then is. */
static void die_soon(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    timer_t timer;
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 30000000}, NULL) == 0);
}

/* The survivors leave as soon as they know, and none of them may take the blame. */
static void a_death_in_mid_call_is_reported(job_rank *me)
{
    int victim = me->variant;
    pool shared = {.bytes = 16 * MIB};
    CHECK_OK(hocket_alloc(me->comm, shared.bytes, &shared.base, NULL));
    for (uint64_t round = 0;; round++) {
        if (me->rank == victim && round == 3)
            die_soon();
        trial_plan plan =
            trial_mixed(me->comm, (collective)(hash_of(round, 0) % COLLECTIVE_COUNT), MIB, round);
        plan.pool = &shared;
        plan.pooled = SOMETIMES;
        trial *attempt = trial_new(me->comm, &plan);
        hocket_status status = trial_start(attempt, NULL);
        if (status != HOCKET_OK) {
            CHECK_STATUS(status, HOCKET_ERR_PEER_LOST);
            trial_expect_any_output(attempt);
            break;
        }
        trial_expect_result(attempt);
    }
    check_failure(me->comm, HOCKET_ERR_PEER_LOST, victim);
}

static void only_calls_that_need_the_leaver_fail(job_rank *me)
{
    if (me->rank == LEAVER) {
        for (int i = 0; i < 3; i++)
            send_seeded(me->comm, (size_t)HOCKET_EAGER_BYTES >> 6 * i, i, 0, i);
        leave(me);
        return;
    }
    await_leaver(me);
    CHECK_OK(hocket_comm_status(me->comm));
    if (me->rank == 1) {
        job_sleep(0.2);
        send_seeded(me->comm, MIB, 7, 0, 7);
        CHECK_STATUS(hocket_recv(me->comm, NULL, 0, HOCKET_U8, 0, 0, NULL), HOCKET_ERR_PEER_LOST);
    } else {
        for (int i = 2; i >= 0; i--)
            recv_seeded(me->comm, (size_t)HOCKET_EAGER_BYTES >> 6 * i, i, LEAVER, i);
        recv_seeded(me->comm, MIB, 7, me->variant == DESTROYS ? HOCKET_ANY_SOURCE : 1, 7);
        CHECK_OK(hocket_comm_status(me->comm));
        job_sleep(0.1);
        CHECK_STATUS(hocket_recv(me->comm, NULL, 0, HOCKET_U8, LEAVER, 0, NULL), HOCKET_ERR_PEER_LOST);
    }
    check_failure(me->comm, HOCKET_ERR_PEER_LOST, LEAVER);
}

static void a_send_that_waits_for_the_leaver_fails(job_rank *me)
{
    if (me->rank == LEAVER) {
        job_sleep(0.1);
        leave(me);
        return;
    }
    message content = message_blank(MIB);
    CHECK_STATUS(hocket_send(me->comm, content.data, MIB, HOCKET_U8, LEAVER, 0, NULL), HOCKET_ERR_PEER_LOST);
    check_failure(me->comm, HOCKET_ERR_PEER_LOST, LEAVER);
    message_free(&content);
}

/* The dead rank may be the one that was to send, and an idle server must hear of it. */
static void a_receive_from_anybody_fails_when_anybody_dies(job_rank *me)
{
    if (me->rank == LEAVER)
        leave(me);
    if (me->rank == 1) {
        job_await_exit(0);
        return;
    }
    CHECK_STATUS(hocket_recv(me->comm, NULL, 0, HOCKET_U8, HOCKET_ANY_SOURCE, 0, NULL), HOCKET_ERR_PEER_LOST);
    check_failure(me->comm, HOCKET_ERR_PEER_LOST, LEAVER);
}

static void a_receive_from_anybody_fails_when_nobody_is_left(job_rank *me)
{
    if (me->rank != 0)
        return;
    hocket_opts opts = opts_with_timeout(2 * PROMPT_SECONDS);
    CHECK_STATUS(hocket_recv(me->comm, NULL, 0, HOCKET_U8, HOCKET_ANY_SOURCE, 0, &opts),
                 HOCKET_ERR_PEER_LOST);
}

/* The rank that finishes first destroys at once, while the others may still be reading its data. */
static void a_rank_that_finished_its_part_may_leave(job_rank *me)
{
    for (int round = 0; round < 3 * COLLECTIVE_COUNT; round++) {
        pool shared = {.bytes = 4 * MIB};
        CHECK_OK(hocket_init(NULL, &me->comm));
        CHECK_OK(hocket_alloc(me->comm, shared.bytes, &shared.base, NULL));
        trial_plan plan = trial_mixed(me->comm, (collective)(round / 3), round % 3 ? 300 * KIB : 8, round);
        plan.pool = &shared;
        plan.pooled = round % 3 == 2 ? ALWAYS : NEVER;
        trial_run(me->comm, &plan);
        CHECK_OK(hocket_destroy(me->comm));
        me->comm = NULL;
    }
}

static void a_death_spares_parts_without_that_rank(job_rank *me)
{
    hocket_comm *part = NULL;
    CHECK_OK(hocket_split(me->comm, me->rank / 2, -me->rank, NULL, &part));
    job_meet();
    if (me->rank == LEAVER)
        leave(me);
    CHECK_STATUS(hocket_barrier(me->comm, NULL), HOCKET_ERR_PEER_LOST);
    if (me->rank < 2) {
        trial_run_all(part, 10 * KIB, 1);
    } else {
        CHECK_STATUS(hocket_barrier(part, NULL), HOCKET_ERR_PEER_LOST);
        hocket_failure failure = last_failure();
        CHECK(failure.rank == 1 && failure.pid == job_pid(LEAVER));
    }
    CHECK_OK(hocket_destroy(part));
}

static void abort_ends_every_call_on_every_rank(job_rank *me)
{
    message content = message_blank(MIB);
    hocket_request *pending = start_recv(me->comm, &content, HOCKET_ANY_SOURCE, 5);
    job_meet();
    if (me->rank == LEAVER) {
        job_sleep(0.1);
        CHECK_OK(hocket_abort(me->comm));
        CHECK_OK(hocket_abort(me->comm));
    } else if (me->rank == 0) {
        CHECK_STATUS(hocket_barrier(me->comm, NULL), HOCKET_ERR_ABORTED);
    } else if (me->rank == 1) {
        CHECK_STATUS(hocket_send(me->comm, content.data, MIB, HOCKET_U8, 0, 0, NULL), HOCKET_ERR_ABORTED);
    }
    CHECK_STATUS(hocket_wait(pending), HOCKET_ERR_ABORTED);
    check_failure(me->comm, HOCKET_ERR_ABORTED, LEAVER);
    message_expect_blank(&content);
}

/* Of two ranks, one that has finished has given all that the other needs. */
static void a_call_whose_data_is_all_there_outlives_an_abort(job_rank *me)
{
    for (int round = 0; round < 4 * COLLECTIVE_COUNT; round++) {
        trial_plan plan = trial_mixed(me->comm, (collective)(round / 4), round % 4 < 2 ? 8 : MIB, round);
        trial *attempt = trial_new(me->comm, &plan);
        CHECK_OK(trial_start(attempt, NULL));
        if (me->rank == round % 2)
            CHECK_OK(hocket_abort(me->comm));
        trial_expect_result(attempt);
        job_restart(me, NULL);
    }
}

static void the_first_failure_is_the_one_that_lasts(job_rank *me)
{
    float value = 0;
    CHECK_STATUS(hocket_allreduce(me->comm, &value, &value, me->rank == 1, HOCKET_F32, HOCKET_SUM, NULL),
                 HOCKET_ERR_MISMATCH);
    if (me->rank == LEAVER)
        leave(me);
    await_leaver(me);
    hocket_abort(me->comm);
    CHECK_STATUS(hocket_barrier(me->comm, NULL), HOCKET_ERR_MISMATCH);
    check_failure(me->comm, HOCKET_ERR_MISMATCH, 1);
}

static void record_status(void *context, hocket_status status)
{
    hocket_status *record = context;
    CHECK_OK(*record);
    *record = status;
}

static void destroy_ends_pending_requests_and_waits_for_nobody(job_rank *me)
{
    if (me->rank == 1) {
        job_await(1);
        /* The send's buffer is gone, so its receive cannot succeed. */
        message content = message_blank(MIB);
        CHECK_STATUS(hocket_recv(me->comm, content.data, MIB, HOCKET_U8, 0, 0, NULL), HOCKET_ERR_PEER_LOST);
        check_blame(HOCKET_ERR_PEER_LOST, 0);
        message_free(&content);
        return;
    }
    message sent = message_new(MIB, 1), received = message_blank(MIB);
    hocket_request *requests[5] = {start_send(me->comm, &sent, 1, 0), start_recv(me->comm, &received, 1, 0)};
    send_seeded(me->comm, 8, 1, 0, 9);
    message finished = message_blank(8);
    hocket_request *done_before = start_recv(me->comm, &finished, 0, 9);
    int done = 0;
    CHECK_OK(hocket_wait_for(done_before, HOCKET_NEVER, &done));
    for (size_t i = 2; i < COUNT_OF(requests); i++) {
        hocket_opts opts = opts_with_request(&requests[i]);
        CHECK_OK(hocket_barrier(me->comm, &opts));
    }
    hocket_status heard = HOCKET_OK;
    hocket_opts opts = HOCKET_OPTS_INIT;
    opts.callback = record_status;
    opts.callback_context = &heard;
    CHECK_OK(hocket_barrier(me->comm, &opts));

    double start = job_now();
    CHECK_OK(hocket_destroy(me->comm));
    me->comm = NULL;
    CHECK(job_now() - start < PROMPT_SECONDS);
    message_free(&sent);
    message_expect_blank(&received);
    job_post();
    CHECK_STATUS(heard, HOCKET_ERR_ABORTED);
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        done = 0;
        CHECK_STATUS(hocket_test(requests[i], &done), HOCKET_ERR_ABORTED);
        CHECK(done);
        CHECK_STATUS(hocket_wait(requests[i]), HOCKET_ERR_ABORTED);
    }
    CHECK_OK(hocket_wait(done_before));
    message_expect(&finished, 1);
}

/* Rank 1 is frozen in mid-call while rank 0 gives up and overwrites memory that it was to read directly. */
static void an_abandoned_call_never_delivers_wrong_data(job_rank *me)
{
    for (int round = 0; round < 2 * COLLECTIVE_COUNT; round++) {
        pool shared = {.bytes = 5 * MIB};
        CHECK_OK(hocket_alloc(me->comm, shared.bytes, &shared.base, NULL));
        trial_plan plan = trial_plain((collective)(round / 2), (round % 2 ? MIB : 64 * KIB) / sizeof(float));
        plan.pool = &shared;
        plan.pooled = ALWAYS;
        trial *attempt = trial_new(me->comm, &plan);
        hocket_request *request = NULL;
        hocket_opts opts = opts_with_request(&request);
        if (me->rank == 1)
            CHECK_OK(trial_start(attempt, &opts));
        job_meet();
        if (me->rank == 0) {
            CHECK(kill(job_pid(1), SIGSTOP) == 0);
            job_sleep(0.005);
            CHECK_OK(trial_start(attempt, &opts));
            int done = 0;
            CHECK_OK(hocket_wait_for(request, 0.005, &done));
            CHECK_OK(hocket_abort(me->comm));
        }
        hocket_status status = hocket_wait(request);
        CHECK(status == HOCKET_OK || status == HOCKET_ERR_ABORTED);
        (status == HOCKET_OK ? trial_expect_result : trial_expect_any_output)(attempt);
        memset(shared.base, 0, shared.bytes);
        if (me->rank == 0)
            CHECK(kill(job_pid(1), SIGCONT) == 0);
        job_restart(me, NULL);
    }
}

static void a_send_of_allocated_memory_ends_with_its_communicator(job_rank *me)
{
    message content = {.bytes = MIB};
    CHECK_OK(hocket_alloc(me->comm, content.bytes, (void **)&content.data, NULL));
    if (me->rank == 0) {
        hocket_request *request = start_send(me->comm, &content, 1, 0);
        CHECK_OK(hocket_destroy(me->comm));
        me->comm = NULL;
        CHECK_STATUS(hocket_wait(request), HOCKET_ERR_ABORTED);
    }
    job_meet();
    if (me->rank == 1) {
        CHECK_STATUS(hocket_recv(me->comm, content.data, MIB, HOCKET_U8, 0, 0, NULL), HOCKET_ERR_PEER_LOST);
        check_failure(me->comm, HOCKET_ERR_PEER_LOST, 0);
    }
}

static void a_death_among_splits_and_allocations_is_reported(job_rank *me)
{
    hocket_status status = HOCKET_OK;
    if (me->rank == me->variant)
        die_soon();
    double start = job_now();
    for (int round = 0; status == HOCKET_OK; round++) {
        void *memory = NULL;
        hocket_comm *part = NULL;
        status = round % 2 ? hocket_alloc(me->comm, KIB, &memory, NULL)
                           : hocket_split(me->comm, 0, 0, NULL, &part);
        if (part)
            CHECK_OK(hocket_destroy(part));
    }
    CHECK_STATUS(status, HOCKET_ERR_PEER_LOST);
    CHECK(job_now() - start < PROMPT_SECONDS);
    check_failure(me->comm, HOCKET_ERR_PEER_LOST, me->variant);
}

#define FOR_EACH_WAY_TO_LEAVE(function, ...)                                   \
    JOB_TEST(function, __VA_ARGS__, .variant = KILLED, .killed = 1 << LEAVER), \
        JOB_TEST(function, __VA_ARGS__, .variant = EXITS),                     \
        JOB_TEST(function, __VA_ARGS__, .variant = DESTROYS)

static const struct CMUnitTest TESTS[] = {
    FOR_EACH_WAY_TO_LEAVE(waiters_learn_at_once, .size = 3, .settings = NO_DEADLINE),
    JOB_TEST(waiters_learn_at_once, .size = 33, .killed = 1 << LEAVER),
    JOB_TEST(waiters_learn_at_once, .size = 4, .killed = 1 << LEAVER, .settings = "HOCKET_ALGORITHM=pairwise",
             .slow_across_hosts = true),
    JOB_TEST(a_death_in_mid_call_is_reported, .size = 2, .variant = 1, .killed = 1 << 1),
    JOB_TEST(a_death_in_mid_call_is_reported, .size = 3, .variant = 0, .killed = 1 << 0),
    JOB_TEST(a_death_in_mid_call_is_reported, .size = 5, .variant = 4, .killed = 1 << 4),
    FOR_EACH_WAY_TO_LEAVE(only_calls_that_need_the_leaver_fail, .size = 3),
    FOR_EACH_WAY_TO_LEAVE(a_send_that_waits_for_the_leaver_fails, .size = 3),
    JOB_TEST(a_receive_from_anybody_fails_when_anybody_dies, .size = 3, .killed = 1 << LEAVER,
             .settings = NO_DEADLINE),
    JOB_TEST(a_receive_from_anybody_fails_when_nobody_is_left, .size = 3),
    JOB_TEST(a_rank_that_finished_its_part_may_leave, .size = 3, .no_init = true,
             .prepare = job_pin_to_one_core),
    JOB_TEST(a_death_spares_parts_without_that_rank, .size = 4, .killed = 1 << LEAVER),
    JOB_TEST(abort_ends_every_call_on_every_rank, .size = 4, .settings = NO_DEADLINE),
    JOB_TEST(a_call_whose_data_is_all_there_outlives_an_abort, .size = 2, .hosts = ONE_HOST,
             .prepare = job_pin_to_one_core),
    JOB_TEST(the_first_failure_is_the_one_that_lasts, .size = 3, .killed = 1 << LEAVER),
    JOB_TEST(destroy_ends_pending_requests_and_waits_for_nobody, .size = 2),
    JOB_TEST(an_abandoned_call_never_delivers_wrong_data, .size = 2, .slow_across_hosts = true),
    JOB_TEST(a_send_of_allocated_memory_ends_with_its_communicator, .size = 2),
    JOB_TEST(a_death_among_splits_and_allocations_is_reported, .size = 3, .variant = 0, .killed = 1 << 0),
    JOB_TEST(a_death_among_splits_and_allocations_is_reported, .size = 5, .variant = 3, .killed = 1 << 3),
};

JOB_MAIN(TESTS)
