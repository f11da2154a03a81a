/* Buffers from hocket_alloc: their life, and calls in which peers read them directly. */
#include "job.h"
#include "message.h"
#include "sweep.h"
#include "usage.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pool allocate(hocket_comm *comm, size_t bytes)
{
    pool made = {.bytes = bytes};
    CHECK_OK(hocket_alloc(comm, bytes, &made.base, NULL));
    return made;
}

static void check_filled(const pool *memory, unsigned char value)
{
    const unsigned char *bytes = memory->base;
    CHECK(memory->bytes == 0 || (bytes[0] == value && memcmp(bytes, bytes + 1, memory->bytes - 1) == 0));
}

static void run_all_from(hocket_comm *comm, const pool *shared, habit pooled)
{
    for (collective kind = 0; kind < COLLECTIVE_COUNT; kind++) {
        trial_plan plan = trial_mixed(comm, kind, 300 * KIB, kind);
        plan.pool = shared;
        plan.pooled = pooled;
        trial_run(comm, &plan);
    }
}

static void sizes_around_powers_of_two(job_rank *me)
{
    pool shared = allocate(me->comm, SWEEP_POOL_BYTES + (size_t)me->rank * 5000);
    for (collective kind = ALLREDUCE; kind < COLLECTIVE_COUNT; kind++)
        sweep_sizes(me->comm, kind, &shared);
}

static void memory_is_zeroed_aligned_and_private(job_rank *me)
{
    static const size_t BYTES[] = {0, 1, 4096, 4097, 3 * MIB, 0, 0, 0};
    for (size_t round = 0; round < 2 * COUNT_OF(BYTES); round++) {
        pool memory = allocate(me->comm, BYTES[(round + (size_t)me->rank) % COUNT_OF(BYTES)]);
        CHECK((uintptr_t)memory.base % (uintptr_t)sysconf(_SC_PAGESIZE) == 0);
        check_filled(&memory, 0);
        if (memory.bytes)
            memset(memory.base, me->rank + 1, memory.bytes);
        job_meet();
        check_filled(&memory, me->rank + 1);
        CHECK_OK(hocket_free(me->comm, memory.base));
    }
}

static void a_part_outlives_its_peers_parts(job_rank *me)
{
    pool shared = allocate(me->comm, 4 * MIB), marked = allocate(me->comm, MIB + 1);
    memset(marked.base, 0x5A, marked.bytes);
    for (int freeing = 0; freeing < me->size; freeing++) {
        run_all_from(me->comm, &shared, me->rank >= freeing ? ALWAYS : NEVER);
        if (me->rank >= freeing)
            check_filled(&marked, 0x5A);
        if (me->rank == freeing) {
            CHECK_OK(hocket_free(me->comm, shared.base));
            CHECK_OK(hocket_free(me->comm, marked.base));
        }
    }
}

static void ranks_use_different_allocations_in_one_call(job_rank *me)
{
    enum { COUNT = 100, KEPT_EVERY = 25 };
    pool pools[COUNT];
    for (int i = 0; i < COUNT; i++)
        pools[i] = allocate(me->comm, 4 * MIB);
    for (int i = 0; i < COUNT; i++)
        if (i % KEPT_EVERY != me->rank)
            CHECK_OK(hocket_free(me->comm, pools[i].base));
    for (int i = me->rank; i < COUNT; i += KEPT_EVERY)
        run_all_from(me->comm, &pools[i], ALWAYS);
}

static void memory_of_one_communicator_serves_another(job_rank *me)
{
    hocket_comm *reversed = NULL;
    CHECK_OK(hocket_split(me->comm, 0, -me->rank, NULL, &reversed));
    pool of_parent = allocate(me->comm, 4 * MIB), of_part = allocate(reversed, 4 * MIB);
    run_all_from(reversed, &of_parent, ALWAYS);
    run_all_from(me->comm, &of_part, ALWAYS);
    CHECK_STATUS(hocket_free(me->comm, of_part.base), HOCKET_ERR_ARGUMENT);
    CHECK_OK(hocket_destroy(reversed));
}

/* The moment a call returns, its buffers are the caller's again, however far behind the peers are. */
static void buffers_may_be_rewritten_or_freed_at_once(job_rank *me)
{
    for (int round = 0; round < 60; round++) {
        pool shared = allocate(me->comm, 4 * MIB);
        collective kind = (collective)(1 + round % (COLLECTIVE_COUNT - 1));
        trial_plan plan = trial_mixed(me->comm, kind, 400 * KIB, round);
        plan.pool = &shared;
        plan.pooled = ALWAYS;
        trial_run(me->comm, &plan);
        if (round % 2)
            memset(shared.base, 0, 2 * MIB);
        CHECK_OK(hocket_free(me->comm, shared.base));
    }
}

