/* Non-blocking calls: many in flight, polling, callbacks, and progress with nobody waiting. */
#include "job.h"
#include "message.h"
#include "trial.h"

#include <stdatomic.h>

static void hundreds_in_flight_are_waited_in_any_order(job_rank *me)
{
    enum { COUNT = 400 };
    trial *trials[COUNT];
    hocket_request *requests[COUNT];
    int order[COUNT];
    /* Rank 0 starts them all before any other starts one: no start may wait for a peer. */
    if (me->rank != 0)
        job_await(1);
    for (int i = 0; i < COUNT; i++) {
        size_t bytes = hash_of(i, 0) % (i % 16 ? 2 * KIB : 400 * KIB);
        trial_plan plan = trial_mixed(me->comm, (collective)(hash_of(i, 1) % COLLECTIVE_COUNT), bytes, i);
        hocket_opts opts = opts_with_request(&requests[i]);
        trials[i] = trial_new(me->comm, &plan);
        CHECK_OK(trial_start(trials[i], &opts));
    }
    job_post();
    /* Blocking calls take their turn behind them. */
    if (me->variant)
        trial_run_all(me->comm, 100, 1);
    shuffle(order, COUNT, me->rank);
    for (int i = 0; i < COUNT; i++) {
        CHECK_OK(hocket_wait(requests[order[i]]));
        trial_expect_result(trials[order[i]]);
    }
}

static void test_and_wait_for_report_without_freeing(job_rank *me)
{
    trial_plan plan = trial_plain(ALLREDUCE, 100000);
    trial *attempt = trial_new(me->comm, &plan);
    hocket_request *request = NULL;
    hocket_opts opts = opts_with_request(&request);
    if (me->rank == 1)
        job_await(1);
    CHECK_OK(trial_start(attempt, &opts));
    int done = 1;
    if (me->rank == 0) {
        CHECK_OK(hocket_test(request, &done));
        CHECK(!done);
        static const double PATIENCES[] = {0, 0.15};
        for (size_t i = 0; i < COUNT_OF(PATIENCES); i++) {
            double start = job_now();
            done = 1;
            CHECK_OK(hocket_wait_for(request, PATIENCES[i], &done));
            double waited = job_now() - start;
            CHECK(!done && waited >= 0.9 * PATIENCES[i] && waited < PROMPT_SECONDS);
        }
        CHECK_OK(hocket_comm_status(me->comm));
        job_post();
        CHECK_OK(hocket_wait_for(request, HOCKET_NEVER, &done));
        CHECK(done);
    }
    for (done = 0; !done;)
        CHECK_OK(hocket_test(request, &done));
    trial_expect_result(attempt);
    done = 0;
    CHECK_OK(hocket_wait_for(request, 0, &done));
    CHECK(done);
    CHECK_OK(hocket_wait(request));
}

/* Rank 0 stays out of the library until the others have finished, which they cannot without its work. */
static void requests_move_on_with_nobody_polling(job_rank *me)
{
    static const collective KINDS[] = {ALLREDUCE, ALLTOALLV, BROADCAST};
    int posts = 0;
    for (size_t i = 0; i < COUNT_OF(KINDS); i++) {
        trial_plan plan = trial_plain(KINDS[i], 2500000 / (KINDS[i] == ALLTOALLV ? me->size : 1));
        trial *attempt = trial_new(me->comm, &plan);
        message sent = message_new(3 * MIB, 1), received = message_blank(3 * MIB);
        hocket_request *requests[3] = {NULL};
        hocket_opts opts = opts_with_request(&requests[0]);
        CHECK_OK(trial_start(attempt, &opts));
        requests[1] = start_send(me->comm, &sent, (me->rank + 1) % me->size, 0);
        requests[2] = start_recv(me->comm, &received, (me->rank + me->size - 1) % me->size, 0);
        posts += me->size - 1;
        if (me->rank == 0)
            job_await(posts);
        for (size_t k = 0; k < COUNT_OF(requests); k++)
            CHECK_OK(hocket_wait(requests[k]));
        if (me->rank != 0)
            job_post();
        trial_expect_result(attempt);
        message_expect(&received, 1);
        message_free(&sent);
    }
}

