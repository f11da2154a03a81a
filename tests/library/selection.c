/* Which of a program's tests run, and on which hosts. */
#include "job.h"

#include <stdlib.h>
#include <string.h>

static bool is_wanted(const job *plan, const char *hosts, bool quick)
{
    if (hosts && plan->hosts)
        return false;
    /* Letters are for mixing shared memory with TCP; a job too small for that is covered by other runs. */
    if (hosts && strcmp(hosts, OVER_TCP) != 0) {
        int count = placement_host_count(hosts, plan->size);
        if (count == 1 || count == plan->size)
            return false;
    }
    return !(quick && plan->slow_across_hosts && (hosts || plan->hosts));
}

int job_main(int argc, char **argv, const struct CMUnitTest *tests, size_t count)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    struct CMUnitTest *wanted = calloc(count, sizeof *wanted);
    size_t wanted_count = 0;
    for (size_t i = 0; wanted && i < count; i++) {
        const job *plan = tests[i].test_func == job_test ? tests[i].initial_state : &(job){.hosts = ONE_HOST};
        if (is_wanted(plan, placement_asked_for(), getenv("TEST_QUICK") != NULL))
            wanted[wanted_count++] = tests[i];
    }
    int failed = wanted_count ? _cmocka_run_group_tests("TESTS", wanted, wanted_count, NULL, NULL) : 1;
    if (!wanted_count)
        print_error("TEST_HOSTS and TEST_QUICK leave no test to run\n");
    free(wanted);
    return failed;
}
