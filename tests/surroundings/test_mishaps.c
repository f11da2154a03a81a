/* One rank runs out of descriptors, memory or threads, dies or freezes, at each step of a job's life in turn.
 * TEST_THOROUGH=1 tries every step; by default a test tries a spread of them. */
#include "mishaps.h"
#include "ordeal.h"
#include "ports.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { USUAL_STRIDE = 16, MOST_STEPS = 5000 };

/* Between them, the victims are and are not a root, a host's first rank and the store's server. */
static const ordeal_setting SETTINGS[] = {
    {ONE_HOST, .size = 3, .per_root = 3, .store = IN_FILES, .victim = 0},
    {ONE_HOST, .size = 3, .per_root = 3, .store = BY_SECRET_ALONE, .victim = 1},
    {OVER_TCP, .size = 4, .per_root = 2, .store = OVER_A_PORT, .victim = 0},
    {OVER_TCP, .size = 4, .per_root = 2, .store = IN_FILES, .victim = 3},
    {"aabbcc", .size = 6, .per_root = 3, .store = IN_CALLBACKS, .victim = 2},
    {"aabbcc", .size = 6, .per_root = 3, .store = OVER_A_PORT, .victim = 3},
};

static int stride = USUAL_STRIDE;
static size_t first_setting, end_of_settings = COUNT_OF(SETTINGS);

/* ---- The n-th call ---- */

static void begin_mishap(const ordeal *plan, int rank)
{
    (void)rank;
    mishap_plan((mishap)plan->kind, plan->step);
}

static void end_mishap(void)
{
    mishap_plan(NO_MISHAP, 0);
}

static void try_each_step(const job_rank *me, ordeal plan)
{
    plan.begin = begin_mishap;
    plan.end = end_mishap;
    for (size_t i = first_setting; i < end_of_settings; i++) {
        int first = (5 * (int)i + plan.kind) % stride;
        plan.setting = SETTINGS[i];
        for (plan.step = first; ordeal_start(me, &plan); plan.step += stride)
            CHECK(plan.step < MOST_STEPS);
        CHECK(plan.step > first);
    }
}

static void a_rank_without_memory_or_threads_is_named(job_rank *me)
{
    const char *cause = "allocate memory|pids.max";
    try_each_step(me, (ordeal){"one refusal", .kind = ONE_ALLOCATION_FAILS, .victim_says = cause});
    try_each_step(me, (ordeal){"no more memory", .kind = MEMORY_RUNS_OUT, .victim_says = cause});
    ordeal_finish_all();
}

static void a_rank_that_dies_or_freezes_at_any_step_is_named(job_rank *me)
{
    try_each_step(me, (ordeal){"freezing", .kind = FREEZING, .victim_is_lost = true,
                               .others_say = "froze|never started", .others_status = HOCKET_ERR_TIMEOUT});
    try_each_step(
        me, (ordeal){"death", .kind = DEATH, .victim_is_lost = true, .others_say = "died|never started"});
    ordeal_finish_all();
}

/* ---- Descriptors, under the kernel's own limit ---- */

static struct rlimit usual;

static void limit_descriptors(const ordeal *plan, int rank)
{
    (void)rank;
    int lowest_free = dup(STDERR_FILENO);
    CHECK(close(lowest_free) == 0 && getrlimit(RLIMIT_NOFILE, &usual) == 0);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)(lowest_free + plan->step), usual.rlim_max}) ==
          0);
    ordeal_note_trouble();
}

static void lift_limit(void)
{
    CHECK(setrlimit(RLIMIT_NOFILE, &usual) == 0);
}

/* NVIDIA/nccl#550, from no spare descriptor to enough. */
static void every_descriptor_limit_works_or_is_named(job_rank *me)
{
    enum { ENOUGH = 24 };
    int skip = stride > 1 ? 3 : 1;
    ordeal plan = {"few descriptors", .begin = limit_descriptors, .end = lift_limit,
                   .victim_says = "ulimit -n"};
    for (size_t i = first_setting; i < end_of_settings; i++) {
        plan.setting = SETTINGS[i];
        for (plan.step = (int)i % skip; plan.step < ENOUGH + skip; plan.step += skip) {
            plan.must_fail = plan.step < 2;
            plan.must_succeed = plan.step >= ENOUGH;
            ordeal_start(me, &plan);
        }
    }
    ordeal_finish_all();
}

/* ---- A rank that never starts ---- */

static void never_start(const ordeal *plan, int rank)
{
    (void)plan, (void)rank;
    ordeal_note_trouble();
    _exit(0);
}

static pid_t start_redis(int port)
{
    char number[8];
    snprintf(number, sizeof number, "%d", port);
    pid_t server = job_fork();
    if (server == 0) {
        dup2(STDERR_FILENO, STDOUT_FILENO);
        execlp("redis-server", "redis-server", "--bind", "127.0.0.1", "--port", number, "--save", "",
               "--loglevel", "warning", (char *)NULL);
        _exit(127);
    }
    return server;
}

/* Rank 0, a rank of its group, another root, and one of that root's group. */
static void whichever_rank_never_starts_is_named_on_every_store(job_rank *me)
{
    ordeal plan = {"absence",
                   .setting = {ONE_HOST, .size = 5, .per_root = 2},
                   .begin = never_start,
                   .must_fail = true,
                   .victim_is_lost = true,
                   .others_say = "never started",
                   .others_status = HOCKET_ERR_TIMEOUT};
    int redis_port = port_hold(true).number;
    pid_t redis = start_redis(redis_port);
    for (ordeal_store store = IN_FILES; store <= BY_SECRET_ALONE; store++) {
        plan.setting.store = store;
        plan.port = store == IN_REDIS ? redis_port : 0;
        for (plan.setting.victim = 0; plan.setting.victim < 4; plan.setting.victim++)
            ordeal_start(me, &plan);
    }
    ordeal_finish_all();
    CHECK(kill(redis, SIGKILL) == 0 && waitpid(redis, NULL, 0) == redis);
}

static const struct CMUnitTest TESTS[] = {
    ORDEAL_TEST(every_descriptor_limit_works_or_is_named),
    ORDEAL_TEST(a_rank_without_memory_or_threads_is_named),
    ORDEAL_TEST(a_rank_that_dies_or_freezes_at_any_step_is_named),
    ORDEAL_TEST(whichever_rank_never_starts_is_named_on_every_store),
};

int main(int argc, char **argv)
{
    const char *only = getenv("TEST_SETTINGS"); /* digits, to look into a failure */
    if (!getenv("TEST_THOROUGH"))
        return job_main(argc, argv, TESTS, COUNT_OF(TESTS));
    /* One setting at a time, to stay within the harness's patience. */
    int failed = 0;
    for (stride = 1; first_setting < COUNT_OF(SETTINGS); first_setting++) {
        end_of_settings = first_setting + 1;
        if (!only || strchr(only, '0' + (int)first_setting))
            failed |= job_main(argc, argv, TESTS, COUNT_OF(TESTS));
    }
    return failed;
}
