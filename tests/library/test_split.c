/* Who ends up in which part, in what order, and how independent the parts are. */
#include "failure.h"
#include "message.h"
#include "trial.h"

#include <limits.h>

enum { MAX_RANKS = 33 };

static void check_members(hocket_comm *part, int old_rank, const int *members, int count)
{
    int gathered[MAX_RANKS];
    CHECK_EQUAL(hocket_size(part), count);
    CHECK_OK(hocket_allgather(part, &old_rank, gathered, 1, HOCKET_I32, NULL));
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(gathered[i], members[i]);
    CHECK_EQUAL(gathered[hocket_rank(part)], old_rank);
}

static const int COLORS[] = {0, INT_MAX, 7, 0, -1, 7, INT_MIN};
static const int KEYS_IN_ORDER[] = {INT_MIN, -3, 0, INT_MAX};

static int color_of(int rank, int round)
{
    return COLORS[hash_of(rank, round) % COUNT_OF(COLORS)];
}

static int key_of(int rank, int round)
{
    return KEYS_IN_ORDER[hash_of(rank, round + 1000) % COUNT_OF(KEYS_IN_ORDER)];
}

static void parts_are_ordered_by_key_then_rank(job_rank *me)
{
    for (int round = 0; round < me->variant; round++) {
        job_note("round %d", round);
        int color = color_of(me->rank, round);
        hocket_comm *part = me->comm;
        CHECK_OK(hocket_split(me->comm, color, key_of(me->rank, round), NULL, &part));
        if (color < 0) {
            CHECK(part == NULL);
            continue;
        }
        int members[MAX_RANKS], count = 0;
        for (size_t key = 0; key < COUNT_OF(KEYS_IN_ORDER); key++)
            for (int rank = 0; rank < me->size; rank++)
                if (color_of(rank, round) == color && key_of(rank, round) == KEYS_IN_ORDER[key])
                    members[count++] = rank;
        check_members(part, me->rank, members, count);
        trial_run_all(part, 200, hash_of(round, color));
        CHECK_OK(hocket_destroy(part));
    }
    trial_run_all(me->comm, 200, 1);
}

static void every_rank_may_stay_out(job_rank *me)
{
    hocket_comm *part = me->comm;
    CHECK_OK(hocket_split(me->comm, -1, 0, NULL, &part));
    CHECK(part == NULL);
    trial_run_all(me->comm, 8, 1);
}

static void nested_parts_outlive_their_parents(job_rank *me)
{
    int first = 0;
    for (int size = me->size / 2; size >= 1; size /= 2) {
        hocket_comm *parent = me->comm;
        int half = hocket_rank(parent) / size;
        CHECK_OK(hocket_split(parent, half, 0, NULL, &me->comm));
        CHECK_OK(hocket_destroy(parent));
        first += half * size;
        int members[MAX_RANKS];
        for (int i = 0; i < size; i++)
            members[i] = first + i;
        check_members(me->comm, me->rank, members, size);
        trial_run_all(me->comm, 50 * KIB, size);
    }
}

static void parts_keep_their_calls_and_messages_apart(job_rank *me)
{
    enum { PARTS = 20 };
    hocket_comm *parts[PARTS];
    trial *trials[PARTS];
    hocket_request *requests[PARTS];
    int order[PARTS];
    for (int i = 0; i < PARTS; i++)
        CHECK_OK(hocket_split(me->comm, 0, 0, NULL, &parts[i]));
    shuffle(order, PARTS, me->rank);
    for (int place = 0; place < PARTS; place++) {
        int i = order[place];
        trial_plan plan = trial_plain(ALLREDUCE, 1000);
        plan.seed = (uint64_t)i;
        hocket_opts opts = opts_with_request(&requests[i]);
        trials[i] = trial_new(parts[i], &plan);
        CHECK_OK(trial_start(trials[i], &opts));
        send_seeded(parts[i], 100, i, (me->rank + 1) % me->size, 0);
    }
    for (int i = 0; i < PARTS; i++) {
        recv_seeded(parts[i], 100, i, HOCKET_ANY_SOURCE, 0);
        CHECK_OK(hocket_wait(requests[i]));
        trial_expect_result(trials[i]);
        CHECK_OK(hocket_destroy(parts[i]));
    }
}

enum { ABORT_PARENT, ABORT_PART };

static void a_failure_stays_in_its_communicator(job_rank *me)
{
    hocket_comm *part = NULL;
    CHECK_OK(hocket_split(me->comm, 0, 0, NULL, &part));
    hocket_comm *failed = me->variant == ABORT_PART ? part : me->comm;
    job_meet();
    if (me->rank == 1)
        CHECK_OK(hocket_abort(failed));
    CHECK_STATUS(hocket_barrier(failed, NULL), HOCKET_ERR_ABORTED);
    trial_run_all(failed == part ? me->comm : part, 10 * KIB, 1);
    CHECK_OK(hocket_destroy(part));
}

static void a_part_inherits_settings_unless_told_otherwise(job_rank *me)
{
    hocket_config config = HOCKET_CONFIG_INIT;
    config.algorithm = "recursive_halving";
    config.timeout = 1.5;
    hocket_comm *part = NULL, *heir = NULL;
    CHECK_OK(hocket_split(me->comm, 0, 0, &config, &part));
    CHECK_OK(hocket_split(part, 0, 0, NULL, &heir));
    CHECK_TEXT(hocket_describe(heir), "recursive_halving");
    if (me->rank == 0) {
        double start = job_now();
        CHECK_STATUS(hocket_barrier(heir, NULL), HOCKET_ERR_TIMEOUT);
        CHECK(job_now() - start < config.timeout + PROMPT_SECONDS);
    }
    job_meet();
    CHECK_OK(hocket_destroy(heir));
    CHECK_OK(hocket_destroy(part));
}

static const struct CMUnitTest TESTS[] = {
    JOB_TEST(parts_are_ordered_by_key_then_rank, .size = 1, .variant = 6),
    JOB_TEST(parts_are_ordered_by_key_then_rank, .size = 8, .variant = 20),
    JOB_TEST(parts_are_ordered_by_key_then_rank, .size = 33, .variant = 3, .slow_across_hosts = true),
    JOB_TEST(every_rank_may_stay_out, .size = 3),
    JOB_TEST(nested_parts_outlive_their_parents, .size = 8),
    JOB_TEST(parts_keep_their_calls_and_messages_apart, .size = 3),
    JOB_TEST(a_failure_stays_in_its_communicator, .size = 3, .variant = ABORT_PARENT),
    JOB_TEST(a_failure_stays_in_its_communicator, .size = 3, .variant = ABORT_PART),
    JOB_TEST(a_part_inherits_settings_unless_told_otherwise, .size = 2, .slow_across_hosts = true),
};

JOB_MAIN(TESTS)
