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

static void run_in_any_order(hocket_comm *comm, trial_plan plan)
{
    plan.any_order = true;
    trial_run(comm, &plan);
}

/* Reductions whose partial results differ from whole ones, and counts that leave ranks without a share. */
static void run_awkward_cases(hocket_comm *comm, collective kind)
{
    static const struct {
        hocket_dtype dtype;
        hocket_op op;
        size_t count;
    } CASES[] = {{HOCKET_I32, HOCKET_SUM, 0},
                 {HOCKET_I8, HOCKET_AVG, 1},
                 {HOCKET_I8, HOCKET_AVG, 5000},
                 {HOCKET_F16, HOCKET_MAX, 37},
                 {HOCKET_BOOL, HOCKET_BXOR, 37}};
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        trial_plan plan = trial_mixed(comm, kind, 0, i);
        plan.dtype = CASES[i].dtype;
        plan.op = CASES[i].op;
        plan.count = CASES[i].count;
        run_in_any_order(comm, plan);
    }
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
            for (size_t bytes = longest; bytes > 0; bytes /= 12)
                run_in_any_order(me->comm, trial_mixed(me->comm, kind, bytes, hash_of(bytes, i)));
            run_awkward_cases(me->comm, kind);
        }
        job_note("%s", SCHEDULES[i]);
        CHECK(forced > 0);
    }
}

/* 6 ranks: the sum is exact in F32, and in F16 only the average fits. */
static void averages_divide_once(job_rank *me)
{
    float whole = (float)(6 * me->rank), mean = 0;
    CHECK_OK(hocket_allreduce(me->comm, &whole, &mean, 1, HOCKET_F32, HOCKET_AVG, NULL));
    CHECK(mean == 15);
    uint16_t largest = 0x7bff, narrow_mean = 0;
    CHECK_OK(hocket_allreduce(me->comm, &largest, &narrow_mean, 1, HOCKET_F16, HOCKET_AVG, NULL));
    CHECK_EQUAL(narrow_mean, largest);
}

static void the_direct_memory_allreduce_is_refused(job_rank *me)
{
    CHECK_STATUS(hocket_init(NULL, &me->comm), HOCKET_ERR_UNSUPPORTED);
    CHECK_ERROR_SAYS("two_shot");
}

static const struct CMUnitTest TESTS[] = {
    JOB_TEST(each_schedule_is_right, .size = 1, .variant = 1500000, .hosts = ONE_HOST),
    JOB_TEST(each_schedule_is_right, .size = 2, .variant = 1500000),
    JOB_TEST(each_schedule_is_right, .size = 5, .variant = 100000),
    JOB_TEST(each_schedule_is_right, .size = 6, .variant = 1500000),
    JOB_TEST(each_schedule_is_right, .size = 13, .variant = 300000, .slow_across_hosts = true),
    JOB_TEST(averages_divide_once, .size = 6, .hosts = "abacba", .settings = "HOCKET_ALGORITHM=auto"),
    JOB_TEST(the_direct_memory_allreduce_is_refused, .size = 3, .hosts = "aab", .no_init = true,
             .settings = "HOCKET_ALGORITHM=two_shot"),
};

JOB_MAIN(TESTS)
