/* Every collective against the oracle: sizes, roots, types, reductions, and ways of calling. */
#include "suite.h"
#include "support/oracle.h"

#include <stdio.h>

static way way_for(uint64_t seed)
{
    return (way)(hash_of(seed, 77) % WAY_COUNT);
}

void check_sizes(hocket_comm *comm, void *stream)
{
    const size_t counts[] = {0, 1, 7, 1021, MIB / 4 / (size_t)hocket_size(comm) + 3};
    for (collective kind = 0; kind < COLLECTIVE_COUNT; kind++) {
        for (size_t i = 0; i < COUNT_OF(counts); i++) {
            for (habit in_place = NEVER; in_place <= ALWAYS; in_place++) {
                bool is_large = i == COUNT_OF(counts) - 1;
                if (is_large && in_place == SOMETIMES)
                    continue;
                uint64_t seed = hash_of(hash_of(kind, i), in_place);
                trial_plan plan = flight_sure_plan(comm, kind, 0, seed);
                plan.kind = kind;
                plan.count = counts[i];
                plan.in_place = in_place;
                if (is_large)
                    plan.dtype = HOCKET_F32;
                flight_run(comm, &plan, way_for(seed), stream);
            }
        }
    }
}

void check_roots(hocket_comm *comm, void *stream)
{
    for (collective kind = 0; kind < COLLECTIVE_COUNT; kind++) {
        for (int root = 0; root < hocket_size(comm) && collective_has(kind, ROOTED); root++) {
            for (int form = 0; form < 4; form++) {
                trial_plan plan = flight_sure_plan(comm, kind, 300, hash_of(root, form));
                plan.root = root;
                plan.in_place = form & 1 ? ALWAYS : NEVER;
                plan.null_unused = form & 2 ? ALWAYS : NEVER;
                flight_run(comm, &plan, way_for(plan.seed), stream);
            }
        }
    }
}

static void check_all_ranks_have(hocket_comm *comm, uint64_t value)
{
    uint64_t all[JOB_MAX_RANKS];
    CHECK_OK(hocket_allgather(comm, &value, all, 1, HOCKET_U64, NULL));
    for (int rank = 0; rank < hocket_size(comm); rank++)
        CHECK(all[rank] == value);
}

void check_reductions(hocket_comm *comm, void *stream)
{
    int tried = 0, refused = 0;
    uint64_t which_refused = 0;
    for (collective kind = 0; kind < COLLECTIVE_COUNT; kind++) {
        for (int pair = 0; pair < DTYPE_COUNT * OP_COUNT && collective_has(kind, REDUCES); pair++) {
            trial_plan plan = flight_plan(comm, kind, 0, hash_of(kind, pair));
            plan.dtype = (hocket_dtype)(pair / OP_COUNT);
            plan.op = (hocket_op)(pair % OP_COUNT);
            /* Long enough for a vendor's widest vectors, with a remainder. */
            plan.count = 131;
            if (!oracle_accepts(plan.dtype, plan.op))
                continue;
            tried++;
            if (!flight_run(comm, &plan, plan.seed % 2 ? WAITED : ON_STREAM, stream)) {
                refused++;
                which_refused = hash_of(which_refused, plan.seed);
            }
        }
    }
    job_note("the reductions that were refused");
    check_all_ranks_have(comm, which_refused);
    flight_run_all(comm, 100, 1, stream);
    if (hocket_rank(comm) == 0)
        printf("reductions: %d right, %d refused\n", tried - refused, refused);
}

static void many_in_flight(hocket_comm *comm, void *const streams[2], uint64_t seed)
{
    enum { CALLS = 3 * COLLECTIVE_COUNT };
    static flight calls[CALLS];
    for (int i = 0; i < CALLS; i++) {
        size_t bytes = i % 7 == 3 ? 70 * KIB : hash_of(seed, i) % 500;
        trial_plan plan = flight_sure_plan(comm, (collective)(i % COLLECTIVE_COUNT), bytes, hash_of(seed, i));
        flight_prepare(&calls[i], comm, &plan);
    }
    /* Ranks need not agree on how they wait, nor in which order. */
    uint64_t own = hash_of(seed, hocket_rank(comm));
    for (int i = 0; i < CALLS; i++)
        flight_start(&calls[i], (way)(WAITED + hash_of(own, i) % (WAY_COUNT - WAITED)), streams[i % 2]);
    int order[CALLS];
    shuffle(order, CALLS, own);
    job_note("many in flight");
    for (int i = 0; i < CALLS; i++) {
        CHECK_OK(flight_await(&calls[order[i]]));
        trial_expect_result(flight_land(&calls[order[i]]));
    }
}

void check_requests(hocket_comm *comm, void *stream)
{
    for (collective kind = 0; kind < COLLECTIVE_COUNT; kind++) {
        for (way how = 0; how < WAY_COUNT; how++) {
            trial_plan plan = flight_sure_plan(comm, kind, 2000, hash_of(kind, how));
            flight_run(comm, &plan, how, stream);
        }
    }
    many_in_flight(comm, (void *[]){stream, stream}, 1);
    many_in_flight(comm, (void *[]){stream, device_new_stream()}, 2);
}

/* Each call takes what the stream's last copy left, and no rank waits before the end. */
void check_stream_order(hocket_comm *comm, void *stream)
{
    enum { COUNT = 1000, ROUNDS = 20 };
    int rank = hocket_rank(comm), size = hocket_size(comm);
    int32_t values[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = i % size == rank ? i + 1 : 0;
    int32_t *own = device_allocate(sizeof values), *work = device_allocate(sizeof values);
    int32_t *results = device_allocate(ROUNDS * sizeof values);
    device_write(own, values, sizeof values);
    hocket_opts opts = device_opts(stream);
    for (size_t round = 0; round < ROUNDS; round++) {
        device_copy_on(stream, work, own, sizeof values);
        if (round % 2)
            CHECK_OK(hocket_broadcast(comm, work, COUNT, HOCKET_I32, (int)round % size, &opts));
        else
            CHECK_OK(hocket_allreduce(comm, work, work, COUNT, HOCKET_I32, HOCKET_SUM, &opts));
        device_copy_on(stream, results + round * COUNT, work, sizeof values);
    }
    device_synchronize(stream);
    for (size_t round = 0; round < ROUNDS; round++) {
        device_read(values, results + round * COUNT, sizeof values);
        for (int i = 0; i < COUNT; i++)
            CHECK_EQUAL(values[i], round % 2 == 0 || i % size == (int)round % size ? i + 1 : 0);
    }
    device_free(own);
    device_free(work);
    device_free(results);
}
