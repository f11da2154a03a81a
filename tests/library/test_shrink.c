/* The survivors of a failure get one communicator, and nobody else gets a second. */
#include "failure.h"
#include "message.h"
#include "trial.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const double DEADLINE = 1.5;

static bool is_in(uint64_t ranks, int rank)
{
    return ranks >> rank & 1;
}

static hocket_status shrink_within(hocket_comm *comm, double seconds, hocket_comm **survivors)
{
    hocket_config config = HOCKET_CONFIG_INIT;
    config.timeout = seconds;
    return hocket_shrink(comm, &config, survivors);
}

/* Replaces me->comm with the survivors, which must be all but `lost`, and must work. */
static void adopt(job_rank *me, hocket_comm *survivors, uint64_t lost)
{
    int old_rank = hocket_rank(me->comm), rank = 0;
    for (int old = 0; old < hocket_size(me->comm); old++)
        if (!is_in(lost, old))
            CHECK_EQUAL(hocket_former_rank(survivors, rank++), old);
    CHECK_EQUAL(hocket_size(survivors), rank);
    CHECK_EQUAL(hocket_former_rank(survivors, hocket_rank(survivors)), old_rank);
    CHECK_EQUAL(hocket_former_rank(survivors, rank), -1);
    CHECK_OK(hocket_destroy(me->comm));
    me->comm = survivors;
    trial_run_all(survivors, 1000, 7);
}

static void shrink_and_adopt(job_rank *me, double seconds, uint64_t lost)
{
    hocket_comm *survivors;
    CHECK_OK(shrink_within(me->comm, seconds, &survivors));
    adopt(me, survivors, lost);
}

/* ---- Deaths. With no deadline, since nobody is left to wait for. ---- */

static void the_dead_are_left_out(job_rank *me)
{
    for (int made = 0; made < 3; made++)
        CHECK_OK(hocket_barrier(me->comm, NULL));
    job_meet();
    if (is_in((uint64_t)me->variant, me->rank))
        raise(SIGKILL);
    CHECK_STATUS(hocket_barrier(me->comm, NULL), HOCKET_ERR_PEER_LOST);
    char error[2048];
    snprintf(error, sizeof error, "%s", hocket_last_error());
    hocket_comm *survivors, *again;
    CHECK_OK(shrink_within(me->comm, HOCKET_NEVER, &survivors));
    CHECK(strcmp(hocket_last_error(), error) == 0);
    CHECK_EQUAL(hocket_calls_completed(survivors), 3);
    CHECK_STATUS(hocket_barrier(me->comm, NULL), HOCKET_ERR_PEER_LOST);
    CHECK_STATUS(hocket_shrink(me->comm, NULL, &again), HOCKET_ERR_ARGUMENT);
    CHECK_ERROR_SAYS("shrunk already");
    adopt(me, survivors, (uint64_t)me->variant);
}

static void ranks_die_one_by_one(job_rank *me)
{
    while (hocket_size(me->comm) > 1) {
        job_post();
        int round = me->size - hocket_size(me->comm) + 1;
        job_await(round * me->size - round * (round - 1) / 2);
        if (hocket_rank(me->comm) == 0)
            raise(SIGKILL);
        CHECK_STATUS(hocket_barrier(me->comm, NULL), HOCKET_ERR_PEER_LOST);
        shrink_and_adopt(me, HOCKET_NEVER, 1);
    }
}

static int die_on_third_call(void *calls)
{
    if (++*(int *)calls == 3)
        raise(SIGKILL);
    return 0;
}

/* The variant is the rank that joins and then dies, before the last one has come. */
static void a_rank_dies_during_the_shrink(job_rank *me)
{
    int calls = 0, last = me->size - 1;
    job_meet();
    if (me->rank == 2)
        raise(SIGKILL);
    CHECK_STATUS(hocket_barrier(me->comm, NULL), HOCKET_ERR_PEER_LOST);
    if (me->rank == last)
        job_await_exit(me->variant);
    hocket_config config = HOCKET_CONFIG_INIT;
    config.timeout = HOCKET_NEVER;
    config.interrupt = me->rank == me->variant ? die_on_third_call : NULL;
    config.interrupt_context = &calls;
    hocket_comm *survivors;
    CHECK_OK(hocket_shrink(me->comm, &config, &survivors));
    adopt(me, survivors, 1 << 2 | 1 << me->variant);
}

