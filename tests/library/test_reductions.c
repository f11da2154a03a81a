/* The bits of a reduction: every type, reduction and algorithm, in any floating-point mode. */
#include "job.h"
#include "support/oracle.h"
#include "sweep.h"

#include <fenv.h>
#include <stdlib.h>
#include <string.h>
#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

typedef void trial_runner(hocket_comm *comm, const trial_plan *plan);

static void run_every_pair(hocket_comm *comm, collective kind, size_t bytes, trial_runner *run)
{
    for (int pair = 0; pair < DTYPE_COUNT * OP_COUNT; pair++) {
        trial_plan plan = trial_mixed(comm, kind, 0, hash_of(pair, bytes));
        plan.dtype = (hocket_dtype)(pair / OP_COUNT);
        plan.op = (hocket_op)(pair % OP_COUNT);
        plan.count = bytes / oracle_size(plan.dtype);
        if (oracle_accepts(plan.dtype, plan.op))
            run(comm, &plan);
    }
}

static void every_type_and_reduction(job_rank *me)
{
    static const size_t BYTES[] = {1077, 23, 70001};
    size_t sizes = me->size > 8 ? 1 : COUNT_OF(BYTES);
    for (collective kind = 0; kind < COLLECTIVE_COUNT; kind++)
        for (size_t i = 0; i < sizes && collective_has(kind, REDUCES); i++)
            run_every_pair(me->comm, kind, BYTES[i] / (me->size > 8 ? 8 : 1), trial_run);
}

static void every_type_moves_intact(job_rank *me)
{
    for (collective kind = ALLREDUCE; kind < COLLECTIVE_COUNT; kind++) {
        for (int dtype = 0; dtype < DTYPE_COUNT && !collective_has(kind, REDUCES); dtype++) {
            trial_plan plan = trial_mixed(me->comm, kind, 0, dtype);
            plan.dtype = (hocket_dtype)dtype;
            plan.count = 307;
            trial_run(me->comm, &plan);
        }
    }
}

static void forced_algorithm(job_rank *me)
{
    const char *name = getenv("HOCKET_ALGORITHM");
    CHECK_TEXT(hocket_describe(me->comm), name ? name : "pairwise");
    pool shared = {.bytes = SWEEP_POOL_BYTES};
    CHECK_OK(hocket_alloc(me->comm, shared.bytes, &shared.base, NULL));
    sweep_sizes(me->comm, ALLREDUCE, NULL);
    if (me->size > 8)
        return;
    sweep_sizes(me->comm, ALLREDUCE, &shared);
    run_every_pair(me->comm, ALLREDUCE, 0, trial_run);
    run_every_pair(me->comm, ALLREDUCE, 33333, trial_run);
}

/* ---- A hostile floating-point mode ---- */

static uint64_t control_register(void)
{
#if defined(__x86_64__)
    return _mm_getcsr() & ~(unsigned)_MM_EXCEPT_MASK;
#elif defined(__aarch64__)
    uint64_t bits;
    __asm__ volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
#else
    return (uint64_t)fegetround();
#endif
}

/* Threads inherit the mode, so setting it before start-up reaches the library's own thread too. */
static void enter_hostile_mode(job_rank *me)
{
    static const int ROUNDINGS[] = {FE_UPWARD, FE_TOWARDZERO, FE_DOWNWARD};
    CHECK(fesetround(ROUNDINGS[me->rank % 3]) == 0);
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO);
#if defined(__x86_64__)
    enum { FLUSH_TO_ZERO = 0x8000, DENORMALS_ARE_ZERO = 0x40 };
    _mm_setcsr(_mm_getcsr() | FLUSH_TO_ZERO | DENORMALS_ARE_ZERO);
#elif defined(__aarch64__)
    enum { FLUSH_TO_ZERO = 1 << 24, FLUSH_HALVES_TO_ZERO = 1 << 19 };
    __asm__ volatile("msr fpcr, %0" : : "r"(control_register() | FLUSH_TO_ZERO | FLUSH_HALVES_TO_ZERO));
#endif
}

/* The oracle works in the default mode, and only the library in the hostile one. */
static void run_in_hostile_mode(hocket_comm *comm, const trial_plan *plan)
{
    fenv_t hostile;
    fegetenv(&hostile);
    uint64_t control = control_register();
    fesetenv(FE_DFL_ENV);
    trial *attempt = trial_new(comm, plan);

    fesetenv(&hostile);
    hocket_request *request = NULL;
    hocket_opts opts = opts_with_request(&request);
    bool in_background = plan->seed % 8 == 0;
    CHECK_OK(trial_start(attempt, in_background ? &opts : NULL));
    if (in_background) {
        job_sleep(0.005);
        CHECK_OK(hocket_wait(request));
    }
    CHECK_EQUAL(control_register(), control);

    fesetenv(FE_DFL_ENV);
    trial_expect_result(attempt);
    fesetenv(&hostile);
}

