/* How ranks find each other, and what they say when they cannot. */
#include "failure.h"
#include "trial.h"
#include "usage.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* ---- A store that a caller might bring, and a driver's group ids, in memory that all ranks inherit ---- */

enum { MAX_KEYS = 256, MAX_GROUPS = 2 };

static struct {
    atomic_flag lock;
    struct {
        char key[256], value[1024];
    } entries[MAX_KEYS];
    hocket_group_id ids[MAX_GROUPS];
} * shared;

__attribute__((constructor)) static void map_shared(void)
{
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

static int lock_and_find(const char *key)
{
    while (atomic_flag_test_and_set(&shared->lock))
        job_sleep(0.0001);
    for (int i = 0; i < MAX_KEYS; i++)
        if (strcmp(shared->entries[i].key, key) == 0)
            return i;
    return -1;
}

static int store_set(void *context, const char *key, const char *value)
{
    CHECK(context == shared);
    CHECK(strlen(key) < sizeof shared->entries[0].key && strlen(value) < sizeof shared->entries[0].value);
    int found = lock_and_find(key);
    for (int i = 0; found < 0 && i < MAX_KEYS; i++)
        found = shared->entries[i].key[0] ? -1 : i;
    CHECK(found >= 0);
    snprintf(shared->entries[found].key, sizeof shared->entries[0].key, "%s", key);
    snprintf(shared->entries[found].value, sizeof shared->entries[0].value, "%s", value);
    atomic_flag_clear(&shared->lock);
    return 0;
}

static int store_get(void *context, const char *key, char *value, size_t capacity)
{
    CHECK(context == shared);
    int found = lock_and_find(key);
    if (found >= 0)
        CHECK((size_t)snprintf(value, capacity, "%s", shared->entries[found].value) < capacity);
    atomic_flag_clear(&shared->lock);
    return found >= 0;
}

static void store_remove(void *context, const char *key)
{
    CHECK(context == shared);
    int found = lock_and_find(key);
    if (found >= 0)
        shared->entries[found].key[0] = '\0';
    atomic_flag_clear(&shared->lock);
}

/* ---- Routes ---- */

typedef enum route {
    FILE_STORE,
    FILE_AND_SECRET,
    SECRET_ALONE,
    GROUP_ID,
    CALLBACKS,
    CALLBACKS_THAT_KEEP
} route;

/* Makes `way` the only route. Jobs with different `group` numbers have nothing in common. */
static hocket_config take_route(const job_rank *me, route way, int group)
{
    static char store[512], secret[64];
    static hocket_store callbacks;
    snprintf(store, sizeof store, "file://%s/job-%d", me->folder, group);
    snprintf(secret, sizeof secret, "secret %d of the test with pid %d", group, (int)job_pid(0));
    callbacks = (hocket_store){
        sizeof callbacks, shared, store_set, store_get, way == CALLBACKS ? store_remove : NULL, NULL};
    if (me->rank == 0) {
        memset(shared, 0, sizeof *shared);
        for (int i = 0; i < MAX_GROUPS; i++)
            CHECK_OK(hocket_make_group_id(&shared->ids[i]));
    }
    job_meet();
    unsetenv("HOCKET_STORE");
    if (way == SECRET_ALONE)
        setenv("HOCKET_SECRET", secret, 1);
    hocket_config config = HOCKET_CONFIG_INIT;
    config.store = way == FILE_STORE || way == FILE_AND_SECRET ? store : NULL;
    config.secret = way == FILE_AND_SECRET ? secret : NULL;
    config.group_id = way == GROUP_ID ? &shared->ids[group] : NULL;
    config.store_callbacks = way == CALLBACKS || way == CALLBACKS_THAT_KEEP ? &callbacks : NULL;
    return config;
}

static void check_sum(hocket_comm *comm, int64_t base)
{
    int64_t value = base + hocket_rank(comm), size = hocket_size(comm);
    CHECK_OK(hocket_allreduce(comm, &value, &value, 1, HOCKET_I64, HOCKET_SUM, NULL));
    CHECK_EQUAL(value, base * size + size * (size - 1) / 2);
}

static void fifty_rounds_with_delays_never_mix(job_rank *me)
{
    hocket_config config = take_route(me, (route)me->variant, 0);
    for (int round = 0; round < 50; round++) {
        job_note("round %d", round);
        if (me->rank == round % me->size)
            job_sleep(round % 10 == 1 ? 0.05 : (double)(hash_of(round, 0) % 4) * 0.001);
        CHECK_OK(hocket_init(&config, &me->comm));
        CHECK(hocket_rank(me->comm) == me->rank && hocket_size(me->comm) == me->size);
        check_sum(me->comm, round);
        CHECK_OK(hocket_destroy(me->comm));
        me->comm = NULL;
    }
    job_meet();
    if (config.store)
        CHECK_EQUAL(count_entries(config.store + strlen("file://"), ""), 0);
    for (int i = 0; i < MAX_KEYS && me->variant == CALLBACKS; i++)
        CHECK(shared->entries[i].key[0] == '\0');
}

static void two_jobs_at_once_see_only_their_own_sums(job_rank *me)
{
    int group = me->rank % 2;
    hocket_config config = take_route(me, (route)me->variant, group);
    config.rank = me->rank / 2;
    config.size = me->size / 2;
    config.group = "same name";
    CHECK_OK(hocket_init(&config, &me->comm));
    for (int round = 0; round < 10000; round++)
        check_sum(me->comm, 1000000 * group + round);
}

static void communicators_of_one_job_coexist(job_rank *me)
{
    hocket_comm *second = NULL;
    CHECK_OK(hocket_init(NULL, &second));
    check_sum(second, 1);
    check_sum(me->comm, 2);
    CHECK_OK(hocket_destroy(second));
    check_sum(me->comm, 3);
}

static void with_no_variables_the_size_is_1(job_rank *me)
{
    CHECK(strcmp(hocket_launcher(), "hocket") == 0);
    CHECK(clearenv() == 0);
    CHECK(hocket_launcher() == NULL);
    CHECK_OK(hocket_init(NULL, &me->comm));
    CHECK(hocket_rank(me->comm) == 0 && hocket_size(me->comm) == 1);
    trial_run_all(me->comm, 100, 1);
}

static void a_half_described_job_names_what_is_missing(job_rank *me)
{
    static const char *const NEEDED[] = {"HOCKET_RANK", "HOCKET_SIZE", "HOCKET_STORE"};
    unsetenv(NEEDED[me->rank]);
    unsetenv("HOCKET_STORE"); /* or it would hand out the missing rank */
    CHECK_STATUS(hocket_init(NULL, &me->comm), HOCKET_ERR_ARGUMENT);
    CHECK_ERROR_SAYS(NEEDED[me->rank]);
}

/* ---- Trouble ---- */

static hocket_status init_within(job_rank *me, hocket_config config, double timeout)
{
    config.timeout = timeout;
    double start = job_now();
    hocket_status status = hocket_init(&config, &me->comm);
    CHECK(job_now() - start < timeout + PROMPT_SECONDS);
    CHECK((status == HOCKET_OK) == (me->comm != NULL));
    return status;
}

static const hocket_config DEFAULTS = HOCKET_CONFIG_INIT;

static void a_rank_that_never_starts_is_named(job_rank *me)
{
    int absent = me->variant, descriptors = count_descriptors();
    double start = job_now();
    job_meet();
    if (me->rank != absent) {
        CHECK_STATUS(init_within(me, DEFAULTS, 0.7), HOCKET_ERR_TIMEOUT);
        CHECK(job_now() - start >= 0.7);
        check_error_names_rank(absent);
        CHECK_EQUAL(last_failure().rank, absent);
        CHECK_EQUAL(count_descriptors(), descriptors);
    }
    job_meet();
    CHECK_EQUAL(count_entries(me->folder, ""), 0);
    job_restart(me, NULL);
    check_sum(me->comm, 1);
}

static int die_on_second_call(void *context)
{
    if (++*(int *)context == 2)
        raise(SIGKILL);
    return 0;
}

/* Processes 0 and 1 are killed while they wait for a third. The other three then reuse their store. */
static void a_store_left_by_a_killed_job_is_harmless(job_rank *me)
{
    int hook_calls = 0;
    hocket_config config = DEFAULTS;
    config.size = 3;
    config.rank = me->rank < 2 ? me->rank : me->rank - 2;
    config.interrupt = me->rank < 2 ? die_on_second_call : NULL;
    config.interrupt_context = &hook_calls;
    if (me->rank < 2) {
        /* One may outlive the other long enough to be told. */
        CHECK(hocket_init(&config, &me->comm) != HOCKET_OK);
        raise(SIGKILL);
    }
    job_await_exit(0);
    job_await_exit(1);
    /* The others get to read the stale keys before the new rank 0 replaces them. */
    if (config.rank == 0)
        job_sleep(0.1);
    CHECK_OK(hocket_init(&config, &me->comm));
    check_sum(me->comm, 1);
}

static int interrupt_after(void *context)
{
    return job_now() > *(double *)context;
}

static void the_hook_interrupts_start_up(job_rank *me)
{
    double moment = job_now() + 0.2;
    hocket_config config = DEFAULTS;
    config.size = 3;
    config.rank = me->variant;
    config.interrupt = interrupt_after;
    config.interrupt_context = &moment;
    CHECK_STATUS(init_within(me, config, HOCKET_NEVER), HOCKET_ERR_ABORTED);
    CHECK(job_now() < moment + PROMPT_SECONDS);
    CHECK_EQUAL(count_entries(me->folder, ""), 0);
}

enum { INTERRUPTED, KILLED };

static int leave_after(void *context)
{
    const job_rank *me = context;
    static double moment;
    if (moment == 0)
        moment = job_now() + 0.5;
    if (job_now() > moment && me->variant == KILLED)
        raise(SIGKILL);
    return job_now() > moment;
}

/* Rank 1 joins, and leaves while all still wait for a fourth rank. */
static void ranks_that_have_joined_hear_of_one_that_leaves(job_rank *me)
{
    hocket_config config = DEFAULTS;
    config.size = me->size + 1;
    config.interrupt = me->rank == 1 ? leave_after : NULL;
    config.interrupt_context = me;
    job_meet();
    double start = job_now();
    hocket_status status = init_within(me, config, 2 * PROMPT_SECONDS);
    CHECK(job_now() - start < PROMPT_SECONDS);
    CHECK(status == HOCKET_ERR_PEER_LOST || (status == HOCKET_ERR_ABORTED && me->variant == INTERRUPTED));
    if (me->rank != 1)
        check_blame(status, 1);
}

static void ranks_that_disagree_on_the_size_do_not_start(job_rank *me)
{
    hocket_config config = DEFAULTS;
    config.size = me->size + (me->rank == 1);
    CHECK_STATUS(init_within(me, config, 2 * PROMPT_SECONDS), HOCKET_ERR_MISMATCH);
    check_error_names_rank(1);
}

/* Holds this rank inside start-up until another has posted too. */
static int post_then_stop_when_answered(void *context)
{
    (void)context;
    job_post();
    job_await(2);
    return 1;
}

static void a_rank_claimed_twice_does_not_start(job_rank *me)
{
    hocket_config config = DEFAULTS;
    config.rank = me->rank == 2 ? 1 : me->rank;
    CHECK_STATUS(init_within(me, config, 2 * PROMPT_SECONDS), HOCKET_ERR_MISMATCH);
    check_error_names_rank(1);
}

/* The one that comes second is told. The first has met nobody, and waits on. */
static void rank_0_claimed_twice_does_not_start(job_rank *me)
{
    hocket_config config = take_route(me, (route)me->variant, 0);
    config.rank = 0;
    if (me->rank == 1)
        job_await(1);
    config.interrupt = me->rank == 0 ? post_then_stop_when_answered : NULL;
    hocket_status status = init_within(me, config, 2 * PROMPT_SECONDS);
    job_post();
    if (me->rank == 1) {
        CHECK_STATUS(status, HOCKET_ERR_MISMATCH);
        check_error_names_rank(0);
    }
    CHECK(status != HOCKET_OK);
}

/* Process 2 claims rank 1 with the wrong secret, before the real rank 1 comes. */
static void a_wrong_secret_is_refused_and_harms_nobody(job_rank *me)
{
    hocket_config config = DEFAULTS;
    config.size = 2;
    config.rank = me->rank > 0;
    setenv("HOCKET_SECRET", me->rank == 2 ? "Open sesame" : "open sesame", 1);
    if (me->rank == 2) {
        CHECK_STATUS(init_within(me, config, 2 * PROMPT_SECONDS), HOCKET_ERR_ARGUMENT);
        CHECK_ERROR_SAYS("HOCKET_SECRET");
        CHECK(!strstr(hocket_last_error(), "sesame"));
        return;
    }
    if (me->rank == 1)
        job_await_exit(2);
    CHECK_OK(hocket_init(&config, &me->comm));
    check_sum(me->comm, 1);
}

static int fail_to_set(void *context, const char *key, const char *value)
{
    (void)context, (void)key, (void)value;
    return -1;
}

static int fail_to_get(void *context, const char *key, char *value, size_t capacity)
{
    (void)context, (void)key, (void)value, (void)capacity;
    return -1;
}

static void a_broken_store_is_reported_at_once(job_rank *me)
{
    hocket_config configs[] = {DEFAULTS, DEFAULTS};
    configs[0].store_callbacks =
        &(hocket_store){sizeof(hocket_store), NULL, fail_to_set, fail_to_get, NULL, NULL};
    configs[1].store = "file:///dev/null/folder";
    for (size_t i = 0; i < COUNT_OF(configs); i++) {
        double start = job_now();
        CHECK(init_within(me, configs[i], 2 * PROMPT_SECONDS) != HOCKET_OK);
        CHECK(job_now() - start < PROMPT_SECONDS);
        CHECK(strcasestr(hocket_last_error(), "store"));
    }
}

#define BY_ROUTE(function, ranks, way) JOB_TEST(function, .size = (ranks), .no_init = true, .variant = (way))

static const struct CMUnitTest TESTS[] = {
    BY_ROUTE(fifty_rounds_with_delays_never_mix, 3, FILE_STORE),
    BY_ROUTE(fifty_rounds_with_delays_never_mix, 2, FILE_AND_SECRET),
    BY_ROUTE(fifty_rounds_with_delays_never_mix, 3, SECRET_ALONE),
    BY_ROUTE(fifty_rounds_with_delays_never_mix, 3, GROUP_ID),
    BY_ROUTE(fifty_rounds_with_delays_never_mix, 5, CALLBACKS),
    BY_ROUTE(fifty_rounds_with_delays_never_mix, 3, CALLBACKS_THAT_KEEP),
    BY_ROUTE(two_jobs_at_once_see_only_their_own_sums, 4, FILE_STORE),
    BY_ROUTE(two_jobs_at_once_see_only_their_own_sums, 4, SECRET_ALONE),
    BY_ROUTE(two_jobs_at_once_see_only_their_own_sums, 4, GROUP_ID),
    JOB_TEST(communicators_of_one_job_coexist, .size = 3),
    JOB_TEST(with_no_variables_the_size_is_1, .size = 2, .no_init = true),
    JOB_TEST(a_half_described_job_names_what_is_missing, .size = 3, .no_init = true),
    JOB_TEST(a_rank_that_never_starts_is_named, .size = 3, .no_init = true, .variant = 0),
    JOB_TEST(a_rank_that_never_starts_is_named, .size = 3, .no_init = true, .variant = 2),
    JOB_TEST(a_store_left_by_a_killed_job_is_harmless, .size = 5, .no_init = true, .killed = 1 | 2),
    JOB_TEST(the_hook_interrupts_start_up, .size = 1, .no_init = true, .variant = 0),
    JOB_TEST(the_hook_interrupts_start_up, .size = 1, .no_init = true, .variant = 1),
    JOB_TEST(ranks_that_disagree_on_the_size_do_not_start, .size = 3, .no_init = true),
    JOB_TEST(a_rank_claimed_twice_does_not_start, .size = 3, .no_init = true),
    BY_ROUTE(rank_0_claimed_twice_does_not_start, 2, FILE_STORE),
    BY_ROUTE(rank_0_claimed_twice_does_not_start, 2, GROUP_ID),
    JOB_TEST(a_wrong_secret_is_refused_and_harms_nobody, .size = 3, .no_init = true),
    JOB_TEST(a_broken_store_is_reported_at_once, .size = 2, .no_init = true),
    JOB_TEST(ranks_that_have_joined_hear_of_one_that_leaves, .size = 3, .no_init = true,
             .variant = INTERRUPTED),
    JOB_TEST(ranks_that_have_joined_hear_of_one_that_leaves, .size = 3, .no_init = true, .variant = KILLED,
             .killed = 1 << 1),
};

JOB_MAIN(TESTS)