/* Each rank blocks first on the communicator that the other turns to last. */
static void a_wait_on_one_communicator_does_not_stall_another(job_rank *me)
{
    hocket_comm *comms[2] = {me->comm};
    CHECK_OK(hocket_split(me->comm, 0, 0, NULL, &comms[1]));
    trial_plan plan = trial_plain(ALLREDUCE, 3000000);
    trial *background = trial_new(comms[me->rank], &plan);
    hocket_request *request = NULL;
    hocket_opts opts = opts_with_request(&request);
    CHECK_OK(trial_start(background, &opts));
    trial_run(comms[1 - me->rank], &plan);
    CHECK_OK(hocket_wait(request));
    trial_expect_result(background);
    CHECK_OK(hocket_destroy(comms[1]));
}

/* ---- Callbacks ---- */

typedef struct completion {
    atomic_int runs;
    hocket_status status;
    trial *checked_inside;
} completion;

static void count_completion(void *context, hocket_status status)
{
    completion *record = context;
    if (record->checked_inside)
        trial_expect_result(record->checked_inside);
    /* Long enough for a wait that wrongly returns first to be seen. */
    job_sleep(0.002);
    record->status = status;
    record->runs++;
}

static hocket_opts opts_with_completion(completion *record, hocket_request **request)
{
    hocket_opts opts = opts_with_request(request);
    opts.callback = count_completion;
    opts.callback_context = record;
    return opts;
}

static void await_completion(completion *record, hocket_request *request, hocket_status status)
{
    if (request)
        CHECK_STATUS(hocket_wait(request), status);
    while (!request && record->runs == 0)
        job_sleep(0.001);
    CHECK_EQUAL(record->runs, 1);
    CHECK_STATUS(record->status, status);
}

static void a_callback_runs_once_and_sees_the_result(job_rank *me)
{
    static completion records[COLLECTIVE_COUNT][2];
    for (collective kind = 0; kind < COLLECTIVE_COUNT; kind++) {
        for (int with_request = 0; with_request < 2; with_request++) {
            completion *record = &records[kind][with_request];
            trial_plan plan = trial_mixed(me->comm, kind, kind % 2 ? 16 : 100 * KIB, with_request);
            trial *attempt = trial_new(me->comm, &plan);
            hocket_request *request = NULL;
            hocket_opts opts = opts_with_completion(record, with_request ? &request : NULL);
            record->checked_inside = attempt;
            /* Not trial_start: the callback frees the trial, perhaps before the call returns. */
            CHECK_OK(call_issue(me->comm, trial_call(attempt), &opts));
            await_completion(record, request, HOCKET_OK);
        }
    }
    CHECK_OK(hocket_destroy(me->comm));
    me->comm = NULL;
    for (collective kind = 0; kind < COLLECTIVE_COUNT; kind++)
        CHECK(records[kind][0].runs == 1 && records[kind][1].runs == 1);
}

static void transfers_have_callbacks_too(job_rank *me)
{
    completion plain = {0}, batched = {0}, empty = {0};
    message content = me->rank == 0 ? message_new(MIB, 1) : message_blank(MIB);
    hocket_opts opts = opts_with_completion(&plain, NULL);
    CHECK_OK(me->rank == 0 ? hocket_send(me->comm, content.data, MIB / 2, HOCKET_U8, 1, 0, &opts)
                           : hocket_recv(me->comm, content.data, MIB / 2, HOCKET_U8, 0, 0, &opts));
    hocket_direction direction = me->rank == 0 ? HOCKET_SEND : HOCKET_RECV;
    hocket_transfer quarters[] = {
        {direction, content.data + MIB / 2, MIB / 4, HOCKET_U8, 1 - me->rank, 0, NULL},
        {direction, content.data + 3 * MIB / 4, MIB / 4, HOCKET_U8, 1 - me->rank, 0, NULL}};
    opts.callback_context = &batched;
    CHECK_OK(hocket_batch(me->comm, quarters, COUNT_OF(quarters), &opts));
    opts.callback_context = &empty;
    CHECK_OK(hocket_batch(me->comm, NULL, 0, &opts));
    await_completion(&plain, NULL, HOCKET_OK);
    await_completion(&batched, NULL, HOCKET_OK);
    await_completion(&empty, NULL, HOCKET_OK);
    message_expect(&content, 1);
}

