/* Several threads in one rank. */
#include "failure.h"
#include "message.h"
#include "trial.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { THREADS = 3 };

typedef struct worker {
    pthread_t thread;
    void (*run)(struct worker *self);
    const job_rank *me;
    hocket_comm *comm;
    int index;
    hocket_request *request;
    hocket_status status;
} worker;

static void *enter_worker(void *context)
{
    worker *self = context;
    self->run(self);
    return NULL;
}

static void start_worker(worker *self)
{
    CHECK(pthread_create(&self->thread, NULL, enter_worker, self) == 0);
}

static void join_worker(const worker *self)
{
    CHECK(pthread_join(self->thread, NULL) == 0);
}

static void run_collectives_and_destroy(worker *self)
{
    for (int round = 0; round < 12; round++)
        trial_run_all(self->comm, (size_t)8 << round * 7 % 15, hash_of(self->index, round));
    CHECK_OK(hocket_destroy(self->comm));
}

static void each_thread_uses_its_own_part(job_rank *me)
{
    worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (worker){.run = run_collectives_and_destroy, .index = i};
        CHECK_OK(hocket_split(me->comm, me->rank < i, -me->rank, NULL, &workers[i].comm));
        start_worker(&workers[i]);
    }
    trial_run_all(me->comm, 10 * KIB, 1);
    for (int i = 0; i < THREADS; i++)
        join_worker(&workers[i]);
}

static void init_named_group_and_work(worker *self)
{
    char name[16];
    snprintf(name, sizeof name, "group-%d", self->index);
    hocket_config config = HOCKET_CONFIG_INIT;
    config.group = name;
    config.rank = (self->me->rank + self->index) % self->me->size;
    config.size = self->me->size;
    CHECK_OK(hocket_init(&config, &self->comm));
    trial_run_all(self->comm, 500, self->index);
    CHECK_OK(hocket_destroy(self->comm));
}

static void named_groups_start_at_once_on_one_store(job_rank *me)
{
    worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (worker){.run = init_named_group_and_work, .me = me, .index = i};
        start_worker(&workers[i]);
    }
    for (int i = 0; i < THREADS; i++)
        join_worker(&workers[i]);
}

static void join_as_rank_and_work(worker *self)
{
    hocket_config config = HOCKET_CONFIG_INIT;
    config.rank = self->index;
    config.size = THREADS;
    CHECK_OK(hocket_init(&config, &self->comm));
    trial_run_all(self->comm, 100 * KIB, 1);
    CHECK_OK(hocket_destroy(self->comm));
}

static void threads_of_one_process_may_be_ranks(job_rank *me)
{
    worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (worker){.run = join_as_rank_and_work, .me = me, .index = i};
        start_worker(&workers[i]);
    }
    for (int i = 0; i < THREADS; i++)
        join_worker(&workers[i]);
}

static void ping_pong_on_own_tag(worker *self)
{
    for (int round = 0; round < 400; round++) {
        uint64_t seed = hash_of(self->index, round);
        size_t bytes = seed % (round % 16 ? 100 : 200 * KIB);
        int peer = 1 - self->me->rank;
        if (self->me->rank == round % 2)
            send_seeded(self->comm, bytes, seed, peer, self->index);
        else
            recv_seeded(self->comm, bytes, seed, peer, self->index);
    }
}

static void transfers_from_several_threads_beside_collectives(job_rank *me)
{
    worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (worker){.run = ping_pong_on_own_tag, .me = me, .comm = me->comm, .index = i};
        start_worker(&workers[i]);
    }
    for (int round = 0; round < 20; round++)
        trial_run_all(me->comm, (size_t)1 << round % 18, round);
    for (int i = 0; i < THREADS; i++)
        join_worker(&workers[i]);
}

static void wait_for_request(worker *self)
{
    self->status = hocket_wait(self->request);
}

static void other_threads_wait_for_requests(job_rank *me)
{
    for (int round = 0; round < 30; round++) {
        worker workers[THREADS];
        trial *trials[THREADS];
        for (int i = 0; i < THREADS; i++) {
            uint64_t seed = hash_of(round, i);
            trial_plan plan =
                trial_mixed(me->comm, (collective)(seed % COLLECTIVE_COUNT), 8 << round % 16, seed);
            workers[i] = (worker){.run = wait_for_request};
            hocket_opts opts = opts_with_request(&workers[i].request);
            trials[i] = trial_new(me->comm, &plan);
            CHECK_OK(trial_start(trials[i], &opts));
            start_worker(&workers[i]);
        }
        trial_plan plan = trial_plain(ALLREDUCE, 5);
        trial_run(me->comm, &plan);
        for (int i = 0; i < THREADS; i++) {
            join_worker(&workers[i]);
            CHECK_OK(workers[i].status);
            trial_expect_result(trials[i]);
        }
    }
}

static void enter_barrier(worker *self)
{
    job_post();
    self->status = hocket_barrier(self->comm, NULL);
    if (self->status == HOCKET_ERR_ARGUMENT)
        CHECK_ERROR_SAYS("thread");
}

