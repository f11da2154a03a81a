/* One rank runs short of descriptors. Each round allows it one more, so that every open fails in turn. */
#include "failure.h"
#include "trial.h"
#include "usage.h"

#include <sys/resource.h>
#include <unistd.h>

enum { ENOUGH = 16 };

typedef hocket_status opener(job_rank *me);

/* The rank that runs short is the job's variant. */
static hocket_status run_short(job_rank *me, opener *open_something, int spare)
{
    job_note("%d spare descriptors", spare);
    CHECK(spare < ENOUGH);
    struct rlimit usual;
    CHECK(getrlimit(RLIMIT_NOFILE, &usual) == 0);
    int lowest_free = dup(STDERR_FILENO);
    close(lowest_free);
    if (me->rank == me->variant)
        CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)(lowest_free + spare), usual.rlim_max}) == 0);
    job_meet();
    double start = job_now();
    hocket_status status = open_something(me);
    CHECK(setrlimit(RLIMIT_NOFILE, &usual) == 0);
    CHECK(job_now() - start < PROMPT_SECONDS);
    job_agree(status == HOCKET_OK ? "succeeded" : "failed");
    return status;
}

static hocket_status init_briefly(job_rank *me)
{
    hocket_config config = HOCKET_CONFIG_INIT;
    config.timeout = 1;
    return hocket_init(&config, &me->comm);
}

/* A rank that cannot reach the others cannot tell them why, so they may only time out. */
static void start_up_names_the_rank_and_leaks_nothing(job_rank *me)
{
    int descriptors = count_descriptors();
    hocket_status status;
    for (int spare = 0; (status = run_short(me, init_briefly, spare)) != HOCKET_OK; spare++) {
        if (me->rank == me->variant)
            CHECK_STATUS(status, HOCKET_ERR_SYSTEM);
        else
            check_error_names_rank(me->variant);
        CHECK(me->comm == NULL);
        CHECK_EQUAL(count_descriptors(), descriptors);
    }
}

static hocket_status allocate(job_rank *me)
{
    void *memory = NULL;
    return hocket_alloc(me->comm, MIB, &memory, NULL);
}

static hocket_status split(job_rank *me)
{
    hocket_comm *part = NULL;
    hocket_status status = hocket_split(me->comm, 0, 0, NULL, &part);
    if (status == HOCKET_OK)
        CHECK_OK(hocket_destroy(part));
    return status;
}

/* These ranks already share a communicator, so all can learn the cause at once. */
static void check_all_learn_the_cause(job_rank *me, opener *open_something)
{
    hocket_status status;
    for (int spare = 0; (status = run_short(me, open_something, spare)) != HOCKET_OK; spare++) {
        CHECK_STATUS(status, HOCKET_ERR_SYSTEM);
        check_error_names_rank(me->variant);
        job_restart(me, NULL);
    }
    trial_run_all(me->comm, 100, 1);
}

static void alloc_tells_every_rank(job_rank *me)
{
    check_all_learn_the_cause(me, allocate);
}

static void split_tells_every_rank(job_rank *me)
{
    check_all_learn_the_cause(me, split);
}

static const struct CMUnitTest TESTS[] = {
    JOB_TEST(start_up_names_the_rank_and_leaks_nothing, .size = 1, .no_init = true),
    JOB_TEST(start_up_names_the_rank_and_leaks_nothing, .size = 3, .no_init = true, .variant = 0),
    JOB_TEST(start_up_names_the_rank_and_leaks_nothing, .size = 3, .no_init = true, .variant = 1),
    JOB_TEST(alloc_tells_every_rank, .size = 3, .variant = 0, .settings = "HOCKET_TIMEOUT=6"),
    JOB_TEST(alloc_tells_every_rank, .size = 3, .variant = 1, .settings = "HOCKET_TIMEOUT=6"),
    JOB_TEST(split_tells_every_rank, .size = 3, .variant = 0, .settings = "HOCKET_TIMEOUT=6"),
    JOB_TEST(split_tells_every_rank, .size = 3, .variant = 1, .settings = "HOCKET_TIMEOUT=6"),
};

JOB_MAIN(TESTS)
