/* Jobs that are healthy but odd, which must not fail, and failures that are easy to pin on the wrong rank. */
#include "failure.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

static hocket_opts returning_at_once(hocket_request **request)
{
    hocket_opts opts = HOCKET_OPTS_INIT;
    opts.request = request;
    return opts;
}

static void a_rank_that_dies_waiting_is_named_while_another_is_late(job_rank *me)
{
    hocket_request *request;
    hocket_opts opts = returning_at_once(&request);
    if (me->rank == 2) {
        CHECK_OK(hocket_barrier(me->comm, &opts));
        raise(SIGKILL);
    }
    if (me->rank == 1)
        job_await(1);
    CHECK_STATUS(hocket_barrier(me->comm, NULL), HOCKET_ERR_PEER_LOST);
    check_blame(HOCKET_ERR_PEER_LOST, 2);
    job_post();
}

/* Rank 2 plays the terminal. */
static void time_spent_stopped_does_not_count(job_rank *me)
{
    hocket_comm *pair;
    hocket_config config = HOCKET_CONFIG_INIT;
    config.timeout = 2;
    CHECK_OK(hocket_split(me->comm, me->rank == 2 ? -1 : 0, 0, &config, &pair));
    job_meet();
    if (me->rank == 2) {
        job_sleep(0.2);
        CHECK(kill(job_pid(0), SIGSTOP) == 0);
        job_sleep(2.5);
        CHECK(kill(job_pid(0), SIGCONT) == 0);
        job_sleep(0.2);
        job_post();
        return;
    }
    if (me->rank == 1)
        job_await(1);
    CHECK_OK(hocket_barrier(pair, NULL));
    CHECK_OK(hocket_destroy(pair));
}

static int dawdle_once(void *calls)
{
    if (atomic_fetch_sub((atomic_int *)calls, 1) == 1) {
        job_post();
        job_sleep(2.5);
    }
    return 0;
}

static void a_slow_hook_is_not_a_slow_peer(job_rank *me)
{
    static atomic_int calls_until_slow;
    hocket_config config = HOCKET_CONFIG_INIT;
    config.interrupt = dawdle_once;
    config.interrupt_context = &calls_until_slow;
    job_restart(me, &config);
    hocket_opts opts = HOCKET_OPTS_INIT;
    opts.timeout = 2;
    int value = me->rank;
    if (me->rank == 1) {
        job_await(1);
        CHECK_OK(hocket_send(me->comm, &value, 1, HOCKET_I32, 0, 0, NULL));
    } else {
        calls_until_slow = 2;
        CHECK_OK(hocket_recv(me->comm, &value, 1, HOCKET_I32, 1, 0, &opts));
    }
    CHECK_EQUAL(value, 1);
    job_meet();
}

typedef struct chain {
    hocket_comm *comm;
    atomic_bool stop, stopped;
} chain;

static void send_again(void *context, hocket_status status)
{
    chain *self = context;
    hocket_opts opts = HOCKET_OPTS_INIT;
    opts.callback = send_again;
    opts.callback_context = self;
    CHECK_OK(status);
    if (self->stop)
        self->stopped = true;
    else
        CHECK_OK(hocket_batch(self->comm, NULL, 0, &opts));
}

static void an_endless_chain_of_callbacks_keeps_no_thread(job_rank *me)
{
    static chain self;
    self.comm = me->comm;
    send_again(&self, HOCKET_OK);
    hocket_comm *part; /* needs the service thread, which by now runs the chain */
    CHECK_OK(hocket_split(me->comm, 0, 0, NULL, &part));
    CHECK_OK(hocket_destroy(part));
    self.stop = true;
    while (!self.stopped)
        job_sleep(0.001);
}