/* Rank 1 makes no call, so whichever thread comes first is still inside when the other starts. */
static void two_threads_in_collectives_fail_the_communicator(job_rank *me)
{
    worker workers[2];
    for (int i = 0; i < 2 && me->rank == 0; i++) {
        workers[i] = (worker){.run = enter_barrier, .comm = me->comm};
        start_worker(&workers[i]);
    }
    for (int i = 0; i < 2 && me->rank == 0; i++) {
        join_worker(&workers[i]);
        CHECK_STATUS(workers[i].status, HOCKET_ERR_ARGUMENT);
    }
    job_meet();
    CHECK_STATUS(hocket_recv(me->comm, NULL, 0, HOCKET_U8, 0, 0, NULL), HOCKET_ERR_ARGUMENT);
    CHECK_ERROR_SAYS("thread");
    check_failure(me->comm, HOCKET_ERR_ARGUMENT, 0);
}

static void gather_own_values(worker *self)
{
    for (int round = 0; round < 1000; round++) {
        trial_plan plan = trial_plain(ALLGATHER, 10 + 1000 * (size_t)self->index);
        trial *attempt = trial_new(self->comm, &plan);
        hocket_status status = trial_start(attempt, NULL);
        if (status != HOCKET_OK) {
            CHECK(status == HOCKET_ERR_ARGUMENT || status == HOCKET_ERR_MISMATCH);
            trial_expect_any_output(attempt);
            return;
        }
        trial_expect_result(attempt);
    }
}

static void racing_threads_never_get_each_others_data(job_rank *me)
{
    for (int round = 0; round < 10; round++) {
        worker other = {.run = gather_own_values, .comm = me->comm, .index = 1};
        start_worker(&other);
        gather_own_values(&(worker){.comm = me->comm, .index = 0});
        join_worker(&other);
        job_restart(me, NULL);
    }
}

static void abort_ends_another_threads_wait(job_rank *me)
{
    if (me->rank == 0) {
        worker waiter = {.run = enter_barrier, .comm = me->comm};
        start_worker(&waiter);
        job_await(1);
        job_sleep(0.1);
        double start = job_now();
        CHECK_OK(hocket_abort(me->comm));
        join_worker(&waiter);
        CHECK_STATUS(waiter.status, HOCKET_ERR_ABORTED);
        CHECK(job_now() - start < PROMPT_SECONDS);
    }
    job_meet();
}

static void destroy_ends_another_threads_wait_for_a_request(job_rank *me)
{
    if (me->rank == 0) {
        worker waiter = {.run = wait_for_request};
        hocket_opts opts = opts_with_request(&waiter.request);
        CHECK_OK(hocket_barrier(me->comm, &opts));
        start_worker(&waiter);
        job_sleep(0.1);
        CHECK_OK(hocket_destroy(me->comm));
        me->comm = NULL;
        join_worker(&waiter);
        CHECK_STATUS(waiter.status, HOCKET_ERR_ABORTED);
    }
    job_meet();
}

static void fail_on_a_bad_peer(worker *self)
{
    CHECK(strcmp(hocket_last_error(), "") == 0);
    CHECK_STATUS(hocket_send(self->comm, NULL, 0, HOCKET_U8, 99, 0, NULL), HOCKET_ERR_ARGUMENT);
    CHECK_ERROR_SAYS("peer");
}

static void the_last_error_belongs_to_the_thread(job_rank *me)
{
    CHECK_STATUS(hocket_send(me->comm, NULL, 0, HOCKET_U8, 0, -5, NULL), HOCKET_ERR_ARGUMENT);
    worker other = {.run = fail_on_a_bad_peer, .comm = me->comm};
    start_worker(&other);
    join_worker(&other);
    CHECK_ERROR_SAYS("tag");
    CHECK(!strstr(hocket_last_error(), "99"));
}

static const struct CMUnitTest TESTS[] = {
    JOB_TEST(each_thread_uses_its_own_part, .size = 2),
    JOB_TEST(each_thread_uses_its_own_part, .size = 4),
    JOB_TEST(named_groups_start_at_once_on_one_store, .size = 3, .no_init = true),
    JOB_TEST(threads_of_one_process_may_be_ranks, .size = 1, .no_init = true),
    JOB_TEST(transfers_from_several_threads_beside_collectives, .size = 2),
    JOB_TEST(transfers_from_several_threads_beside_collectives, .size = 2,
             .settings = "HOCKET_ALGORITHM=pairwise"),
    JOB_TEST(other_threads_wait_for_requests, .size = 2),
    JOB_TEST(other_threads_wait_for_requests, .size = 3),
    JOB_TEST(two_threads_in_collectives_fail_the_communicator, .size = 2),
    JOB_TEST(racing_threads_never_get_each_others_data, .size = 2),
    JOB_TEST(abort_ends_another_threads_wait, .size = 2),
    JOB_TEST(destroy_ends_another_threads_wait_for_a_request, .size = 2),
    JOB_TEST(the_last_error_belongs_to_the_thread, .size = 1),
};

JOB_MAIN(TESTS)