static void callers_floating_point_mode_changes_nothing(job_rank *me)
{
    run_every_pair(me->comm, ALLREDUCE, 32, run_in_hostile_mode);
    run_every_pair(me->comm, ALLREDUCE, 70001, run_in_hostile_mode);
    run_every_pair(me->comm, SCAN, 2001, run_in_hostile_mode);
    run_every_pair(me->comm, REDUCE_SCATTER, 2001, run_in_hostile_mode);
}

/* ---- Answers worked out by hand, in case the oracle shares a mistake with the library ---- */

static void bf16_sum_rounds_once(job_rank *me)
{
    enum { BF16_1 = 0x3F80, BF16_256 = 0x4380, BF16_260 = 0x4382 };
    for (int holder = 0; holder < me->size; holder++) {
        uint16_t value = me->rank == holder ? BF16_256 : BF16_1;
        CHECK_OK(hocket_allreduce(me->comm, &value, &value, 1, HOCKET_BF16, HOCKET_SUM, NULL));
        CHECK_EQUAL(value, BF16_260);
    }
}

static void i16_sum_wraps_at_every_length(job_rank *me)
{
    int16_t values[67];
    for (size_t count = 1; count <= COUNT_OF(values); count++) {
        for (size_t i = 0; i < count; i++)
            values[i] = 20000;
        CHECK_OK(hocket_allreduce(me->comm, values, values, count, HOCKET_I16, HOCKET_SUM, NULL));
        for (size_t i = 0; i < count; i++)
            CHECK_EQUAL(values[i], -5536);
    }
}

static void bools_reduce_as_or_and_and(job_rank *me)
{
    static const uint8_t IN[3][4] = {{0, 2, 128, 0}, {0, 0, 128, 255}, {0, 0, 1, 1}};
    static const uint8_t ANY[4] = {0, 1, 1, 1}, ALL[4] = {0, 0, 1, 0};
    for (hocket_op op = HOCKET_SUM; op <= HOCKET_MAX; op++) {
        uint8_t out[4];
        job_note("%s", hocket_op_name(op));
        CHECK_OK(hocket_allreduce(me->comm, IN[me->rank], out, 4, HOCKET_BOOL, op, NULL));
        CHECK(memcmp(out, op == HOCKET_SUM || op == HOCKET_MAX ? ANY : ALL, 4) == 0);
    }
}

static void scanned_average_divides_by_ranks_folded(job_rank *me)
{
    double in = 2.0 * me->rank, out = -1;
    CHECK_OK(hocket_scan(me->comm, &in, &out, 1, HOCKET_F64, HOCKET_AVG, NULL));
    CHECK(out == me->rank);
    out = -1;
    CHECK_OK(hocket_exscan(me->comm, &in, &out, 1, HOCKET_F64, HOCKET_AVG, NULL));
    CHECK(out == me->rank - 1);
}

#define WITH_EACH_ALGORITHM(function, ...)                                                           \
    JOB_TEST(function, __VA_ARGS__, .settings = "HOCKET_ALGORITHM=one_shot", .hosts = ONE_HOST),     \
        JOB_TEST(function, __VA_ARGS__, .settings = "HOCKET_ALGORITHM=two_shot", .hosts = ONE_HOST), \
        JOB_TEST(function, __VA_ARGS__, .settings = "HOCKET_ALGORITHM=pairwise", .hosts = ONE_HOST)

static const struct CMUnitTest TESTS[] = {
    JOB_TEST(every_type_and_reduction, .size = 1),
    JOB_TEST(every_type_and_reduction, .size = 2),
    JOB_TEST(every_type_and_reduction, .size = 3),
    JOB_TEST(every_type_and_reduction, .size = 5, .slow_across_hosts = true),
    JOB_TEST(every_type_and_reduction, .size = 8, .slow_across_hosts = true),
    JOB_TEST(every_type_and_reduction, .size = 33, .slow_across_hosts = true),
    JOB_TEST(every_type_moves_intact, .size = 3),
    WITH_EACH_ALGORITHM(forced_algorithm, .size = 1),
    WITH_EACH_ALGORITHM(forced_algorithm, .size = 2),
    WITH_EACH_ALGORITHM(forced_algorithm, .size = 5),
    WITH_EACH_ALGORITHM(forced_algorithm, .size = 33),
    JOB_TEST(forced_algorithm, .size = 3, .settings = "HOCKET_CUSTOM_ALLREDUCE=off", .hosts = ONE_HOST),
    JOB_TEST(callers_floating_point_mode_changes_nothing, .size = 2, .prepare = enter_hostile_mode),
    JOB_TEST(callers_floating_point_mode_changes_nothing, .size = 3, .prepare = enter_hostile_mode,
             .settings = "HOCKET_ALGORITHM=pairwise"),
    WITH_EACH_ALGORITHM(bf16_sum_rounds_once, .size = 5),
    JOB_TEST(i16_sum_wraps_at_every_length, .size = 3),
    JOB_TEST(bools_reduce_as_or_and_and, .size = 3),
    JOB_TEST(scanned_average_divides_by_ranks_folded, .size = 5),
};

JOB_MAIN(TESTS)
