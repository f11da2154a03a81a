/* Ranks that make different calls are all told so, and nothing outside their buffers is written. */
#include "failure.h"
#include "message.h"
#include "trial.h"

#include <string.h>

enum { ODD_RANK = 1, CALLS_BEFORE = 2 };

/* Makes the call with sound buffers for it, after CALLS_BEFORE good ones. */
static void start_mismatch(job_rank *me, trial *attempt, const char *label, bool nonblocking)
{
    for (int i = 0; i < CALLS_BEFORE; i++)
        CHECK_OK(hocket_barrier(me->comm, NULL));
    hocket_request *request = NULL;
    hocket_opts opts = opts_with_request(nonblocking ? &request : NULL);
    opts.label = label;
    hocket_status status = trial_start(attempt, &opts);
    CHECK_STATUS(request ? hocket_wait(request) : status, HOCKET_ERR_MISMATCH);
    trial_expect_any_output(attempt);
    CHECK_EQUAL(last_failure().call_number, CALLS_BEFORE + 1);
    check_error_has_number(CALLS_BEFORE + 1);
}

static void run_mismatch(job_rank *me, const trial_plan *plan, const char *label)
{
    start_mismatch(me, trial_new(me->comm, plan), label, hash_of(plan->kind, me->rank) % 3 == 0);
}

/* Of two ranks, neither is the minority. */
static void finish_mismatch(job_rank *me)
{
    if (me->size > 2) {
        check_blame(HOCKET_ERR_MISMATCH, ODD_RANK);
        CHECK_EQUAL(last_failure().rank_count, 1);
    }
    check_failure_is_shared_and_lasts(me->comm, HOCKET_ERR_MISMATCH);
    job_restart(me, NULL);
}

static void counts_differ(job_rank *me)
{
    static const size_t COUNTS[][2] = {{100000, 99999}, {100000, 0}, {0, 1000}, {4, 5}, {3, 300000}};
    for (collective kind = ALLREDUCE; kind < COLLECTIVE_COUNT; kind++) {
        for (size_t i = 0; i < COUNT_OF(COUNTS); i++) {
            trial_plan plan = trial_plain(kind, COUNTS[i][me->rank == ODD_RANK]);
            plan.root = (int)i % me->size;
            run_mismatch(me, &plan, NULL);
            if (collective_has(kind, VARIES)) {
                check_failure_is_shared_and_lasts(me->comm, HOCKET_ERR_MISMATCH);
                job_restart(me, NULL);
                continue;
            }
            check_error_has_number(COUNTS[i][0]);
            check_error_has_number(COUNTS[i][1]);
            CHECK_TEXT(last_failure().call, collective_name(kind));
            finish_mismatch(me);
        }
    }
}

typedef enum field { KIND, DTYPE, OP, ROOT, LABEL, MISSING_LABEL } field;

static void one_field_differs(job_rank *me)
{
    static const size_t COUNTS[] = {0, 3, 50000};
    static const unsigned NEEDS[] = {
        [DTYPE] = HAS_DATA, [OP] = REDUCES, [ROOT] = ROOTED, [MISSING_LABEL] = 0};
    const field which = (field)me->variant;
    const bool odd = me->rank == ODD_RANK;
    for (collective kind = 0; kind < COLLECTIVE_COUNT; kind++) {
        for (size_t i = 0; i < COUNT_OF(COUNTS) && (!NEEDS[which] || collective_has(kind, NEEDS[which]));
             i++) {
            trial_plan usual = trial_plain(kind, COUNTS[i]), other = usual;
            const char *labels[2] = {NULL, NULL}, *words[2] = {collective_name(kind), collective_name(kind)};
            if (which == KIND) {
                other.kind = (collective)((kind + 1 + i) % COLLECTIVE_COUNT);
                words[1] = collective_name(other.kind);
            } else if (which == DTYPE) {
                other.dtype = HOCKET_I32; /* of the same size */
                words[0] = "f32", words[1] = "i32";
            } else if (which == OP) {
                other.op = HOCKET_MAX;
                words[0] = "sum", words[1] = "max";
            } else if (which == ROOT) {
                other.root = i % 2 ? ODD_RANK : me->size - 1;
                words[1] = "root";
            } else {
                words[0] = labels[0] = "the.gradient.of.a.layer.whose.name.differs.at.the.very.end.17";
                if (which == LABEL)
                    words[1] = labels[1] = "the.gradient.of.a.layer.whose.name.differs.at.the.very.end.18";
            }
            run_mismatch(me, odd ? &other : &usual, labels[odd]);
            CHECK_ERROR_SAYS(words[0]);
            CHECK_ERROR_SAYS(words[1]);
            finish_mismatch(me);
        }
    }
}

