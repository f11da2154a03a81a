/* A forked child is no member of its parent's communicators, and does them no harm. */
#include "failure.h"
#include "message.h"
#include "trial.h"
#include "usage.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

/* Children leave by _exit: what they inherit from their parent is not theirs to free. */
static void check_child_succeeds(pid_t child)
{
    int status = -1;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK_EQUAL(status, 0);
}

static void misuse_parents_communicator(hocket_comm *comm, hocket_request *request, void *memory)
{
    for (collective kind = 0; kind < COLLECTIVE_COUNT; kind++) {
        trial_plan plan = trial_plain(kind, 10);
        trial *attempt = trial_new(comm, &plan);
        CHECK_STATUS(trial_start(attempt, NULL), HOCKET_ERR_ARGUMENT);
        trial_expect_untouched(attempt);
    }
    hocket_comm *part = NULL;
    void *more = NULL;
    CHECK_STATUS(hocket_send(comm, NULL, 0, HOCKET_U8, 0, 0, NULL), HOCKET_ERR_ARGUMENT);
    CHECK_STATUS(hocket_recv(comm, NULL, 0, HOCKET_U8, 0, 0, NULL), HOCKET_ERR_ARGUMENT);
    CHECK_STATUS(hocket_split(comm, 0, 0, NULL, &part), HOCKET_ERR_ARGUMENT);
    CHECK_STATUS(hocket_alloc(comm, 1, &more, NULL), HOCKET_ERR_ARGUMENT);
    CHECK_STATUS(hocket_wait(request), HOCKET_ERR_ARGUMENT);
    CHECK_STATUS(hocket_abort(comm), HOCKET_ERR_ARGUMENT);
    /* A garbage collector may do this. Refused or ignored, it must leave the parent's memory alone. */
    hocket_free(comm, memory);
    CHECK_OK(hocket_destroy(comm));
}

static void a_childs_calls_are_refused(job_rank *me)
{
    int descriptors = count_descriptors();
    CHECK_OK(hocket_init(NULL, &me->comm));
    void *memory = NULL;
    CHECK_OK(hocket_alloc(me->comm, MIB, &memory, NULL));
    *(int *)memory = 42;
    message received = message_blank(100);
    hocket_request *request = start_recv(me->comm, &received, 1 - me->rank, 0);

    pid_t child = job_fork();
    if (child == 0) {
        CHECK_EQUAL(count_descriptors(), descriptors);
        misuse_parents_communicator(me->comm, request, memory);
        _exit(0);
    }
    check_child_succeeds(child);

    job_meet();
    CHECK_EQUAL(*(int *)memory, 42);
    send_seeded(me->comm, 100, 1, 1 - me->rank, 0);
    CHECK_OK(hocket_wait(request));
    message_expect(&received, 1);
    trial_run_all(me->comm, 100 * KIB, 1);
}

static void children_may_form_their_own_job(job_rank *me)
{
    pid_t child = job_fork();
    if (child == 0) {
        hocket_config config = HOCKET_CONFIG_INIT;
        config.group = "children";
        hocket_comm *own = NULL;
        CHECK_OK(hocket_init(&config, &own));
        trial_run_all(own, 100 * KIB, 2);
        CHECK_OK(hocket_destroy(own));
        _exit(0);
    }
    trial_run_all(me->comm, 100 * KIB, 1);
    check_child_succeeds(child);
    trial_run_all(me->comm, 100, 3);
}

/* As a data loader's workers do. The child ends itself once the survivor has finished. */
static void a_living_child_does_not_hide_its_parents_death(job_rank *me)
{
    if (me->rank == 1) {
        if (fork() == 0) {
            alarm(2 * (unsigned)PROMPT_SECONDS);
            job_await_exit(0);
            _exit(0);
        }
        raise(SIGKILL);
    }
    double start = job_now();
    CHECK_STATUS(hocket_barrier(me->comm, NULL), HOCKET_ERR_PEER_LOST);
    CHECK(job_now() - start < PROMPT_SECONDS);
    check_blame(HOCKET_ERR_PEER_LOST, 1);
}

static void forking_does_not_disturb_requests_in_flight(job_rank *me)
{
    for (int round = 0; round < 10; round++) {
        trial_plan plan = trial_plain(ALLREDUCE, 500000 + (size_t)round);
        trial *attempt = trial_new(me->comm, &plan);
        hocket_request *request = NULL;
        hocket_opts opts = opts_with_request(&request);
        CHECK_OK(trial_start(attempt, &opts));
        pid_t child = job_fork();
        if (child == 0)
            _exit(hocket_barrier(me->comm, NULL) != HOCKET_ERR_ARGUMENT ||
                  hocket_destroy(me->comm) != HOCKET_OK);
        check_child_succeeds(child);
        CHECK_OK(hocket_wait(request));
        trial_expect_result(attempt);
    }
}

static const struct CMUnitTest TESTS[] = {
    JOB_TEST(a_childs_calls_are_refused, .size = 2, .no_init = true),
    JOB_TEST(children_may_form_their_own_job, .size = 3),
    JOB_TEST(a_living_child_does_not_hide_its_parents_death, .size = 2, .killed = 1 << 1),
    JOB_TEST(forking_does_not_disturb_requests_in_flight, .size = 2),
};

JOB_MAIN(TESTS)
