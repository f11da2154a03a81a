/* Faults that users of other libraries reported, with each report's own inputs. docs/known-faults.md lists
 * them all.
 *
 * Each test runs two jobs side by side: one over shared memory, and one over TCP. */
#include "library/job.h"
#include "library/usage.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Makes `me` a rank of its half of the processes. */
static hocket_config take_half(job_rank *me)
{
    hocket_config config = HOCKET_CONFIG_INIT;
    config.size = me->size /= 2;
    config.group = config.transport = me->rank < me->size ? "shm" : "tcp";
    config.rank = me->rank %= me->size;
    job_note("over %s", config.transport);
    return config;
}

static void start_half(job_rank *me)
{
    hocket_config config = take_half(me);
    CHECK_OK(hocket_init(&config, &me->comm));
    job_meet();
}

static int blamed_rank(void)
{
    hocket_failure failure = {.struct_size = sizeof failure};
    CHECK_OK(hocket_last_failure(&failure));
    return failure.rank;
}

/* NVIDIA/nccl#1417. The variant is rank 1's count. */
static void a_count_that_differs_is_named_with_both_counts(job_rank *me)
{
    static float values[1000000];
    char odd_count[16];
    start_half(me);
    size_t count = me->rank == 1 ? (size_t)me->variant : 100000;
    CHECK_STATUS(hocket_allreduce(me->comm, values, values, count, HOCKET_F32, HOCKET_SUM, NULL),
                 HOCKET_ERR_MISMATCH);
    snprintf(odd_count, sizeof odd_count, "count %d", me->variant);
    CHECK_ERROR_SAYS("rank 1");
    CHECK_ERROR_SAYS("count 100000");
    CHECK_ERROR_SAYS(odd_count);
    CHECK_EQUAL(blamed_rank(), 1);
}

/* ray-project/ray#45594 */
static void two_blocking_sends_are_named_as_a_deadlock(job_rank *me)
{
    static char message[8 * MIB];
    hocket_opts opts = HOCKET_OPTS_INIT;
    opts.timeout = 3;
    start_half(me);
    double start = job_now();
    if (me->rank < 2) {
        CHECK_STATUS(hocket_send(me->comm, message, sizeof message, HOCKET_U8, !me->rank, 0, &opts),
                     HOCKET_ERR_DEADLOCK);
        CHECK(job_now() - start < opts.timeout + PROMPT_SECONDS);
        CHECK_ERROR_SAYS("rank 0");
        CHECK_ERROR_SAYS("rank 1");
        const char *first = strstr(hocket_last_error(), "send(count 8388608");
        CHECK(first && strstr(first + 1, "send(count 8388608"));
    }
    job_meet();
}

typedef struct gatherer {
    const job_rank *me;
    int thread;
} gatherer;

static void *gather_own_values(void *argument)
{
    const gatherer *self = argument;
    int32_t own[7], all[3 * 7];
    int count = self->thread ? 7 : 4;
    for (int round = 0; round < 1000; round++) {
        int base = 1000000 * self->thread + 100 * round;
        for (int i = 0; i < count; i++)
            own[i] = base + self->me->rank * count + i;
        hocket_status status = hocket_allgather(self->me->comm, own, all, (size_t)count, HOCKET_I32, NULL);
        if (status) {
            CHECK(status == HOCKET_ERR_MISMATCH || strstr(hocket_last_error(), "concurrent use"));
            break;
        }
        for (int i = 0; i < 3 * count; i++)
            CHECK_EQUAL(all[i], base + i);
    }
    return NULL;
}

/* openucx/ucc#979 */
static void threads_on_one_group_never_get_each_others_data(job_rank *me)
{
    pthread_t other;
    start_half(me);
    CHECK(pthread_create(&other, NULL, gather_own_values, &(gatherer){me, 1}) == 0);
    gather_own_values(&(gatherer){me, 0});
    CHECK(pthread_join(other, NULL) == 0);
    job_meet();
}

/* pytorch/pytorch#89197 */
static void seven_bools_move_and_reduce(job_rank *me)
{
    static const uint8_t IN[3][7] = {{0, 1, 0, 1, 0, 1, 1}, {0, 0, 1, 1, 0, 0, 1}, {0, 0, 0, 0, 1, 1, 1}};
    static const uint8_t ANY[7] = {0, 1, 1, 1, 1, 1, 1}, ALL[7] = {0, 0, 0, 0, 0, 0, 1};
    uint8_t out[3][7];
    start_half(me);
    memcpy(out, IN[me->rank], 7);
    CHECK_OK(hocket_broadcast(me->comm, out, 7, HOCKET_BOOL, 1, NULL));
    CHECK(memcmp(out, IN[1], 7) == 0);
    CHECK_OK(hocket_gather(me->comm, IN[me->rank], out, 7, HOCKET_BOOL, 2, NULL));
    CHECK(me->rank != 2 || memcmp(out, IN, sizeof IN) == 0);
    for (hocket_op op = HOCKET_SUM; op <= HOCKET_MAX; op++) {
        CHECK_OK(hocket_allreduce(me->comm, IN[me->rank], out, 7, HOCKET_BOOL, op, NULL));
        CHECK(memcmp(out, op == HOCKET_SUM || op == HOCKET_MAX ? ANY : ALL, 7) == 0);
    }
}

