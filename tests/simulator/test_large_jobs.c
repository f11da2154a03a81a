/* Every algorithm at up to 16,384 ranks, as deeply as its total work allows. */
#include "schedule/generators.h"
#include "simulate.h"
#include "token.h"

#include <string.h>

static bool is_named(const hk_algorithm *algorithm, const char *name)
{
    return strcmp(algorithm->name, name) == 0;
}

static bool has_lists(hk_kind kind)
{
    const char *name = hk_kinds[kind].name;
    return name[strlen(name) - 1] == 'v';
}

/* Work that grows as the square of the ranks is too much for a test: every rank's steps in some algorithms,
 * every rank's lists in a v-form, and every rank's buffers where each has a piece for all. */
static depth affordable_depth(const hk_algorithm *algorithm, hk_kind kind)
{
    bool rooted = hk_kinds[kind].rooted;
    if (has_lists(kind) || is_named(algorithm, "ring") || is_named(algorithm, "pairwise") ||
        (is_named(algorithm, "direct") && !rooted))
        return SAMPLED;
    return kind <= HK_BROADCAST || rooted ? WITH_DATA : WITHOUT_DATA;
}

static scenario large(const hk_algorithm *algorithm, hk_kind kind, int size, placement how)
{
    return (scenario){.algorithm = algorithm,
                      .kind = kind,
                      .size = size,
                      .root = hk_kinds[kind].rooted ? size * 5 / 7 : 0,
                      .placement = how,
                      .count = kind <= HK_BROADCAST ? 9 : 1,
                      .in_place = SOME_IN_PLACE};
}

static void hundreds_of_ranks_with_data(void **state)
{
    (void)state;
    FOR_EACH_SCHEDULE(algorithm, kind) {
        const scenario plans[] = {large(algorithm, kind, 300, ONE_HOST), large(algorithm, kind, 333, FLAT),
                                  large(algorithm, kind, 1000, UNEVEN)};
        for (size_t i = 0; i < HK_LENGTH(plans); i++)
            simulate_cleanly(&plans[i]);
    }
}

static void thousands_of_ranks(void **state)
{
    (void)state;
    FOR_EACH_SCHEDULE(algorithm, kind) {
        scenario plans[] = {large(algorithm, kind, 4099, SHUFFLED), large(algorithm, kind, 16384, FLAT),
                            large(algorithm, kind, 16384, INTERLEAVED)};
        for (size_t i = 0; i < HK_LENGTH(plans); i++) {
            plans[i].depth = affordable_depth(algorithm, kind);
            simulate_cleanly(&plans[i]);
        }
    }
}

/* Between hosts it has few enough ranks. */
static void a_ring_allreduce_of_16384_with_data(void **state)
{
    (void)state;
    scenario plan = large(algorithm_named(HK_ALLREDUCE, "ring"), HK_ALLREDUCE, 16384, ONE_HOST);
    plan.count = 300;
    simulate_cleanly(&plan);
}

static void the_agreement_of_16384(void **state)
{
    (void)state;
    for (placement how = 0; how < PLACEMENT_COUNT; how++) {
        scenario plan = large(algorithm_named(HK_ALLREDUCE, "recursive_doubling"), HK_ALLREDUCE, 16384, how);
        plan.bare = hk_agreement_schedule;
        simulate_cleanly(&plan);
    }
}

static void the_most_ranks_fit_the_scratch_slot(void **state)
{
    (void)state;
    FOR_EACH_SCHEDULE(algorithm, kind) {
        scenario plan = large(algorithm, kind, HK_MOST_SCHEDULED_RANKS, ONE_HOST);
        plan.count = 2;
        plan.depth = SAMPLED;
        simulate_cleanly(&plan);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hundreds_of_ranks_with_data),         cmocka_unit_test(thousands_of_ranks),
        cmocka_unit_test(a_ring_allreduce_of_16384_with_data), cmocka_unit_test(the_agreement_of_16384),
        cmocka_unit_test(the_most_ranks_fit_the_scratch_slot),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
