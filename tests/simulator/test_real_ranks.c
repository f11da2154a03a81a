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

#define FORCING(name)                                                                       \
    JOB_TEST(gives_the_right_results, .size = 1, .settings = "HOCKET_ALGORITHM=" name),     \
        JOB_TEST(gives_the_right_results, .size = 2, .settings = "HOCKET_ALGORITHM=" name), \
        JOB_TEST(gives_the_right_results, .size = 6, .settings = "HOCKET_ALGORITHM=" name)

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
};

JOB_MAIN(TESTS)