/* NVIDIA/nccl#1026. Over TCP, only an algorithm that folds once promises this. */
static void a_bf16_sum_keeps_its_small_terms(job_rank *me)
{
    enum { BF16_1 = 0x3F80, BF16_256 = 0x4380, BF16_260 = 0x4382 };
    hocket_config config = take_half(me);
    config.algorithm = strcmp(config.transport, "tcp") == 0 ? "pairwise" : NULL;
    CHECK_OK(hocket_init(&config, &me->comm));
    for (int holder = 0; holder < me->size; holder++) {
        uint16_t value = me->rank == holder ? BF16_256 : BF16_1;
        CHECK_OK(hocket_allreduce(me->comm, &value, &value, 1, HOCKET_BF16, HOCKET_SUM, NULL));
        CHECK_EQUAL(value, BF16_260);
    }
}

static void check_sum(hocket_comm *comm, int64_t base)
{
    int64_t value = base + hocket_rank(comm), size = hocket_size(comm);
    CHECK_OK(hocket_allreduce(comm, &value, &value, 1, HOCKET_I64, HOCKET_SUM, NULL));
    CHECK_EQUAL(value, base * size + size * (size - 1) / 2);
}

/* sgl-project/sglang#37179. tests/library/test_startup.c does the same over shared memory. */
static void tcp_jobs_with_one_group_name_see_only_their_own_sums(job_rank *me)
{
    char store[512];
    int own_job = me->rank / 2;
    hocket_config config = take_half(me);
    snprintf(store, sizeof store, "file://%s/%d", me->folder, own_job);
    config.store = store;
    config.transport = "tcp";
    config.group = "same name";
    CHECK_OK(hocket_init(&config, &me->comm));
    for (int round = 0; round < 10000; round++)
        check_sum(me->comm, 1000000 * own_job + round);
}

/* pytorch/pytorch#55967 */
static void fifty_starts_on_one_store_with_rank_1_late(job_rank *me)
{
    hocket_config config = take_half(me);
    for (int round = 0; round < 50; round++) {
        if (me->rank == 1)
            job_sleep(round * 25 % 51 * 0.001);
        CHECK_OK(hocket_init(&config, &me->comm));
        check_sum(me->comm, round);
        CHECK_OK(hocket_destroy(me->comm));
        me->comm = NULL;
    }
    job_meet();
    CHECK_EQUAL(count_entries(me->folder, ""), 0);
}

/* vllm-project/vllm#19036 */
static void waiting_ten_seconds_takes_under_5_percent_of_a_core(job_rank *me)
{
    enum { LATE_SECONDS = 10 };
    start_half(me);
    double start = job_now(), used_before = cpu_seconds();
    if (me->rank == 1)
        job_sleep(LATE_SECONDS);
    CHECK_OK(hocket_barrier(me->comm, NULL));
    double used = cpu_seconds() - used_before, waited = job_now() - start;
    job_note("%.3f s of CPU in %.3f s", used, waited);
    CHECK(used < 0.05 * waited && waited < LATE_SECONDS + PROMPT_SECONDS);
}

#define SIDE_BY_SIDE(function, ranks, ...) \
    JOB_TEST(function, .size = 2 * (ranks), .no_init = true, __VA_ARGS__)

static const struct CMUnitTest TESTS[] = {
    SIDE_BY_SIDE(a_count_that_differs_is_named_with_both_counts, 3, .variant = 99999),
    SIDE_BY_SIDE(a_count_that_differs_is_named_with_both_counts, 3, .variant = 0),
    SIDE_BY_SIDE(a_count_that_differs_is_named_with_both_counts, 3, .variant = 1000000),
    SIDE_BY_SIDE(two_blocking_sends_are_named_as_a_deadlock, 3, ),
    SIDE_BY_SIDE(threads_on_one_group_never_get_each_others_data, 3, ),
    SIDE_BY_SIDE(seven_bools_move_and_reduce, 3, ),
    SIDE_BY_SIDE(a_bf16_sum_keeps_its_small_terms, 5, ),
    SIDE_BY_SIDE(tcp_jobs_with_one_group_name_see_only_their_own_sums, 2, ),
    SIDE_BY_SIDE(fifty_starts_on_one_store_with_rank_1_late, 3, ),
    SIDE_BY_SIDE(waiting_ten_seconds_takes_under_5_percent_of_a_core, 3, ),
};

JOB_MAIN(TESTS)
