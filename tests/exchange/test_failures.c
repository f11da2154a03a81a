/* What every rank is told when one of them is missing, dead, frozen or different. The variant is that rank.
 */
#include "library/usage.h"
#include "ranks.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static void check_fails_promptly(participant *self, hocket_status expected)
{
    int descriptors = count_descriptors();
    double start = job_now();
    CHECK_STATUS(start_up(self, 0), expected);
    CHECK(job_now() - start < PROMPT_SECONDS);
    CHECK_EQUAL(count_descriptors(), descriptors);
}

static int count_warnings(const char *log)
{
    int count = 0;
    for (; (log = strstr(log, "has waited")) != NULL; log++)
        count++;
    return count;
}

static void check_all_can_start_again(const job_rank *me, participant *self)
{
    check_store_is_empty(me);
    self->config.timeout = 0;
    CHECK_OK(start_up(self, 1));
}

static void a_rank_that_never_starts_is_named(job_rank *me)
{
    participant *self = take_route(me, FILE_STORE);
    int absent = me->variant, root = absent - absent % 2;
    self->config.timeout = 0.4;
    if (me->rank != absent) {
        check_fails_promptly(self, HOCKET_ERR_TIMEOUT);
        check_names(absent);
        CHECK_EQUAL(hk_last_failure()->data.rank, absent);
        CHECK_ERROR_SAYS("never started");
        const char *log = job_take_log();
        CHECK(count_warnings(log) <= 1);
        if (me->rank == root || me->rank == root + 1)
            CHECK_TEXT(log, "never started");
    }
    check_all_can_start_again(me, self);
}

/* The root that misses a rank would wait for a minute yet. */
static void the_first_deadline_to_pass_gets_the_cause(job_rank *me)
{
    participant *self = take_route(me, SECRET_ALONE);
    if (me->rank == 1)
        self->config.timeout = 0.3;
    if (me->rank == me->variant)
        return;
    check_fails_promptly(self, HOCKET_ERR_TIMEOUT);
    check_names(me->variant);
    CHECK_ERROR_SAYS("after 0.3 s");
}

static void a_death_is_reported_at_once(job_rank *me)
{
    participant *self = take_route(me, FILE_STORE);
    CHECK_OK(open_exchange(self));
    CHECK_OK(gather_and_check(self, 8, 0));
    job_meet();
    if (me->rank == me->variant)
        raise(SIGKILL);
    /* Half wait in an allgather, and half are busy with something else. */
    double start = job_now();
    hocket_status status = me->rank % 4 < 2 ? gather_and_check(self, 8, 1) : HOCKET_OK;
    while (!status && job_now() - start < PROMPT_SECONDS) {
        job_sleep(0.002);
        status = hk_exchange_check(self->exchange);
    }
    CHECK_STATUS(gather_and_check(self, 8, 2), HOCKET_ERR_PEER_LOST);
    hk_exchange_close(self->exchange, status);
    CHECK(job_now() - start < PROMPT_SECONDS);
    check_names_process(me->variant, job_pid(me->variant));
}

static void a_frozen_rank_is_named_and_not_those_who_wait_for_it(job_rank *me)
{
    participant *self = take_route(me, SECRET_ALONE);
    CHECK_OK(open_exchange(self));
    CHECK_OK(gather_and_check(self, 8, 0));
    job_meet();
    if (me->rank == me->variant) {
        job_await(me->size - 1);
        hk_exchange_close(self->exchange, HOCKET_OK);
        return;
    }
    self->settings.timeout = 200 * HK_MILLISECOND;
    CHECK_STATUS(gather_and_check(self, 8, 1), HOCKET_ERR_TIMEOUT);
    hk_exchange_close(self->exchange, HOCKET_ERR_TIMEOUT);
    job_post();
    CHECK_ERROR_SAYS("froze");
    check_names(me->variant);
    CHECK_EQUAL(hk_last_failure()->data.rank_count, 1);
    CHECK_EQUAL(hk_last_failure()->data.pid, job_pid(me->variant));
}

static void a_rank_that_leaves_early_is_named(job_rank *me)
{
    participant *self = take_route(me, SECRET_ALONE);
    CHECK_OK(open_exchange(self));
    CHECK_OK(gather_and_check(self, 8, 0));
    job_meet();
    hocket_status status = me->rank == me->variant ? HOCKET_OK : gather_and_check(self, 8, 1);
    hk_exchange_close(self->exchange, status);
    if (me->rank != me->variant) {
        CHECK_STATUS(status, HOCKET_ERR_PEER_LOST);
        check_names_process(me->variant, job_pid(me->variant));
    }
}

