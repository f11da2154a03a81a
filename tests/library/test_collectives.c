/* Every collective against the oracle, across sizes, roots and ways of calling it. */
#include "job.h"
#include "sweep.h"
#include "trial.h"

static void sizes_around_powers_of_two(job_rank *me)
{
    for (collective kind = ALLREDUCE; kind < COLLECTIVE_COUNT; kind++)
        sweep_sizes(me->comm, kind, NULL);
}

static void every_root_in_and_out_of_place(job_rank *me)
{
    for (collective kind = 0; kind < COLLECTIVE_COUNT; kind++) {
        for (int root = 0; root < me->size && collective_has(kind, ROOTED); root++) {
            for (int form = 0; form < 4; form++) {
                trial_plan plan = trial_mixed(me->comm, kind, form & 1 ? 100 * KIB / (size_t)me->size : 24,
                                              hash_of(root, form));
                plan.root = root;
                plan.in_place = form & 2 ? ALWAYS : NEVER;
                plan.null_unused = (root + form) % 2 ? ALWAYS : NEVER;
                trial_run(me->comm, &plan);
            }
        }
    }
}

static void count_zero_with_null_buffers(job_rank *me)
{
    for (collective kind = 0; kind < COLLECTIVE_COUNT; kind++) {
        for (habit nulls = NEVER; nulls <= ALWAYS; nulls++) {
            trial_plan plan = trial_mixed(me->comm, kind, 0, nulls);
            plan.null_unused = nulls;
            trial_run(me->comm, &plan);
        }
    }
    trial_run_all(me->comm, 100, 1);
}

static void ragged_pieces(job_rank *me)
{
    static const size_t LONGEST[] = {1, 40, 3 * KIB, 100 * KIB};
    for (collective kind = 0; kind < COLLECTIVE_COUNT; kind++) {
        for (size_t round = 0; round < 40 && collective_has(kind, VARIES); round++) {
            trial_plan plan = trial_mixed(me->comm, kind, LONGEST[round % COUNT_OF(LONGEST)], round);
            plan.ragged = true;
            trial_run(me->comm, &plan);
        }
    }
}

/* Consecutive calls of different shapes reuse the same staging space while some rank lags. */
static void random_sequence_with_stragglers(job_rank *me)
{
    for (uint64_t round = 0; round < (uint64_t)me->variant; round++) {
        collective kind = (collective)(hash_of(round, 1) % COLLECTIVE_COUNT);
        size_t bytes = hash_of(round, 2) % ((size_t)2 << hash_of(round, 3) % 18);
        trial_plan plan = trial_mixed(me->comm, kind, bytes, round);
        if (hash_of(round, 100 + me->rank) % 128 == 0)
            job_sleep(0.002);
        trial_run(me->comm, &plan);
    }
}

/* A rank that only gives, or only takes, must not lap a slower one. */
static void back_to_back_rooted_calls(job_rank *me)
{
    for (int64_t round = 0; round < 5000; round++) {
        int64_t value = me->rank == 0 ? round : -1;
        CHECK_OK(hocket_broadcast(me->comm, &value, 1, HOCKET_I64, 0, NULL));
        CHECK_EQUAL(value, round);
    }
    for (int64_t round = 0; round < 5000; round++) {
        int64_t sum = round * me->size + 1;
        CHECK_OK(hocket_reduce(me->comm, &round, &sum, 1, HOCKET_I64, HOCKET_SUM, 0, NULL));
        CHECK_EQUAL(sum, round * me->size + (me->rank != 0));
    }
}

static void barrier_waits_for_each_rank(job_rank *me)
{
    for (int late = 0; late < me->size; late++) {
        hocket_request *request = NULL;
        hocket_opts opts = opts_with_request(&request);
        int done = 0;
        if (me->rank != late) {
            CHECK_OK(hocket_barrier(me->comm, &opts));
            CHECK_OK(hocket_wait_for(request, 0.02, &done));
            CHECK(!done);
        }
        job_meet();
        CHECK_OK(me->rank == late ? hocket_barrier(me->comm, NULL) : hocket_wait(request));
    }
}

/* Only output pieces must be apart: one input piece may go to everybody. */
static void input_pieces_may_overlap(job_rank *me)
{
    enum { SIZE = 3 };
    const size_t ones[SIZE] = {1, 1, 1}, zeros[SIZE] = {0};
    int32_t in = 10 + me->rank, out[SIZE] = {0};
    CHECK_OK(hocket_alltoallv(me->comm, &in, ones, zeros, out, ones, NULL, HOCKET_I32, NULL));
    for (int from = 0; from < SIZE; from++)
        CHECK_EQUAL(out[from], 10 + from);
    CHECK_OK(hocket_scatterv(me->comm, &in, ones, zeros, out, 1, HOCKET_I32, 2, NULL));
    CHECK_EQUAL(out[0], 12);
}

static void pieces_of_input_and_output_may_interleave(job_rank *me)
{
    enum { SIZE = 3 };
    const size_t ones[SIZE] = {1, 1, 1}, even[SIZE] = {0, 2, 4}, odd[SIZE] = {1, 3, 5};
    int32_t data[2 * SIZE];
    for (int i = 0; i < 2 * SIZE; i++)
        data[i] = 100 * me->rank + i;
    CHECK_OK(hocket_alltoallv(me->comm, data, ones, even, data, ones, odd, HOCKET_I32, NULL));
    for (int i = 0; i < 2 * SIZE; i++)
        CHECK_EQUAL(data[i], i % 2 ? 100 * (i / 2) + 2 * me->rank : 100 * me->rank + i);
}

static const struct CMUnitTest TESTS[] = {
    JOB_TEST(sizes_around_powers_of_two, .size = 1),
    JOB_TEST(sizes_around_powers_of_two, .size = 2),
    JOB_TEST(sizes_around_powers_of_two, .size = 2, .prepare = job_pin_to_one_core,
             .slow_across_hosts = true),
    JOB_TEST(sizes_around_powers_of_two, .size = 3, .slow_across_hosts = true),
    JOB_TEST(sizes_around_powers_of_two, .size = 5),
    JOB_TEST(sizes_around_powers_of_two, .size = 8, .slow_across_hosts = true),
    JOB_TEST(sizes_around_powers_of_two, .size = 33, .slow_across_hosts = true),
    JOB_TEST(every_root_in_and_out_of_place, .size = 2),
    JOB_TEST(every_root_in_and_out_of_place, .size = 5),
    JOB_TEST(every_root_in_and_out_of_place, .size = 8, .slow_across_hosts = true),
    JOB_TEST(count_zero_with_null_buffers, .size = 1),
    JOB_TEST(count_zero_with_null_buffers, .size = 2),
    JOB_TEST(count_zero_with_null_buffers, .size = 5),
    JOB_TEST(ragged_pieces, .size = 2),
    JOB_TEST(ragged_pieces, .size = 3),
    JOB_TEST(ragged_pieces, .size = 8, .slow_across_hosts = true),
    JOB_TEST(random_sequence_with_stragglers, .size = 2, .variant = 4000, .slow_across_hosts = true),
    JOB_TEST(random_sequence_with_stragglers, .size = 5, .variant = 1000),
    JOB_TEST(back_to_back_rooted_calls, .size = 2),
    JOB_TEST(back_to_back_rooted_calls, .size = 8, .slow_across_hosts = true),
    JOB_TEST(barrier_waits_for_each_rank, .size = 5),
    JOB_TEST(input_pieces_may_overlap, .size = 3),
    JOB_TEST(pieces_of_input_and_output_may_interleave, .size = 3),
};

JOB_MAIN(TESTS)