static void any_source_may_be_this_rank_after_all_others_left(job_rank *me)
{
    if (me->rank == 1)
        return;
    hocket_request *request;
    hocket_opts opts = returning_at_once(&request);
    int got = 0, sent = 7;
    CHECK_OK(hocket_recv(me->comm, &got, 1, HOCKET_I32, HOCKET_ANY_SOURCE, 0, &opts));
    job_await_exit(1);
    job_sleep(0.2);
    CHECK_OK(hocket_send(me->comm, &sent, 1, HOCKET_I32, 0, 0, NULL));
    CHECK_OK(hocket_wait(request));
    CHECK_EQUAL(got, sent);
}

static void a_rank_that_polls_is_not_blamed(job_rank *me)
{
    hocket_request *request;
    hocket_opts opts = returning_at_once(&request);
    opts.timeout = me->rank == 0 ? 1 : HOCKET_NEVER;
    int value, done = 0;
    if (me->rank < 2) {
        CHECK_OK(hocket_recv(me->comm, &value, 1, HOCKET_I32, me->rank + 1, 0, &opts));
        while (hocket_wait_for(request, me->variant / 100.0, &done) == HOCKET_OK && !done)
            job_sleep(0.001);
        CHECK_STATUS(hocket_wait(request), HOCKET_ERR_TIMEOUT);
        check_blame(HOCKET_ERR_TIMEOUT, 2);
    }
    job_meet();
}

static void many_tags_match_in_reverse(job_rank *me)
{
    enum { COUNT = 50000 };
    static int values[COUNT];
    static hocket_transfer transfers[COUNT];
    for (int i = 0; i < COUNT; i++) {
        values[i] = me->rank ? -1 : i;
        transfers[i] =
            (hocket_transfer){me->rank ? HOCKET_RECV : HOCKET_SEND, &values[i], 1, HOCKET_I32, !me->rank,
                              me->rank ? COUNT - 1 - i : i,         NULL};
    }
    CHECK_OK(hocket_batch(me->comm, transfers, COUNT, NULL));
    for (int i = 0; i < COUNT && me->rank; i++)
        CHECK_EQUAL(values[i], COUNT - 1 - i);
}

/* The oldest communicator is the last that the kernel looks at. */
static void a_death_shows_with_the_most_communicators(job_rank *me)
{
    static hocket_comm *alone[HOCKET_MAX_COMMS];
    hocket_config config = HOCKET_CONFIG_INIT;
    config.rank = 0;
    config.size = 1;
    if (me->rank == 1) {
        for (int i = 1; i < HOCKET_MAX_COMMS; i++)
            CHECK_OK(hocket_init(&config, &alone[i]));
        CHECK_STATUS(hocket_init(&config, &alone[0]), HOCKET_ERR_UNSUPPORTED);
        check_error_has_number(HOCKET_MAX_COMMS);
        raise(SIGKILL);
    }
    CHECK_STATUS(hocket_barrier(me->comm, NULL), HOCKET_ERR_PEER_LOST);
}

static void *destroy_soon(void *comm)
{
    job_sleep(0.3);
    CHECK_OK(hocket_destroy(comm));
    return NULL;
}

/* Rank 1 is stopped after its part of the allgather, so rank 0 is left waiting to hand it the memory. */
static void destroy_ends_an_allocation(job_rank *me)
{
    void *memory;
    pthread_t thread;
    job_meet();
    if (me->rank == 1) {
        CHECK(hocket_alloc(me->comm, 1, &memory, NULL) != HOCKET_OK);
        return;
    }
    job_sleep(0.3);
    CHECK(kill(job_pid(1), SIGSTOP) == 0);
    job_sleep(0.1);
    CHECK(pthread_create(&thread, NULL, destroy_soon, me->comm) == 0);
    CHECK_STATUS(hocket_alloc(me->comm, 1, &memory, NULL), HOCKET_ERR_ABORTED);
    pthread_join(thread, NULL);
    me->comm = NULL;
    CHECK(kill(job_pid(1), SIGCONT) == 0);
}