/* It fails before it has spoken to anyone. */
static void a_failure_from_outside_is_passed_on(job_rank *me)
{
    participant *self = take_route(me, FILE_STORE);
    if (me->rank == me->variant) {
        CHECK_OK(open_exchange(self));
        hk_exchange_close(self->exchange, hk_fail(HOCKET_ERR_UNSUPPORTED, "the moon is full"));
        CHECK(strcmp(hocket_last_error(), "the moon is full") == 0);
    } else {
        check_fails_promptly(self, HOCKET_ERR_UNSUPPORTED);
        check_names_process(me->variant, job_pid(me->variant));
        CHECK_ERROR_SAYS("the moon is full");
    }
    check_all_can_start_again(me, self);
}

static void check_mismatch(const job_rank *me, participant *self, const char *words)
{
    check_fails_promptly(self, HOCKET_ERR_MISMATCH);
    check_names(me->variant);
    CHECK_ERROR_SAYS(words);
}

static void other_terms_are_named(job_rank *me)
{
    participant *self = take_route(me, FILE_STORE);
    const char *usual = self->terms;
    if (me->rank == me->variant)
        self->terms = "COLOUR=red\nSHAPE=square\n";
    check_mismatch(me, self, "has SHAPE=square");
    CHECK_ERROR_SAYS("has SHAPE=round");
    /* At once, while roots may still be telling latecomers. */
    self->terms = usual;
    CHECK_OK(start_up(self, 1));
}

static void another_size_is_named(job_rank *me)
{
    participant *self = take_route(me, FILE_STORE);
    self->config.size = me->size + 3 * (me->rank == me->variant);
    check_mismatch(me, self, "takes the size to be");
}

/* The last rank looks for a root that the others do not have. The variant is the route. */
static void another_number_of_ranks_per_root_is_named(job_rank *me)
{
    participant *self = take_route(me, (route)me->variant);
    me->variant = me->size - 1;
    if (me->rank == me->variant)
        setenv("HOCKET_RANKS_PER_ROOT", "3", 1);
    check_mismatch(me, self, "HOCKET_RANKS_PER_ROOT=3");
}

/* The last process takes the variant's rank, and leaves its own empty. */
static void a_rank_claimed_twice_is_named(job_rank *me)
{
    participant *self = take_route(me, FILE_STORE);
    self->config.rank = me->rank == me->size - 1 ? me->variant : me->rank;
    if (me->rank == me->size - 1)
        job_sleep(0.05);
    check_mismatch(me, self, "claimed twice");
    check_store_is_empty(me);
}

static void records_of_another_length_are_refused(job_rank *me)
{
    participant *self = take_route(me, SECRET_ALONE);
    CHECK_OK(open_exchange(self));
    CHECK_STATUS(gather_and_check(self, me->rank == me->variant ? 9 : 8, 0), HOCKET_ERR_MISMATCH);
    hk_exchange_close(self->exchange, HOCKET_ERR_MISMATCH);
    check_names_process(me->variant, job_pid(me->variant));
}

static void a_wrong_secret_is_named_on_both_sides(job_rank *me)
{
    participant *self = take_route(me, FILE_AND_SECRET);
    self->config.timeout = 0.4;
    if (me->rank == me->variant)
        self->config.secret = "swordfish";
    check_fails_promptly(self, me->rank == me->variant ? HOCKET_ERR_ARGUMENT : HOCKET_ERR_TIMEOUT);
    CHECK_ERROR_SAYS("HOCKET_SECRET");
    CHECK(!strstr(hocket_last_error(), "swordfish"));
    if (me->rank != me->variant)
        check_names(me->variant);
}

static void a_root_short_of_descriptors_tells_all_its_ranks(job_rank *me)
{
    participant *self = take_route(me, SECRET_ALONE);
    struct rlimit usual;
    CHECK(getrlimit(RLIMIT_NOFILE, &usual) == 0);
    int lowest_free = dup(STDERR_FILENO);
    close(lowest_free);
    if (me->rank == me->variant)
        CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest_free + 4, usual.rlim_max}) == 0);
    check_fails_promptly(self, HOCKET_ERR_SYSTEM);
    check_names_process(me->variant, job_pid(me->variant));
    CHECK_ERROR_SAYS("ulimit -n");
}

static int interrupt_at_fifth_call(void *calls)
{
    return ++*(int *)calls >= 5;
}

