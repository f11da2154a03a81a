/* Each algorithm forced on real processes, with values that are exact in any order. */
#include "library/job.h"
#include "library/trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Names the algorithm only where it applies, so the collectives that lack it are passed over. */
static bool is_forced(job_rank *me, collective kind)
{
    char line[96];
    snprintf(line, sizeof line, "\n%s: %s, as", collective_name(kind), getenv("HOCKET_ALGORITHM"));
    return strstr(hocket_describe(me->comm), line) != NULL;
}

static void gives_the_right_results(job_rank *me)
{
    static const size_t COUNTS[] = {0, 1, 37, 5000, 300001};
    static const struct {
        hocket_dtype dtype;
        hocket_op op;
    } EXACT[] = {{HOCKET_I32, HOCKET_SUM},
                 {HOCKET_I8, HOCKET_AVG},
                 {HOCKET_F16, HOCKET_MAX},
                 {HOCKET_BOOL, HOCKET_BXOR}};
    int served = 0;
    for (collective kind = 0; kind < COLLECTIVE_COUNT; kind++) {
        if (!is_forced(me, kind))
            continue;
        served++;
        for (size_t i = 0; i < COUNT_OF(COUNTS) * COUNT_OF(EXACT); i++) {
            trial_plan plan = trial_mixed(me->comm, kind, 0, i);
            plan.count = COUNTS[i / COUNT_OF(EXACT)];
            plan.dtype = EXACT[i % COUNT_OF(EXACT)].dtype;
            plan.op = EXACT[i % COUNT_OF(EXACT)].op;
            trial_run(me->comm, &plan);
        }
    }
    CHECK(served > 0);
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

#define FORCED(name, ranks, placement)                                       \
    JOB_TEST(gives_the_right_results, .size = (ranks), .hosts = (placement), \
             .settings = "HOCKET_ALGORITHM=" name)
#define FORCING(name)                                                                \
    FORCED(name, 1, ONE_HOST), FORCED(name, 5, ONE_HOST), FORCED(name, 5, OVER_TCP), \
        FORCED(name, 7, "abacbab")

static const struct CMUnitTest TESTS[] = {
    FORCING("recursive_doubling"),
    FORCING("recursive_halving"),
    FORCING("ring"),
    FORCING("pairwise"),
    FORCING("bruck"),
    FORCING("binomial"),
    FORCING("binary_tree"),
    FORCING("chain"),
    FORCING("direct"),
    JOB_TEST(averages_divide_once, .size = 6, .hosts = "abacba", .settings = "HOCKET_ALGORITHM=auto"),
};

JOB_MAIN(TESTS)