static void labels_are_copied_and_compared_as_text(job_rank *me)
{
    char label[HOCKET_MAX_LABEL + 1];
    memset(label, 'a' + me->rank, sizeof label);
    memcpy(label, "step", sizeof "step");
    hocket_request *requests[2];
    if (me->rank != 0)
        job_await(1);
    for (int i = 0; i < 2; i++) {
        hocket_opts opts = opts_with_request(&requests[i]);
        opts.label = label;
        CHECK_OK(hocket_barrier(me->comm, &opts));
    }
    label[0] = (char)('a' + me->rank);
    job_post();
    for (int i = 0; i < 2; i++)
        CHECK_OK(hocket_wait(requests[i]));
}

/* One count in one rank's arguments is one short, that of its own piece included. */
static void one_piece_of_a_v_form_differs(job_rank *me)
{
    for (collective kind = 0; kind < COLLECTIVE_COUNT; kind++) {
        for (int place = 0; place < 2 * me->size && collective_has(kind, VARIES); place++) {
            bool is_input = place % 2, has_pieces = collective_has(kind, is_input ? SCATTERS : GATHERS);
            int piece = place / 2;
            if (!has_pieces && (piece > 0 || kind == REDUCE_SCATTERV))
                continue;
            trial_plan plan = trial_plain(kind, (size_t)me->variant);
            plan.root = ODD_RANK;
            trial *attempt = trial_new(me->comm, &plan);
            job_note("%s, piece %d of the %s", collective_name(kind), piece, is_input ? "input" : "output");
            call_side *side = is_input ? &trial_call(attempt)->in : &trial_call(attempt)->out;
            if (me->rank == ODD_RANK)
                --*(has_pieces ? &side->counts[piece] : &side->count);
            start_mismatch(me, attempt, NULL, false);
            check_error_names_rank(ODD_RANK);
            check_failure_is_shared_and_lasts(me->comm, HOCKET_ERR_MISMATCH);
            job_restart(me, NULL);
        }
    }
}

static void v_form_errors_that_cancel_in_the_total_are_found(job_rank *me)
{
    size_t sent[] = {2, 2, 2}, expected[] = {2, 2, 2};
    if (me->rank == ODD_RANK)
        expected[0]--, expected[2]++;
    float in[6] = {0}, out[6];
    CHECK_STATUS(hocket_alltoallv(me->comm, in, sent, NULL, out, expected, NULL, HOCKET_F32, NULL),
                 HOCKET_ERR_MISMATCH);
    check_error_names_rank(ODD_RANK);
}

static void the_minority_is_blamed_even_if_it_includes_rank_0(job_rank *me)
{
    trial_plan plan = trial_plain(ALLREDUCE, me->rank % 3 == 0 ? 7 : 8);
    run_mismatch(me, &plan, NULL);
    check_failure(me->comm, HOCKET_ERR_MISMATCH, check_culprits(0, 3, me->size / 3));
}

static void split_and_alloc_are_collectives_too(job_rank *me)
{
    for (int round = 0; round < 3; round++) {
        void *memory = NULL;
        hocket_comm *part = NULL;
        int choice = (round + (me->rank == ODD_RANK)) % 3;
        CHECK_STATUS(choice == 0   ? hocket_split(me->comm, 0, 0, NULL, &part)
                     : choice == 1 ? hocket_alloc(me->comm, 100, &memory, NULL)
                                   : hocket_barrier(me->comm, NULL),
                     HOCKET_ERR_MISMATCH);
        CHECK(!memory && !part);
        finish_mismatch(me);
    }
}

static void a_rank_refused_alone_is_named(job_rank *me)
{
    for (collective kind = ALLREDUCE; kind < COLLECTIVE_COUNT; kind++) {
        trial_plan plan = trial_plain(kind, kind % 2 ? 3 : 50000);
        trial *attempt = trial_new(me->comm, &plan);
        if (me->rank == ODD_RANK) {
            trial_call(attempt)->dtype = (hocket_dtype)-1;
            CHECK_STATUS(trial_start(attempt, NULL), HOCKET_ERR_ARGUMENT);
            trial_expect_untouched(attempt);
            /* A retry must not pair up with the call that the others are in, nor must they wait for it. */
            if (me->variant)
                job_meet();
            attempt = trial_new(me->comm, &plan);
        }
        CHECK_STATUS(trial_start(attempt, NULL), HOCKET_ERR_MISMATCH);
        if (me->variant && me->rank != ODD_RANK)
            job_meet();
        trial_expect_any_output(attempt);
        CHECK_EQUAL(last_failure().call_number, 1);
        check_blame(HOCKET_ERR_MISMATCH, ODD_RANK);
        finish_mismatch(me);
    }
}

