/* Exchanges that succeed, on one host. */
#include "library/usage.h"
#include "memory_store.h"
#include "ranks.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static void every_rank_gets_every_record(job_rank *me)
{
    static const size_t LENGTHS[] = {24, 512, 0, 1, 511};
    participant *self = take_route(me, (route)me->variant);
    int descriptors = count_descriptors();
    CHECK_OK(open_exchange(self));
    CHECK(self->settings.rank == me->rank && self->settings.size == me->size);
    for (size_t i = 0; i < COUNT_OF(LENGTHS); i++) {
        CHECK_OK(gather_and_check(self, LENGTHS[i], (int)i));
        CHECK_OK(hk_exchange_check(self->exchange));
    }
    job_agree(hk_token_from_digest(hk_exchange_secret(self->exchange)).text);
    hk_exchange_close(self->exchange, HOCKET_OK);
    CHECK_EQUAL(count_descriptors(), descriptors);
    check_store_is_empty(me);
}

static void one_rank_needs_no_socket_and_no_store(job_rank *me)
{
    participant *self = take_route(me, CALLBACKS);
    int descriptors = count_descriptors();
    CHECK_OK(open_exchange(self));
    CHECK_OK(gather_and_check(self, 8, 0));
    CHECK_OK(hk_exchange_check(self->exchange));
    CHECK_EQUAL(count_descriptors(), descriptors);
    hk_exchange_close(self->exchange, HOCKET_OK);
    CHECK_EQUAL(memory_store_count_requests(), 0);
}

/* With one allgather a start, a fast rank is in its next start while some root is still in the last. */
static void starts_in_a_row_never_mix(job_rank *me)
{
    participant *self = take_route(me, (route)me->variant);
    hk_token secrets[30];
    for (int round = 0; round < (int)COUNT_OF(secrets); round++) {
        job_note("round %d", round);
        CHECK_OK(open_exchange(self));
        CHECK_OK(gather_and_check(self, 16, round));
        secrets[round] = hk_token_from_digest(hk_exchange_secret(self->exchange));
        if (me->rank == round % me->size)
            job_sleep(0.001 * (round % 4));
        hk_exchange_close(self->exchange, HOCKET_OK);
        CHECK(round == 0 || strcmp(secrets[round].text, secrets[round - 1].text) != 0);
    }
    for (size_t round = 0; round < COUNT_OF(secrets); round++)
        job_agree(secrets[round].text);
    if (me->variant != CALLBACKS_THAT_KEEP)
        check_store_is_empty(me);
}

static void groups_share_a_store(job_rank *me)
{
    static hocket_group_id id;
    participant *self = take_route(me, FILE_STORE);
    int group = me->rank % 3;
    self->config.rank = me->rank / 3;
    self->config.size = me->size / 3;
    snprintf(id.text, sizeof id.text, "hocket1:%032d", 7);
    self->config.group = group == 1 ? "another" : NULL;
    self->config.group_id = group == 2 ? &id : NULL;
    for (int round = 0; round < 5; round++)
        CHECK_OK(start_up(self, 10 * group + round));
    check_store_is_empty(me);
}

/* Processes 0 and 1 are killed as the two roots of a job. The other four then reuse its store. */
static void keys_left_by_a_killed_job_are_harmless(job_rank *me)
{
    participant *self = take_route(me, (route)me->variant);
    self->config.size = 4;
    self->config.rank = me->rank < 2 ? 2 * me->rank : me->rank - 2;
    if (me->rank < 2) {
        CHECK_OK(open_exchange(self));
        raise(SIGKILL);
    }
    job_await_exit(0);
    job_await_exit(1);
    CHECK_EQUAL(count_entries(me->folder, "root") + memory_store_count_keys(), 2);
    /* The others get to read the stale keys before the new roots replace them. */
    if (self->config.rank % 2 == 0)
        job_sleep(0.05);
    CHECK_OK(start_up(self, 0));
}

static void roots_bound_the_descriptors(job_rank *me)
{
    participant *self = take_route(me, (route)me->variant);
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = limit.rlim_max < 1024 ? limit.rlim_max : 1024;
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    int descriptors = count_descriptors();
    CHECK_OK(open_exchange(self));
    CHECK_OK(gather_and_check(self, 512, 0));
    int per_root = self->settings.ranks_per_root, held = count_descriptors() - descriptors;
    CHECK(me->rank % per_root ? held == 1 : held <= per_root + 2 * 8);
    CHECK_OK(gather_and_check(self, 1, 0));
    hk_exchange_close(self->exchange, HOCKET_OK);
}

static void a_waiting_rank_asks_the_store_ever_more_rarely(job_rank *me)
{
    participant *self = take_route(me, CALLBACKS);
    if (me->rank == 0)
        job_sleep(0.5);
    CHECK_OK(start_up(self, 0));
    CHECK(memory_store_count_requests() < 100);
}

/* ---- Ranks in order of joining ---- */

static void check_ranks_are_distinct(participant *self, int process)
{
    int processes[HOCKET_MAX_HOST_RANKS];
    CHECK_OK(hk_exchange_allgather(self->exchange, &process, processes, sizeof process));
    CHECK_EQUAL(processes[self->settings.rank], process);
    hk_exchange_close(self->exchange, HOCKET_OK);
}