static void a_rank_that_left_is_not_waited_for(job_rank *me)
{
    job_meet();
    if (me->rank == 0) {
        CHECK_OK(hocket_destroy(me->comm));
        me->comm = NULL;
        job_await(me->size - 1);
        return;
    }
    shrink_and_adopt(me, HOCKET_NEVER, 1);
    job_post();
}

/* ---- Ranks that are alive ---- */

static void all_recover_from_a_mismatch(job_rank *me)
{
    int32_t values[2] = {0};
    CHECK_OK(hocket_barrier(me->comm, NULL));
    job_meet();
    CHECK_STATUS(
        hocket_allreduce(me->comm, values, values, 1 + (me->rank == 2), HOCKET_I32, HOCKET_SUM, NULL),
        HOCKET_ERR_MISMATCH);
    hocket_config config = HOCKET_CONFIG_INIT;
    config.transport = me->variant ? "tcp" : NULL;
    hocket_comm *survivors;
    CHECK_OK(hocket_shrink(me->comm, &config, &survivors));
    CHECK_EQUAL(hocket_calls_completed(survivors), 1);
    if (me->variant)
        CHECK_TEXT(hocket_describe(survivors), "over tcp");
    adopt(me, survivors, 0);
}

static void a_shrink_ends_the_others_calls(job_rank *me)
{
    job_meet();
    if (me->rank != 1) {
        CHECK_STATUS(hocket_barrier(me->comm, NULL), HOCKET_ERR_ABORTED);
        CHECK_ERROR_SAYS("hocket_shrink");
        check_blame(HOCKET_ERR_ABORTED, 1);
    }
    shrink_and_adopt(me, HOCKET_NEVER, 0);
}

enum { LATE, FROZEN, FROZEN_IN_THE_SHRINK, FROZEN_PAST_THE_OTHERS_EXIT };

static int freeze_once(void *calls)
{
    if (++*(int *)calls == 3) {
        job_post();
        raise(SIGSTOP);
    }
    return 0;
}

static void miss_the_shrink(job_rank *me)
{
    int calls = 0;
    hocket_config config = HOCKET_CONFIG_INIT;
    config.interrupt = me->variant == FROZEN_IN_THE_SHRINK ? freeze_once : NULL;
    config.interrupt_context = &calls;
    if (me->variant != FROZEN_IN_THE_SHRINK)
        job_post();
    if (me->variant == LATE) {
        job_await(me->size);
    } else if (me->variant == FROZEN_PAST_THE_OTHERS_EXIT) {
        pid_t sleeper = getpid();
        if (job_fork() == 0) {
            for (int rank = 1; rank < me->size; rank++)
                job_await_exit(rank);
            _exit(kill(sleeper, SIGCONT));
        }
        raise(SIGSTOP);
        CHECK(wait(NULL) > 0);
    } else if (me->variant == FROZEN) {
        raise(SIGSTOP);
    }
    hocket_comm *survivors = me->comm;
    for (int time = 0; time < 2; time++) {
        CHECK_STATUS(hocket_shrink(me->comm, &config, &survivors), HOCKET_ERR_ABORTED);
        CHECK_ERROR_SAYS("was left out");
        CHECK(!survivors);
    }
}

/* It is rank 0, which would otherwise lead. */
static void a_rank_that_misses_the_deadline_is_left_out(job_rank *me)
{
    job_meet();
    if (me->rank == 0) {
        miss_the_shrink(me);
        return;
    }
    job_await(1);
    job_sleep(0.1);
    double start = job_now();
    shrink_and_adopt(me, DEADLINE, 1);
    CHECK(me->rank != 1 || job_now() - start > DEADLINE / 2);
    if (me->variant == FROZEN_PAST_THE_OTHERS_EXIT)
        _exit(0);
    job_post();
    job_await(me->size);
    if (me->rank == 1)
        CHECK(kill(job_pid(0), SIGCONT) == 0);
}

/* Rank 0 invites a long message from each of the others while they are stopped, and then stops in its turn.
 * So its sockets fill up, and have no room for a farewell. */