static void a_death_is_named_while_the_awaited_rank_computes(job_rank *me)
{
    job_meet();
    if (me->rank == me->variant) {
        job_sleep(0.2);
        raise(SIGKILL);
    }
    if (me->rank != 0)
        job_await(1);
    CHECK_STATUS(hocket_barrier(me->comm, NULL), HOCKET_ERR_PEER_LOST);
    check_blame(HOCKET_ERR_PEER_LOST, me->variant);
    job_post();
}

static void idle_workers_may_leave_a_receive_from_any_source(job_rank *me)
{
    int value = me->rank;
    if (me->rank > 1)
        return;
    for (int worker = 2; worker < me->size; worker++)
        job_await_exit(worker);
    if (me->rank == 1) {
        job_sleep(0.3);
        CHECK_OK(hocket_send(me->comm, &value, 1, HOCKET_I32, 0, 0, NULL));
    } else {
        CHECK_OK(hocket_recv(me->comm, &value, 1, HOCKET_I32, HOCKET_ANY_SOURCE, 0, NULL));
    }
    CHECK_EQUAL(value, 1);
}

/* Rank 0 is in the middle of a long message to rank 1 when it learns of the death. */
static void a_rank_that_exits_on_an_error_is_not_blamed_for_it(job_rank *me)
{
    static char buffer[16 << 20];
    hocket_request *request;
    hocket_opts opts = returning_at_once(&request);
    if (me->rank == 2) {
        job_sleep(0.2);
        raise(SIGKILL);
    }
    if (me->rank == 0) {
        CHECK_OK(hocket_recv(me->comm, NULL, 0, HOCKET_U8, 2, 0, &opts));
        while (hocket_send(me->comm, buffer, sizeof buffer, HOCKET_U8, 1, 0, NULL) == HOCKET_OK)
            continue;
        raise(SIGKILL);
    }
    while (hocket_recv(me->comm, buffer, sizeof buffer, HOCKET_U8, 0, 0, NULL) == HOCKET_OK)
        continue;
    check_blame(HOCKET_ERR_PEER_LOST, 2);
}

static const struct CMUnitTest TESTS[] = {
    JOB_TEST(a_death_is_named_while_the_awaited_rank_computes, .size = 4, .variant = 2, .killed = 1 << 2,
             .settings = "HOCKET_TRANSPORT=tcp HOCKET_TIMEOUT=never"),
    JOB_TEST(a_death_is_named_while_the_awaited_rank_computes, .size = 4, .variant = 3, .killed = 1 << 3,
             .settings = "HOCKET_TRANSPORT=tcp HOCKET_TIMEOUT=10"),
    JOB_TEST(idle_workers_may_leave_a_receive_from_any_source, .size = 8, .settings = "HOCKET_TRANSPORT=tcp"),
    JOB_TEST(a_rank_that_exits_on_an_error_is_not_blamed_for_it, .size = 3, .killed = 1 << 0 | 1 << 2,
             .settings = "HOCKET_TRANSPORT=tcp"),
    JOB_TEST(a_rank_that_dies_waiting_is_named_while_another_is_late, .size = 3, .killed = 1 << 2),
    JOB_TEST(time_spent_stopped_does_not_count, .size = 3),
    JOB_TEST(a_slow_hook_is_not_a_slow_peer, .size = 2),
    JOB_TEST(an_endless_chain_of_callbacks_keeps_no_thread, .size = 1),
    JOB_TEST(any_source_may_be_this_rank_after_all_others_left, .size = 2),
    JOB_TEST(a_rank_that_polls_is_not_blamed, .size = 3, .variant = 0),
    JOB_TEST(a_rank_that_polls_is_not_blamed, .size = 3, .variant = 1),
    JOB_TEST(many_tags_match_in_reverse, .size = 2),
    JOB_TEST(a_death_shows_with_the_most_communicators, .size = 2, .killed = 1 << 1),
    JOB_TEST(destroy_ends_an_allocation, .size = 2),
};

JOB_MAIN(TESTS)