static void ranks_are_handed_out_in_order_of_joining(job_rank *me)
{
    participant *self = take_route(me, (route)me->variant);
    unsetenv("HOCKET_RANK");
    int turn = me->size - 1 - me->rank;
    job_await(turn);
    CHECK_OK(open_exchange(self));
    job_post();
    CHECK_EQUAL(self->settings.rank, turn);
    check_ranks_are_distinct(self, me->rank);
    for (int round = 0; round < 20; round++) {
        CHECK_OK(open_exchange(self));
        check_ranks_are_distinct(self, me->rank);
    }
    if (me->variant != CALLBACKS_THAT_KEEP)
        check_store_is_empty(me);
}

static void ranks_are_handed_out_anew_after_a_timeout(job_rank *me)
{
    participant *self = take_route(me, (route)me->variant);
    unsetenv("HOCKET_RANK");
    self->config.timeout = 0.2;
    if (me->rank > 0) {
        CHECK_STATUS(start_up(self, 0), HOCKET_ERR_TIMEOUT);
        CHECK_ERROR_SAYS("never started");
    }
    job_meet();
    self->config.timeout = 0;
    CHECK_OK(start_up(self, 1));
    if (me->variant != CALLBACKS_THAT_KEEP)
        check_store_is_empty(me);
}

static void ranks_are_handed_out_anew_after_a_crash(job_rank *me)
{
    participant *self = take_route(me, FILE_STORE);
    unsetenv("HOCKET_RANK");
    self->config.size = me->size - 2;
    if (me->rank < 2) {
        CHECK_OK(open_exchange(self));
        job_post();
        job_await(2);
        raise(SIGKILL);
    }
    job_await_exit(0);
    job_await_exit(1);
    CHECK_OK(open_exchange(self));
    check_ranks_are_distinct(self, me->rank);
    CHECK_EQUAL(count_entries(me->folder, "root"), 0);
}

static void a_size_without_a_rank_needs_a_store_that_can_replace(job_rank *me)
{
    participant *self = take_route(me, (route)me->variant);
    unsetenv("HOCKET_RANK");
    CHECK_STATUS(open_exchange(self), HOCKET_ERR_ARGUMENT);
    CHECK_ERROR_SAYS("HOCKET_RANK");
}

static const struct CMUnitTest TESTS[] = {
    EXCHANGE_TEST(every_rank_gets_every_record, 2, 128, .variant = FILE_STORE),
    EXCHANGE_TEST(every_rank_gets_every_record, 2, 1, .variant = FILE_STORE),
    EXCHANGE_TEST(every_rank_gets_every_record, 5, 2, .variant = FILE_AND_SECRET),
    EXCHANGE_TEST(every_rank_gets_every_record, 6, 3, .variant = FILE_AND_GROUP_ID),
    EXCHANGE_TEST(every_rank_gets_every_record, 13, 1, .variant = CALLBACKS),
    EXCHANGE_TEST(every_rank_gets_every_record, 7, 3, .variant = ALLGATHER),
    EXCHANGE_TEST(every_rank_gets_every_record, 4, 128, .variant = SECRET_ALONE),
    EXCHANGE_TEST(every_rank_gets_every_record, 23, 2, .variant = GROUP_ID),
    EXCHANGE_TEST(one_rank_needs_no_socket_and_no_store, 1, 128, .variant = 0),
    EXCHANGE_TEST(starts_in_a_row_never_mix, 3, 128, .variant = FILE_STORE),
    EXCHANGE_TEST(starts_in_a_row_never_mix, 7, 2, .variant = FILE_STORE),
    EXCHANGE_TEST(starts_in_a_row_never_mix, 5, 2, .variant = CALLBACKS_THAT_KEEP),
    EXCHANGE_TEST(starts_in_a_row_never_mix, 4, 2, .variant = ALLGATHER),
    EXCHANGE_TEST(starts_in_a_row_never_mix, 9, 2, .variant = SECRET_ALONE),
    EXCHANGE_TEST(groups_share_a_store, 9, 2, .variant = 0),
    EXCHANGE_TEST(keys_left_by_a_killed_job_are_harmless, 6, 2, .variant = FILE_STORE, .killed = 1 | 2),
    EXCHANGE_TEST(keys_left_by_a_killed_job_are_harmless, 6, 2, .variant = CALLBACKS_THAT_KEEP,
                  .killed = 1 | 2),
    EXCHANGE_TEST(roots_bound_the_descriptors, 256, 128, .variant = SECRET_ALONE),
    EXCHANGE_TEST(roots_bound_the_descriptors, 256, 7, .variant = FILE_STORE),
    EXCHANGE_TEST(a_waiting_rank_asks_the_store_ever_more_rarely, 3, 128, .variant = 0),
    EXCHANGE_TEST(ranks_are_handed_out_in_order_of_joining, 7, 2, .variant = FILE_STORE),
    EXCHANGE_TEST(ranks_are_handed_out_in_order_of_joining, 5, 2, .variant = CALLBACKS_THAT_KEEP),
    EXCHANGE_TEST(ranks_are_handed_out_anew_after_a_timeout, 4, 2, .variant = FILE_STORE),
    EXCHANGE_TEST(ranks_are_handed_out_anew_after_a_timeout, 4, 2, .variant = CALLBACKS_THAT_KEEP),
    EXCHANGE_TEST(ranks_are_handed_out_anew_after_a_crash, 6, 2, .killed = 1 | 2),
    EXCHANGE_TEST(a_size_without_a_rank_needs_a_store_that_can_replace, 2, 128, .variant = SECRET_ALONE),
};

JOB_MAIN(TESTS)