static void a_rank_with_full_sockets_is_left_out(job_rank *me)
{
    static char data[2][32 * MIB];
    hocket_request *requests[2];
    hocket_opts opts = opts_with_request(requests);
    if (me->rank != 0) {
        CHECK_OK(hocket_send(me->comm, data[0], sizeof data[0], HOCKET_U8, 0, 0, &opts));
        CHECK_OK(hocket_send(me->comm, NULL, 0, HOCKET_U8, 0, 1, NULL));
        job_post();
        raise(SIGSTOP);
        job_post();
        job_sleep(0.3);
        shrink_and_adopt(me, DEADLINE / 2, 1);
        _exit(0);
    }
    job_await(2);
    job_sleep(0.2);
    for (int peer = 1; peer <= 2; peer++) {
        CHECK_OK(hocket_recv(me->comm, NULL, 0, HOCKET_U8, peer, 1, NULL));
        opts.request = &requests[peer - 1];
        CHECK_OK(hocket_recv(me->comm, data[peer - 1], sizeof data[0], HOCKET_U8, peer, 0, &opts));
    }
    if (job_fork() == 0) {
        job_sleep(0.2);
        for (int peer = 1; peer <= 2; peer++)
            while (kill(job_pid(peer), SIGCONT) == 0 && !job_has_posts(2 + peer))
                job_sleep(0.01);
        job_await_exit(1);
        job_await_exit(2);
        _exit(kill(job_pid(0), SIGCONT));
    }
    raise(SIGSTOP);
    CHECK(wait(NULL) > 0);
    hocket_comm *survivors;
    CHECK_STATUS(hocket_shrink(me->comm, NULL, &survivors), HOCKET_ERR_ABORTED);
    CHECK_ERROR_SAYS("was left out");
    CHECK(hocket_wait(requests[0]) != HOCKET_OK);
    CHECK(hocket_wait(requests[1]) != HOCKET_OK);
}

static void half_is_no_majority_but_may_try_again(job_rank *me)
{
    job_meet();
    if (me->rank % 2) {
        hocket_comm *survivors = me->comm;
        CHECK_STATUS(shrink_within(me->comm, DEADLINE, &survivors), HOCKET_ERR_TIMEOUT);
        CHECK_ERROR_SAYS("no majority");
        check_blame(HOCKET_ERR_TIMEOUT, 0);
        CHECK(!survivors);
    }
    job_meet();
    shrink_and_adopt(me, HOCKET_NEVER, 0);
}

/* ---- Refusals ---- */

static void choices_must_agree(job_rank *me)
{
    hocket_config config = HOCKET_CONFIG_INIT;
    hocket_comm *survivors;
    CHECK_STATUS(hocket_shrink(NULL, NULL, &survivors), HOCKET_ERR_ARGUMENT);
    CHECK_STATUS(hocket_shrink(me->comm, NULL, NULL), HOCKET_ERR_ARGUMENT);
    config.transport = "pigeon";
    CHECK_STATUS(hocket_shrink(me->comm, &config, &survivors), HOCKET_ERR_ARGUMENT);
    CHECK_EQUAL(hocket_former_rank(me->comm, 0), -1);
    CHECK_OK(hocket_barrier(me->comm, NULL));
    job_meet();

    config.transport = NULL;
    config.custom_allreduce = me->rank == 2 ? "off" : "auto";
    CHECK_STATUS(hocket_shrink(me->comm, &config, &survivors), HOCKET_ERR_MISMATCH);
    CHECK_ERROR_SAYS("HOCKET_CUSTOM_ALLREDUCE");
    check_blame(HOCKET_ERR_MISMATCH, 2);
    shrink_and_adopt(me, HOCKET_NEVER, 0);
}

/* No machine that runs these tests has an NPU. */
static void a_missing_back_end_may_be_replaced(job_rank *me)
{
    hocket_config config = HOCKET_CONFIG_INIT;
    config.backend = "hccl";
    hocket_comm *survivors;
    CHECK_STATUS(hocket_shrink(me->comm, &config, &survivors), HOCKET_ERR_UNSUPPORTED);
    CHECK_ERROR_SAYS("cannot run the hccl back end");
    check_blame(HOCKET_ERR_UNSUPPORTED, 0);
    shrink_and_adopt(me, HOCKET_NEVER, 0);
}