static void transfers_take_allocated_buffers(job_rank *me)
{
    pool shared = allocate(me->comm, 4 * MIB);
    for (size_t bytes = 1; bytes < shared.bytes; bytes = bytes * 8 + 3) {
        unsigned char *at_the_end = (unsigned char *)shared.base + shared.bytes - bytes;
        if (me->rank == 0) {
            send_seeded(me->comm, bytes, bytes, 1, 0);
            recv_seeded(me->comm, bytes, bytes, 1, 0);
        } else {
            CHECK_OK(hocket_recv(me->comm, at_the_end, bytes, HOCKET_U8, 0, 0, NULL));
            CHECK_OK(hocket_send(me->comm, at_the_end, bytes, HOCKET_U8, 0, 0, NULL));
            memset(at_the_end, 0, bytes);
        }
    }
}

/* The measure is of the whole machine, so the leak to be found is made far larger than its noise. */
static void freed_memory_goes_back_to_the_system(job_rank *me)
{
    enum { ROUNDS = 12 };
    const size_t bytes = 24 * MIB, before = shared_memory_in_use();
    const int descriptors = count_descriptors();
    const size_t mapped = library_mappings().bytes;
    for (int round = 0; round < ROUNDS; round++) {
        pool memory = allocate(me->comm, bytes);
        CHECK_OK(hocket_allreduce(me->comm, memory.base, memory.base, bytes, HOCKET_U8, HOCKET_BOR, NULL));
        CHECK_OK(hocket_free(me->comm, memory.base));
    }
    job_meet();
    CHECK(shared_memory_in_use() < before + ROUNDS * bytes * (size_t)me->size / 2);
    CHECK(library_mappings().bytes < mapped + ROUNDS * bytes / 2);
    CHECK(count_descriptors() < descriptors + ROUNDS / 2);
    job_meet();
}

static void free_refuses_what_alloc_did_not_give(job_rank *me)
{
    pool kept = allocate(me->comm, MIB), gone = allocate(me->comm, MIB);
    memset(kept.base, 0x5A, kept.bytes);
    CHECK_OK(hocket_free(me->comm, gone.base));
    void *on_the_heap = malloc(64);
    void *const strangers[] = {on_the_heap, &kept, (char *)kept.base + 4096, gone.base};
    for (size_t i = 0; i < COUNT_OF(strangers); i++) {
        CHECK_STATUS(hocket_free(me->comm, strangers[i]), HOCKET_ERR_ARGUMENT);
        CHECK_ERROR_SAYS("pointer");
    }
    free(on_the_heap);
    CHECK_OK(hocket_free(me->comm, NULL));
    check_filled(&kept, 0x5A);
    trial_run_all(me->comm, 100, 1);
}

/* No rank may be told yes, or be left waiting, when one rank's size cannot be had. */
static void an_impossible_size_fails_on_every_rank(job_rank *me)
{
    static const size_t IMPOSSIBLE[] = {SIZE_MAX, SIZE_MAX / 2, (size_t)1 << 60};
    for (size_t i = 0; i < COUNT_OF(IMPOSSIBLE); i++) {
        job_note("%zu bytes", IMPOSSIBLE[i]);
        void *memory = NULL;
        double start = job_now();
        CHECK(hocket_alloc(me->comm, me->rank != 1 ? MIB : IMPOSSIBLE[i], &memory, NULL) != HOCKET_OK);
        CHECK(memory == NULL && job_now() - start < PROMPT_SECONDS);
        job_restart(me, NULL);
    }
}

static void memory_lasts_through_a_failure(job_rank *me)
{
    pool memory = allocate(me->comm, MIB);
    memset(memory.base, 0x5A, memory.bytes);
    job_meet();
    if (me->rank == 1) {
        CHECK_OK(hocket_abort(me->comm));
        return;
    }
    job_await_exit(1);
    CHECK_STATUS(hocket_barrier(me->comm, NULL), HOCKET_ERR_ABORTED);
    check_filled(&memory, 0x5A);
    CHECK_OK(hocket_free(me->comm, memory.base));
}

static const struct CMUnitTest TESTS[] = {
    JOB_TEST(sizes_around_powers_of_two, .size = 2, .slow_across_hosts = true),
    JOB_TEST(sizes_around_powers_of_two, .size = 3),
    JOB_TEST(sizes_around_powers_of_two, .size = 8, .slow_across_hosts = true),
    JOB_TEST(memory_is_zeroed_aligned_and_private, .size = 1),
    JOB_TEST(memory_is_zeroed_aligned_and_private, .size = 3),
    JOB_TEST(a_part_outlives_its_peers_parts, .size = 3),
    JOB_TEST(ranks_use_different_allocations_in_one_call, .size = 3, .slow_across_hosts = true),
    JOB_TEST(memory_of_one_communicator_serves_another, .size = 3),
    JOB_TEST(buffers_may_be_rewritten_or_freed_at_once, .size = 3, .prepare = job_pin_to_one_core),
    JOB_TEST(transfers_take_allocated_buffers, .size = 2),
    JOB_TEST(freed_memory_goes_back_to_the_system, .size = 2, .slow_across_hosts = true),
    JOB_TEST(free_refuses_what_alloc_did_not_give, .size = 2),
    JOB_TEST(an_impossible_size_fails_on_every_rank, .size = 3),
    JOB_TEST(memory_lasts_through_a_failure, .size = 2),
};

JOB_MAIN(TESTS)
