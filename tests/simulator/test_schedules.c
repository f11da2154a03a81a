/* Every algorithm, with data, at 1 to 64 ranks. */
#include "schedule/generators.h"
#include "simulate.h"
#include "token.h"

#include <math.h>
#include <string.h>

enum { MOST = 64, CHUNK = 64, CHUNK_TOKENS = CHUNK / sizeof(token) };

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares its arguments */
#define FOR_EACH_JOB(size, how, most)              \
    for (int size = 1; (size) <= (most); (size)++) \
        for (placement how = 0; (how) < PLACEMENT_COUNT; (how)++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Long enough for a few rounds and a short last one. An allreduce's round has a chunk for each rank. */
static size_t several_chunks(hk_kind kind, int size)
{
    return (size_t)(kind == HK_ALLREDUCE ? size : 1) * 2 * CHUNK_TOKENS + 1 + (size_t)size % 3;
}

static scenario varied(const hk_algorithm *algorithm, hk_kind kind, int size, placement how, size_t count)
{
    uint64_t luck = mix(mix((uint64_t)size, how), mix(kind, count));
    return (scenario){.algorithm = algorithm,
                      .kind = kind,
                      .size = size,
                      .root = hk_kinds[kind].rooted ? (int)(luck % (uint64_t)size) : 0,
                      .placement = how,
                      .count = count,
                      .chunk = CHUNK,
                      .in_place = (in_place)((luck >> 32) % (ALL_IN_PLACE + 1))};
}

static double share(double measured, double stated)
{
    return stated > 0 ? measured / stated : 0;
}

/* A bound that nothing comes near would state nothing, so each must also be half reached somewhere. */
static void every_algorithm_is_right_and_within_its_cost(void **state)
{
    (void)state;
    FOR_EACH_SCHEDULE(algorithm, kind) {
        cost nearest = {0};
        FOR_EACH_JOB(size, how, MOST) {
            const size_t counts[] = {1, several_chunks(kind, size)};
            for (size_t i = 0; i < HK_LENGTH(counts); i++) {
                scenario plan = varied(algorithm, kind, size, how, counts[i]);
                outcome got = simulate_cleanly(&plan);
                if (size > MOST / 2)
                    nearest = (cost){fmax(nearest.steps, share(got.measured.steps, got.stated.steps)),
                                     fmax(nearest.bytes, share(got.measured.bytes, got.stated.bytes)),
                                     fmax(nearest.peers, share(got.measured.peers, got.stated.peers))};
            }
        }
        if (fmin(nearest.steps, fmin(nearest.bytes, nearest.peers)) < 0.5)
            fail_msg("%s by %s reaches only %.2f, %.2f and %.2f of its stated steps, bytes and peers",
                     hk_kinds[kind].name, algorithm->name, nearest.steps, nearest.bytes, nearest.peers);
    }
}

static void every_root_works(void **state)
{
    (void)state;
    FOR_EACH_SCHEDULE(algorithm, kind) {
        FOR_EACH_JOB(size, how, hk_kinds[kind].rooted ? 18 : 0) {
            scenario plan = varied(algorithm, kind, size, how, CHUNK_TOKENS + 1);
            for (plan.root = 0; plan.root < size; plan.root++)
                simulate_cleanly(&plan);
        }
    }
}

static void nothing_is_sent_for_a_count_of_zero(void **state)
{
    (void)state;
    FOR_EACH_SCHEDULE(algorithm, kind) {
        FOR_EACH_JOB(size, how, 12) {
            scenario plan = varied(algorithm, kind, size, how, 0);
            assert_int_equal(simulate_cleanly(&plan).messages, 0);
        }
    }
}

static void being_in_place_changes_no_message_and_no_bit(void **state)
{
    (void)state;
    FOR_EACH_SCHEDULE(algorithm, kind) {
        FOR_EACH_JOB(size, how, 12) {
            scenario plan = varied(algorithm, kind, size, how, several_chunks(kind, size));
            plan.in_place = SOME_IN_PLACE;
            outcome some = simulate_cleanly(&plan);
            plan.in_place = ALL_IN_PLACE;
            outcome all = simulate_cleanly(&plan);
            assert_int_equal(some.messages, all.messages);
            assert_int_equal(some.orders, all.orders);
        }
    }
}

static void algorithms_that_fold_once_do_so_in_rank_order(void **state)
{
    (void)state;
    FOR_EACH_SCHEDULE(algorithm, kind) {
        bool direct = strcmp(algorithm->name, "pairwise") == 0 || strcmp(algorithm->name, "direct") == 0;
        FOR_EACH_JOB(size, how, hk_kinds[kind].reduces && direct ? 20 : 0) {
            scenario plan = varied(algorithm, kind, size, how, several_chunks(kind, size));
            plan.root = 0;
            assert_true(simulate_cleanly(&plan).in_rank_order);
        }
    }
}

/* With the library's own chunk, where the size of the scratch slot starts to matter. */
static void long_messages_stay_within_the_scratch_slot(void **state)
{
    static const int SIZES[] = {1, 2, 3, 7, 20};
    (void)state;
    FOR_EACH_SCHEDULE(algorithm, kind) {
        for (size_t i = 0; i < HK_LENGTH(SIZES); i++)
            for (placement how = 0; how < PLACEMENT_COUNT; how++) {
                size_t bytes = (kind <= HK_BROADCAST ? 5 : 1) * (size_t)HK_SCRATCH_BYTES;
                scenario plan = varied(algorithm, kind, SIZES[i], how, bytes / sizeof(token) + 3);
                plan.chunk = 0;
                plan.depth = WITHOUT_DATA;
                simulate_cleanly(&plan);
            }
    }
}

/* Its packed pieces overflow a host's first rank, which then folds them a part at a time. */
static void halving_folds_a_full_host_in_parts(void **state)
{
    (void)state;
    simulate_cleanly(&(scenario){algorithm_named(HK_REDUCE_SCATTER, "recursive_halving"),
                                 .kind = HK_REDUCE_SCATTER, .size = 7, .placement = EVEN, .count = 30000,
                                 .in_place = SOME_IN_PLACE});
}

static void auto_is_right_and_takes_two_ranks_one_step(void **state)
{
    (void)state;
    for (hk_kind kind = HK_ALLREDUCE; kind <= HK_ALLTOALLV; kind++) {
        FOR_EACH_JOB(size, how, 10) {
            scenario plan = varied(NULL, kind, size, how, 64);
            plan.chunk = 0;
            outcome got = simulate_cleanly(&plan);
            if (size == 2 && how == FLAT)
                assert_true(got.measured.steps == 1);
        }
    }
}

static void the_agreement_sends_what_a_small_allreduce_does(void **state)
{
    enum { RECORD_TOKENS = 65 };
    (void)state;
    FOR_EACH_JOB(size, how, MOST) {
        scenario plan = {.kind = HK_ALLREDUCE, .size = size, .placement = how, .count = RECORD_TOKENS};
        outcome allreduce = simulate_cleanly(&plan);
        plan.bare = hk_agreement_schedule;
        outcome agreement = simulate_cleanly(&plan);
        assert_int_equal(agreement.messages, allreduce.messages);
        hk_layout layout;
        lay_out(&layout, size, how);
        assert_true(agreement.scratch_bytes <= (size_t)layout.most * RECORD_TOKENS * sizeof(token));
        hk_layout_destroy(&layout);
    }
}

static void the_small_alltoall_needs_no_plan(void **state)
{
    (void)state;
    FOR_EACH_JOB(size, how, MOST) {
        outcome got = simulate_cleanly(&(scenario){.bare = hk_schedule_small_alltoall,
                                                   .kind = HK_ALLTOALL,
                                                   .size = size,
                                                   .placement = how,
                                                   .count = 1});
        assert_true(got.scratch_bytes <= 2 * (size_t)size * sizeof(token));
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_algorithm_is_right_and_within_its_cost),
        cmocka_unit_test(every_root_works),
        cmocka_unit_test(nothing_is_sent_for_a_count_of_zero),
        cmocka_unit_test(being_in_place_changes_no_message_and_no_bit),
        cmocka_unit_test(algorithms_that_fold_once_do_so_in_rank_order),
        cmocka_unit_test(long_messages_stay_within_the_scratch_slot),
        cmocka_unit_test(halving_folds_a_full_host_in_parts),
        cmocka_unit_test(auto_is_right_and_takes_two_ranks_one_step),
        cmocka_unit_test(the_agreement_sends_what_a_small_allreduce_does),
        cmocka_unit_test(the_small_alltoall_needs_no_plan),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