enum { BY_ABORT, BY_CLOSE, BY_HOOK };

static void *end_the_wait(void *argument)
{
    const job_rank *me = argument;
    hocket_comm *second;
    job_await(1);
    CHECK_STATUS(hocket_shrink(me->comm, NULL, &second), HOCKET_ERR_ARGUMENT);
    CHECK_ERROR_SAYS("another thread");
    if (me->variant != BY_HOOK)
        CHECK_OK(me->variant == BY_ABORT ? hocket_abort(me->comm) : hocket_close(me->comm));
    job_post();
    return NULL;
}

static int say_that_it_waits(void *context)
{
    const job_rank *me = context;
    if (!job_has_posts(1))
        job_post();
    return me->variant == BY_HOOK && job_has_posts(2);
}

static void a_shrink_can_be_ended(job_rank *me)
{
    job_meet();
    if (me->rank == 0) {
        hocket_config config = HOCKET_CONFIG_INIT;
        config.timeout = HOCKET_NEVER;
        config.interrupt = say_that_it_waits;
        config.interrupt_context = me;
        pthread_t thread;
        hocket_comm *survivors;
        CHECK(pthread_create(&thread, NULL, end_the_wait, me) == 0);
        CHECK_STATUS(hocket_shrink(me->comm, &config, &survivors), HOCKET_ERR_ABORTED);
        check_blame(HOCKET_ERR_ABORTED, 0);
        CHECK(pthread_join(thread, NULL) == 0);
    }
    job_meet();
}

static const struct CMUnitTest TESTS[] = {
    JOB_TEST(the_dead_are_left_out, .size = 2, .variant = 1, .killed = 1),
    JOB_TEST(the_dead_are_left_out, .size = 3, .variant = 4, .killed = 4),
    JOB_TEST(the_dead_are_left_out, .size = 6, .variant = 0x2f, .killed = 0x2f),
    JOB_TEST(the_dead_are_left_out, .size = 20, .variant = 0x10101, .killed = 0x10101,
             .settings = "HOCKET_RANKS_PER_ROOT=8"),
    JOB_TEST(ranks_die_one_by_one, .size = 5, .killed = 0xf),
    JOB_TEST(a_rank_dies_during_the_shrink, .size = 5, .variant = 0, .killed = 0x5),
    JOB_TEST(a_rank_dies_during_the_shrink, .size = 5, .variant = 3, .killed = 0xc),
    JOB_TEST(a_rank_that_left_is_not_waited_for, .size = 3),
    JOB_TEST(all_recover_from_a_mismatch, .size = 4, .variant = false),
    JOB_TEST(all_recover_from_a_mismatch, .size = 3, .variant = true),
    JOB_TEST(a_shrink_ends_the_others_calls, .size = 3),
    JOB_TEST(a_rank_that_misses_the_deadline_is_left_out, .size = 3, .variant = LATE,
             .slow_across_hosts = true),
    JOB_TEST(a_rank_that_misses_the_deadline_is_left_out, .size = 4, .variant = FROZEN,
             .slow_across_hosts = true),
    JOB_TEST(a_rank_that_misses_the_deadline_is_left_out, .size = 3, .variant = FROZEN_IN_THE_SHRINK),
    JOB_TEST(a_rank_that_misses_the_deadline_is_left_out, .size = 6, .variant = FROZEN_PAST_THE_OTHERS_EXIT),
    JOB_TEST(a_rank_with_full_sockets_is_left_out, .size = 3, .hosts = "tcp"),
    JOB_TEST(half_is_no_majority_but_may_try_again, .size = 4),
    JOB_TEST(choices_must_agree, .size = 3),
    JOB_TEST(a_missing_back_end_may_be_replaced, .size = 3),
    JOB_TEST(a_shrink_can_be_ended, .size = 2, .variant = BY_ABORT),
    JOB_TEST(a_shrink_can_be_ended, .size = 2, .variant = BY_CLOSE),
    JOB_TEST(a_shrink_can_be_ended, .size = 2, .variant = BY_HOOK),
};

JOB_MAIN(TESTS)