static void a_callback_hears_of_failure_but_not_of_refusal(job_rank *me)
{
    completion refused = {0}, failed = {0};
    hocket_opts opts = opts_with_completion(&refused, NULL);
    CHECK_STATUS(hocket_allreduce(me->comm, NULL, NULL, 1, HOCKET_F32, HOCKET_SUM, &opts),
                 HOCKET_ERR_ARGUMENT);
    job_meet();
    if (me->rank == 0) {
        hocket_request *request = NULL;
        opts = opts_with_completion(&failed, me->variant ? &request : NULL);
        CHECK_OK(hocket_barrier(me->comm, &opts));
        job_post();
        await_completion(&failed, request, HOCKET_ERR_ABORTED);
    } else {
        job_await(1);
        CHECK_OK(hocket_abort(me->comm));
    }
    CHECK_EQUAL(refused.runs, 0);
}

typedef struct chain {
    hocket_comm *comm;
    int links_left;
    int64_t value;
    atomic_bool finished;
} chain;

static void start_next_link(void *context, hocket_status status)
{
    chain *links = context;
    CHECK_OK(status);
    if (links->links_left-- == 0) {
        links->finished = true;
        return;
    }
    hocket_opts opts = HOCKET_OPTS_INIT;
    opts.callback = start_next_link;
    opts.callback_context = links;
    links->value += hocket_rank(links->comm) + 1;
    CHECK_OK(hocket_allreduce(links->comm, &links->value, &links->value, 1, HOCKET_I64, HOCKET_MAX, &opts));
}

/* With one rank every link finishes at once, and a long chain must still not overflow a stack. */
static void a_callback_may_start_the_next_call(job_rank *me)
{
    chain links = {.comm = me->comm, .links_left = me->variant};
    start_next_link(&links, HOCKET_OK);
    while (!links.finished)
        job_sleep(0.001);
    CHECK_EQUAL(links.value, me->variant * me->size);
}

static const struct CMUnitTest TESTS[] = {
    JOB_TEST(hundreds_in_flight_are_waited_in_any_order, .size = 1),
    JOB_TEST(hundreds_in_flight_are_waited_in_any_order, .size = 2),
    JOB_TEST(hundreds_in_flight_are_waited_in_any_order, .size = 3, .variant = true),
    JOB_TEST(hundreds_in_flight_are_waited_in_any_order, .size = 5, .settings = "HOCKET_ALGORITHM=pairwise",
             .slow_across_hosts = true),
    JOB_TEST(test_and_wait_for_report_without_freeing, .size = 2),
    JOB_TEST(requests_move_on_with_nobody_polling, .size = 2),
    JOB_TEST(requests_move_on_with_nobody_polling, .size = 3),
    JOB_TEST(a_wait_on_one_communicator_does_not_stall_another, .size = 2),
    JOB_TEST(a_callback_runs_once_and_sees_the_result, .size = 1),
    JOB_TEST(a_callback_runs_once_and_sees_the_result, .size = 3),
    JOB_TEST(transfers_have_callbacks_too, .size = 2),
    JOB_TEST(a_callback_hears_of_failure_but_not_of_refusal, .size = 2, .variant = false),
    JOB_TEST(a_callback_hears_of_failure_but_not_of_refusal, .size = 2, .variant = true),
    JOB_TEST(a_callback_may_start_the_next_call, .size = 1, .variant = 100000),
    JOB_TEST(a_callback_may_start_the_next_call, .size = 3, .variant = 200),
};

JOB_MAIN(TESTS)