/* All wait for one more rank, for ever. */
static void the_hook_ends_the_wait_on_all_ranks(job_rank *me)
{
    int calls = 0;
    participant *self = take_route(me, FILE_STORE);
    self->config.size = me->size + 1;
    self->config.timeout = HOCKET_NEVER;
    self->config.interrupt = me->rank == me->variant ? interrupt_at_fifth_call : NULL;
    self->config.interrupt_context = &calls;
    check_fails_promptly(self, HOCKET_ERR_ABORTED);
    check_names_process(me->variant, job_pid(me->variant));
    check_store_is_empty(me);
}

static int post_once(void *posted)
{
    if (!*(bool *)posted)
        job_post();
    *(bool *)posted = true;
    return 0;
}

/* The last rank stops the others for longer than their timeout, and only then joins them. */
static void time_spent_stopped_does_not_count(job_rank *me)
{
    bool posted = false;
    participant *self = take_route(me, SECRET_ALONE);
    self->config.timeout = 1;
    self->config.interrupt = post_once;
    self->config.interrupt_context = &posted;
    if (me->rank == me->size - 1) {
        job_await(me->size - 1);
        for (int rank = 0; rank < me->rank; rank++)
            kill(job_pid(rank), SIGSTOP);
        job_sleep(1.2);
        for (int rank = 0; rank < me->rank; rank++)
            kill(job_pid(rank), SIGCONT);
        job_sleep(0.05);
    }
    CHECK_OK(start_up(self, 0));
}

static const struct CMUnitTest TESTS[] = {
    EXCHANGE_TEST(a_rank_that_never_starts_is_named, 6, 2, .variant = 0),
    EXCHANGE_TEST(a_rank_that_never_starts_is_named, 16, 2, .variant = 6),
    EXCHANGE_TEST(a_rank_that_never_starts_is_named, 16, 2, .variant = 7),
    EXCHANGE_TEST(the_first_deadline_to_pass_gets_the_cause, 16, 2, .variant = 7),
    EXCHANGE_TEST(a_death_is_reported_at_once, 4, 128, .variant = 0, .killed = 1),
    EXCHANGE_TEST(a_death_is_reported_at_once, 16, 2, .variant = 6, .killed = 1 << 6),
    EXCHANGE_TEST(a_death_is_reported_at_once, 16, 2, .variant = 7, .killed = 1 << 7),
    EXCHANGE_TEST(a_frozen_rank_is_named_and_not_those_who_wait_for_it, 10, 2, .variant = 7),
    EXCHANGE_TEST(a_frozen_rank_is_named_and_not_those_who_wait_for_it, 10, 2, .variant = 6),
    EXCHANGE_TEST(a_rank_that_leaves_early_is_named, 6, 2, .variant = 2),
    EXCHANGE_TEST(a_rank_that_leaves_early_is_named, 6, 2, .variant = 3),
    EXCHANGE_TEST(a_failure_from_outside_is_passed_on, 6, 2, .variant = 2),
    EXCHANGE_TEST(a_failure_from_outside_is_passed_on, 6, 2, .variant = 5),
    EXCHANGE_TEST(other_terms_are_named, 3, 128, .variant = 1),
    EXCHANGE_TEST(other_terms_are_named, 6, 2, .variant = 4),
    EXCHANGE_TEST(another_size_is_named, 3, 128, .variant = 2),
    EXCHANGE_TEST(another_size_is_named, 4, 2, .variant = 2),
    EXCHANGE_TEST(another_number_of_ranks_per_root_is_named, 5, 128, .variant = FILE_STORE),
    EXCHANGE_TEST(another_number_of_ranks_per_root_is_named, 5, 128, .variant = ALLGATHER),
    EXCHANGE_TEST(another_number_of_ranks_per_root_is_named, 6, 2, .variant = SECRET_ALONE),
    EXCHANGE_TEST(a_rank_claimed_twice_is_named, 4, 128, .variant = 1),
    EXCHANGE_TEST(a_rank_claimed_twice_is_named, 6, 2, .variant = 2),
    EXCHANGE_TEST(records_of_another_length_are_refused, 4, 2, .variant = 3),
    EXCHANGE_TEST(a_wrong_secret_is_named_on_both_sides, 4, 2, .variant = 3),
    EXCHANGE_TEST(a_root_short_of_descriptors_tells_all_its_ranks, 12, 128, .variant = 0),
    EXCHANGE_TEST(the_hook_ends_the_wait_on_all_ranks, 5, 2, .variant = 2),
    EXCHANGE_TEST(the_hook_ends_the_wait_on_all_ranks, 5, 2, .variant = 3),
    EXCHANGE_TEST(time_spent_stopped_does_not_count, 4, 2, .variant = 0),
};

JOB_MAIN(TESTS)