static void requests_before_a_mismatch_succeed_and_later_ones_fail(job_rank *me)
{
    enum { COUNT = 9, BAD = 4 };
    trial *trials[COUNT];
    hocket_request *requests[COUNT];
    hocket_status statuses[COUNT];
    for (int i = 0; i < COUNT; i++) {
        trial_plan plan = trial_plain(ALLREDUCE, (i % 2 ? 200000 : 5) + (i == BAD && me->rank == ODD_RANK));
        hocket_opts opts = opts_with_request(&requests[i]);
        trials[i] = trial_new(me->comm, &plan);
        statuses[i] = trial_start(trials[i], &opts);
    }
    bool failed = false;
    for (int i = 0; i < COUNT; i++) {
        hocket_status status = requests[i] ? hocket_wait(requests[i]) : statuses[i];
        /* Across hosts, news of the mismatch may overtake an earlier call's data. */
        failed |= i == BAD || (job_spans_hosts && status != HOCKET_OK);
        CHECK_STATUS(status, failed ? HOCKET_ERR_MISMATCH : HOCKET_OK);
        (failed ? trial_expect_any_output : trial_expect_result)(trials[i]);
    }
    CHECK_EQUAL(last_failure().call_number, BAD + 1);
}

static void a_receive_differs_from_its_send(job_rank *me)
{
    static const struct {
        size_t sent, expected;
        hocket_dtype expected_dtype;
    } CASES[] = {{10, 9, HOCKET_U8},        {10, 11, HOCKET_U8},  {0, 1, HOCKET_U8},
                 {1000, 0, HOCKET_U8},      {10, 10, HOCKET_I8},  {0, 0, HOCKET_I8},
                 {MIB, MIB - 1, HOCKET_U8}, {MIB, 10, HOCKET_U8}, {10, MIB, HOCKET_U8},
                 {MIB, MIB, HOCKET_BOOL}};
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        job_note("%zu u8 sent, %zu %s expected", CASES[i].sent, CASES[i].expected,
                 hocket_dtype_name(CASES[i].expected_dtype));
        message content = message_blank(me->rank == 0 ? CASES[i].sent : CASES[i].expected);
        if (me->rank == 0) {
            hocket_status status = hocket_send(me->comm, content.data, content.bytes, HOCKET_U8, 1, 0, NULL);
            if (status != HOCKET_OK || content.bytes > HOCKET_EAGER_BYTES)
                CHECK_STATUS(status, HOCKET_ERR_MISMATCH);
        } else if (me->rank == 1) {
            memset(content.data, 0, content.bytes);
            CHECK_STATUS(hocket_recv(me->comm, content.data, content.bytes, CASES[i].expected_dtype,
                                     i % 2 ? 0 : HOCKET_ANY_SOURCE, 0, NULL),
                         HOCKET_ERR_MISMATCH);
        }
        message_free(&content);
        CHECK_STATUS(hocket_barrier(me->comm, NULL), HOCKET_ERR_MISMATCH);
        check_error_names_rank(0);
        check_error_names_rank(1);
        check_error_has_number(CASES[i].sent);
        check_error_has_number(CASES[i].expected);
        CHECK_EQUAL(last_failure().call_number, 0);
        check_failure_is_shared_and_lasts(me->comm, HOCKET_ERR_MISMATCH);
        job_restart(me, NULL);
    }
}

static const struct CMUnitTest TESTS[] = {
    JOB_TEST(counts_differ, .size = 2),
    JOB_TEST(counts_differ, .size = 3),
    JOB_TEST(counts_differ, .size = 3, .settings = "HOCKET_ALGORITHM=pairwise", .slow_across_hosts = true),
    JOB_TEST(one_field_differs, .size = 3, .variant = KIND),
    JOB_TEST(one_field_differs, .size = 3, .variant = DTYPE, .slow_across_hosts = true),
    JOB_TEST(one_field_differs, .size = 5, .variant = OP, .slow_across_hosts = true),
    JOB_TEST(one_field_differs, .size = 3, .variant = ROOT),
    JOB_TEST(one_field_differs, .size = 3, .variant = LABEL),
    JOB_TEST(one_field_differs, .size = 3, .variant = MISSING_LABEL, .slow_across_hosts = true),
    JOB_TEST(labels_are_copied_and_compared_as_text, .size = 3),
    JOB_TEST(one_piece_of_a_v_form_differs, .size = 3, .variant = 1),
    JOB_TEST(one_piece_of_a_v_form_differs, .size = 3, .variant = 100000, .slow_across_hosts = true),
    JOB_TEST(v_form_errors_that_cancel_in_the_total_are_found, .size = 3),
    JOB_TEST(the_minority_is_blamed_even_if_it_includes_rank_0, .size = 33),
    JOB_TEST(split_and_alloc_are_collectives_too, .size = 3),
    JOB_TEST(a_rank_refused_alone_is_named, .size = 2, .variant = false),
    JOB_TEST(a_rank_refused_alone_is_named, .size = 3, .variant = true),
    JOB_TEST(requests_before_a_mismatch_succeed_and_later_ones_fail, .size = 3),
    JOB_TEST(a_receive_differs_from_its_send, .size = 3),
};

JOB_MAIN(TESTS)
