/* Every schedule that HOCKET_ALGORITHM can force, at sizes and rank counts that `auto` would not give it. */
#include "job.h"
#include "trial.h"

#include <stdio.h>
#include <string.h>

static const char *const SCHEDULES[] = {"recursive_doubling",
                                        "recursive_halving",
                                        "ring",
                                        "pairwise",
                                        "binomial",
                                        "binary_tree",
                                        "chain",
                                        "bruck",
                                        "direct"};

static bool is_forced(hocket_comm *comm, collective kind, const char *schedule)
{
    char line[96];
    snprintf(line, sizeof line, "\n%s: %s, as HOCKET_ALGORITHM asks", collective_name(kind), schedule);
    return strstr(hocket_describe(comm), line) != NULL;
}

/* The variant is the most bytes in a buffer. */
static void each_schedule_is_right(job_rank *me)
{
    for (size_t i = 0; i < COUNT_OF(SCHEDULES); i++) {
        hocket_config config = HOCKET_CONFIG_INIT;
        config.algorithm = SCHEDULES[i];
        job_restart(me, &config);
        int forced = 0;
        for (collective kind = 0; kind < COLLECTIVE_COUNT; kind++) {
            if (!is_forced(me->comm, kind, SCHEDULES[i]))
                continue;
            forced++;
            size_t longest = (size_t)me->variant / (collective_has(kind, SCATTERS | GATHERS) ? me->size : 1);
            for (size_t bytes = longest; bytes > 0; bytes /= 12) {
                trial_plan plan = trial_mixed(me->comm, kind, bytes, hash_of(bytes, i));
                plan.any_order = true;
                trial_run(me->comm, &plan);
            }
        }
        job_note("%s", SCHEDULES[i]);
        CHECK(forced > 0);
    }
}

static void the_direct_memory_allreduce_is_refused(job_rank *me)
{
    CHECK_STATUS(hocket_init(NULL, &me->comm), HOCKET_ERR_UNSUPPORTED);
    CHECK_ERROR_SAYS("two_shot");
}

static const struct CMUnitTest TESTS[] = {
    JOB_TEST(each_schedule_is_right, .size = 2, .variant = 1500000),
    JOB_TEST(each_schedule_is_right, .size = 6, .variant = 1500000),
    JOB_TEST(each_schedule_is_right, .size = 13, .variant = 300000, .slow_across_hosts = true),
    JOB_TEST(the_direct_memory_allreduce_is_refused, .size = 3, .hosts = "aab", .no_init = true,
             .settings = "HOCKET_ALGORITHM=two_shot"),
};

JOB_MAIN(TESTS)
