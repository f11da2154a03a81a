/* HOCKET_ALGORITHM, the rules of `auto`, and the manual's copy of the table. */
#include "base/error.h"
#include "schedule/choice.h"
#include "schedule/forced.h"
#include "schedule/generators.h"
#include "simulate.h"

#include <stdio.h>
#include <string.h>

static hocket_status read_value(const char *value, hk_tuning *tuning)
{
    static hk_settings settings;
    hk_text_copy(settings.algorithm, sizeof settings.algorithm, value);
    return hk_forced_read(&settings, tuning);
}

static void assert_holds(const char *text, const char *words)
{
    if (!strstr(text, words))
        fail_msg("\"%s\" is not in:\n%s", words, text);
}

static void equal_choices_have_one_text_that_reads_back(void **state)
{
    static const char *const CASES[][2] = {
        {"", "auto"},
        {"Ring", "ring"},
        {"ring,auto", "auto"},
        {"allreduce:two_shot", "two_shot"},
        {"allgather : BRUCK , allreduce:ring", "allreduce:ring,allgather:bruck"},
        {"chain,reduce:auto", "broadcast:chain"},
        {"reduce:direct,chain", "chain"},
    };
    (void)state;
    for (size_t i = 0; i < HK_LENGTH(CASES); i++) {
        hk_tuning tuning = {0}, again = {0};
        char canonical[sizeof((hk_settings *)0)->algorithm];
        hk_text text = hk_text_start(canonical, sizeof canonical);
        assert_int_equal(read_value(CASES[i][0], &tuning), HOCKET_OK);
        hk_forced_text(&tuning, &text);
        assert_string_equal(canonical, CASES[i][1]);
        assert_int_equal(read_value(canonical, &again), HOCKET_OK);
        assert_memory_equal(again.forced, tuning.forced, sizeof tuning.forced);
    }
}

static void a_bad_value_is_told_what_is_accepted(void **state)
{
    static const char *const CASES[][2] = {
        {"rink", "recursive_doubling"},
        {"ring,", "allgather:bruck"},
        {"barrier:ring", "allgather:bruck"},
        {"alltoallv:bruck", "for alltoallv it accepts auto, pairwise"},
        {"gather:", "for gather it accepts auto, binomial, direct"},
    };
    (void)state;
    for (size_t i = 0; i < HK_LENGTH(CASES); i++) {
        assert_int_equal(read_value(CASES[i][0], &(hk_tuning){0}), HOCKET_ERR_ARGUMENT);
        assert_holds(hocket_last_error(), "HOCKET_ALGORITHM");
        assert_holds(hocket_last_error(), CASES[i][1]);
    }
}

static void what_a_job_cannot_honour_is_unsupported(void **state)
{
    hk_tuning tuning = {0};
    (void)state;
    assert_int_equal(hk_forced_check(&tuning, HK_MOST_SCHEDULED_RANKS, true), HOCKET_OK);
    assert_int_equal(hk_forced_check(&tuning, HK_MOST_SCHEDULED_RANKS + 1, true), HOCKET_ERR_UNSUPPORTED);
    assert_int_equal(read_value("one_shot", &tuning), HOCKET_OK);
    assert_int_equal(hk_forced_check(&tuning, 4, false), HOCKET_OK);
    assert_int_equal(hk_forced_check(&tuning, 4, true), HOCKET_ERR_UNSUPPORTED);
    assert_holds(hocket_last_error(), "one_shot");
}

static void make_comm(hocket_comm *comm, int size, placement how, const char *forced)
{
    *comm = (hocket_comm){.size = size, .spread = how != ONE_HOST};
    lay_out(&comm->layout, size, how);
    assert_int_equal(read_value(forced, &comm->tuning), HOCKET_OK);
    hk_choice_tune(comm);
}

static hk_schedule *planned(int size, placement how, const char *forced, hk_call call)
{
    hocket_comm comm;
    make_comm(&comm, size, how, forced);
    hk_choice_plan(&comm, &call);
    hk_layout_destroy(&comm.layout);
    return call.schedule;
}

static void a_forced_algorithm_is_the_one_planned(void **state)
{
    hk_call allgather = {.kind = HK_ALLGATHER, .bytes = 8}, split = {.kind = HK_SPLIT, .bytes = 8};
    (void)state;
    assert_true(planned(8, EVEN, "auto", allgather) == hk_bruck_allgather);
    assert_true(planned(8, EVEN, "ring", allgather) == hk_ring_allgather);
    assert_true(planned(8, EVEN, "ring", split) == hk_ring_allgather);
    assert_true(planned(8, ONE_HOST, "ring", allgather) == hk_ring_allgather);
    assert_true(!planned(8, ONE_HOST, "allreduce:ring", allgather));
    assert_true(!planned(8, EVEN, "ring", (hk_call){.kind = HK_BARRIER}));
}

static void narrow_averages_fold_once_up_to_256_ranks(void **state)
{
    static const struct {
        hk_kind kind;
        hk_schedule *schedule;
    } CASES[] = {{HK_ALLREDUCE, hk_pairwise_allreduce},
                 {HK_REDUCE, hk_direct_reduce},
                 {HK_SCAN, hk_direct_scan},
                 {HK_EXSCAN, hk_direct_scan},
                 {HK_REDUCE_SCATTER, hk_pairwise_reduce_scatter}};
    (void)state;
    for (size_t i = 0; i < HK_LENGTH(CASES); i++) {
        hk_call call = {.kind = CASES[i].kind, .dtype = HOCKET_F16, .op = HOCKET_AVG, .bytes = 8};
        assert_true(planned(256, EVEN, "auto", call) == CASES[i].schedule);
        assert_true(planned(257, EVEN, "auto", call) != CASES[i].schedule);
        call.op = HOCKET_SUM;
        assert_true(planned(256, EVEN, "auto", call) != CASES[i].schedule);
    }
}

static const char *page(void)
{
    static char text[32768];
    FILE *file = fopen(ALGORITHMS_PAGE, "r");
    assert_non_null(file);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    return text;
}

static void the_manual_shows_what_is_described(void **state)
{
    hocket_comm comm;
    (void)state;
    make_comm(&comm, 128, EVEN, "auto");
    hk_text text = hk_text_start(comm.description, sizeof comm.description);
    hk_choice_describe(&comm, &text);
    hk_layout_destroy(&comm.layout);
    assert_holds(comm.description, "alltoallv: pairwise\n");
    assert_holds(page(), comm.description);
}

static void the_manual_states_the_table(void **state)
{
    (void)state;
    for (const hk_algorithm *row = hk_algorithms; row->name; row++) {
        char line[256];
        hk_text text = hk_text_start(line, sizeof line);
        for (hk_kind kind = HK_ALLREDUCE; kind <= HK_ALLTOALLV; kind++)
            if (row->kinds & HK_KIND_BIT(kind))
                hk_text_add(&text, "%s%s", text.length ? ", " : "| ", hk_kinds[kind].name);
        if (!row->schedule)
            continue;
        hk_text_add(&text, " | `%s` | %s | %s | %s |", row->name, row->steps, row->bytes, row->peers);
        assert_holds(page(), line);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_choices_have_one_text_that_reads_back),
        cmocka_unit_test(a_bad_value_is_told_what_is_accepted),
        cmocka_unit_test(what_a_job_cannot_honour_is_unsupported),
        cmocka_unit_test(a_forced_algorithm_is_the_one_planned),
        cmocka_unit_test(narrow_averages_fold_once_up_to_256_ranks),
        cmocka_unit_test(the_manual_shows_what_is_described),
        cmocka_unit_test(the_manual_states_the_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
