/* The calls that exist for language bindings. */
#include "failure.h"
#include "message.h"
#include "trial.h"

#include <stdatomic.h>

static void closing_ends_calls_and_keeps_memory(job_rank *me)
{
    int *memory = NULL;
    CHECK_OK(hocket_alloc(me->comm, MIB, (void **)&memory, NULL));
    *memory = 42;
    job_meet();
    if (me->rank == 0) {
        CHECK_STATUS(hocket_barrier(me->comm, NULL), HOCKET_ERR_PEER_LOST);
        check_blame(HOCKET_ERR_PEER_LOST, 1);
    } else {
        message received = message_blank(100);
        hocket_request *request = start_recv(me->comm, &received, 0, 0);
        CHECK_OK(hocket_close(me->comm));
        CHECK_OK(hocket_close(me->comm));
        CHECK_STATUS(hocket_wait(request), HOCKET_ERR_ABORTED);
        message_expect_blank(&received);
        CHECK_STATUS(hocket_barrier(me->comm, NULL), HOCKET_ERR_ABORTED);
        CHECK_OK(hocket_abort(me->comm));
    }
    job_meet();
    CHECK_EQUAL(*memory, 42);
    CHECK_OK(hocket_free(me->comm, memory));
    CHECK_OK(hocket_close(NULL));
}

static void a_refusal_takes_its_call_number(job_rank *me)
{
    CHECK_STATUS(hocket_refuse(me->comm, "100%s wrong"), HOCKET_ERR_ARGUMENT);
    CHECK_STATUS(hocket_refuse(me->comm, hocket_last_error()), HOCKET_ERR_ARGUMENT);
    CHECK_ERROR_SAYS("100%s wrong");
    CHECK_STATUS(hocket_refuse(me->comm, NULL), HOCKET_ERR_ARGUMENT);
    CHECK_STATUS(hocket_refuse(NULL, ""), HOCKET_ERR_ARGUMENT);
    CHECK_OK(hocket_barrier(me->comm, NULL));
    job_meet();
    if (me->rank == 1)
        CHECK(hocket_refuse(me->comm, "the array is frozen") != HOCKET_OK);
    CHECK_STATUS(hocket_barrier(me->comm, NULL), HOCKET_ERR_MISMATCH);
    check_blame(HOCKET_ERR_MISMATCH, 1);
    CHECK_ERROR_SAYS("the array is frozen");
    CHECK_EQUAL(last_failure().call_number, 5);
}

static void count_success(void *count, hocket_status status)
{
    CHECK_OK(status);
    atomic_fetch_add((atomic_int *)count, 1);
}

static void a_late_callback_runs_once(job_rank *me)
{
    for (int already_done = 0; already_done < 2; already_done++) {
        atomic_int count = 0;
        int done;
        message received = message_blank(100);
        hocket_request *request = start_recv(me->comm, &received, 1 - me->rank, 0);
        CHECK_STATUS(hocket_set_callback(request, NULL, NULL), HOCKET_ERR_ARGUMENT);
        if (!already_done)
            CHECK_OK(hocket_set_callback(request, count_success, &count));
        job_meet();
        send_seeded(me->comm, 100, 1, 1 - me->rank, 0);
        if (already_done) {
            CHECK_OK(hocket_wait_for(request, HOCKET_NEVER, &done));
            CHECK_OK(hocket_set_callback(request, count_success, &count));
            CHECK_EQUAL(count, 1);
        }
        while (!count)
            job_sleep(0.001);
        CHECK_STATUS(hocket_set_callback(request, count_success, &count), HOCKET_ERR_ARGUMENT);
        CHECK_OK(hocket_wait(request));
        CHECK_EQUAL(count, 1);
        message_expect(&received, 1);
    }
}

static const struct CMUnitTest TESTS[] = {
    JOB_TEST(closing_ends_calls_and_keeps_memory, .size = 2),
    JOB_TEST(a_refusal_takes_its_call_number, .size = 3),
    JOB_TEST(a_late_callback_runs_once, .size = 2),
};

JOB_MAIN(TESTS)
