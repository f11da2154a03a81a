/* Orders of events that the random trials hit only now and then, arranged on purpose. */
#include "library/failure.h"
#include "library/trial.h"

#include <signal.h>

static void wake_until(int rank, int posts)
{
    for (; job_posts() < posts; job_sleep(0.01))
        CHECK(kill(job_pid(rank), SIGCONT) == 0);
}

/* Rank 0 waits for rank 1, which waits for the frozen rank 2 in another group and gives up first. */
static void a_rank_that_has_just_timed_out_is_not_the_root(job_rank *me)
{
    hocket_comm *part;
    CHECK_OK(hocket_split(me->comm, me->rank ? 0 : -1, 0, NULL, &part));
    job_meet();
    hocket_opts opts = opts_with_timeout(me->rank ? 1.5 : 2);
    if (me->rank == 0) {
        CHECK_STATUS(hocket_recv(me->comm, NULL, 0, HOCKET_U8, 1, 0, &opts), HOCKET_ERR_TIMEOUT);
        check_blame(HOCKET_ERR_TIMEOUT, 2);
        wake_until(2, 1);
    } else if (me->rank == 1) {
        CHECK_STATUS(hocket_barrier(part, &opts), HOCKET_ERR_TIMEOUT);
    } else {
        raise(SIGSTOP);
        job_post();
    }
    job_meet();
    CHECK_OK(hocket_destroy(part));
}

/* Rank 0 would take a message from anyone, rank 1 included, which waits for rank 0 and the frozen rank 2. */
static void a_receive_from_any_source_closes_no_false_cycle(job_rank *me)
{
    hocket_opts opts = opts_with_timeout(1.5);
    if (me->rank == 2) {
        raise(SIGSTOP);
        job_post();
    } else {
        CHECK_STATUS(me->rank ? hocket_barrier(me->comm, &opts)
                              : hocket_recv(me->comm, NULL, 0, HOCKET_U8, HOCKET_ANY_SOURCE, 0, &opts),
                     HOCKET_ERR_TIMEOUT);
        check_blame(HOCKET_ERR_TIMEOUT, 2);
        wake_until(2, 1);
    }
    job_meet();
}

/* The last rank never joins. It stops the leader across the deadline, for long enough that all which the
 * leader had read of the others looks old. */
static void a_leader_that_is_held_up_leaves_no_survivor_out(job_rank *me)
{
    hocket_config config = HOCKET_CONFIG_INIT;
    config.timeout = 1.5;
    hocket_comm *survivors;
    if (me->rank == me->size - 1) {
        job_sleep(config.timeout - 0.4);
        CHECK(kill(job_pid(0), SIGSTOP) == 0);
        job_sleep(0.7);
        CHECK(kill(job_pid(0), SIGCONT) == 0);
    } else {
        CHECK_OK(hocket_shrink(me->comm, &config, &survivors));
        CHECK_EQUAL(hocket_size(survivors), me->size - 1);
        CHECK_OK(hocket_barrier(survivors, NULL));
        CHECK_OK(hocket_destroy(survivors));
    }
    job_meet();
}

static const struct CMUnitTest TESTS[] = {
    JOB_TEST(a_rank_that_has_just_timed_out_is_not_the_root, .size = 3, .hosts = "aab"),
    JOB_TEST(a_receive_from_any_source_closes_no_false_cycle, .size = 3, .hosts = ONE_HOST),
    JOB_TEST(a_leader_that_is_held_up_leaves_no_survivor_out, .size = 4, .hosts = OVER_TCP),
};

JOB_MAIN(TESTS)
