/* Bruck's pattern between roots, played through without sockets. */
#include "library/job.h"
#include "rendezvous/topology.h"

#include <stdlib.h>

static bool is_neighbour(hk_topology topology, int root, int other)
{
    int neighbours[HK_MOST_NEIGHBOURS], times = 0;
    int count = hk_topology_neighbours(topology, root, neighbours);
    assert_in_range(count, 0, 2 * hk_topology_steps(topology));
    for (int i = 0; i < count; i++)
        times += neighbours[i] == other;
    return times == 1;
}

/* A root holds the ranks from its own on, so each step must bring exactly those that come next. */
static void play(int size, int per_root)
{
    hk_topology topology = {size, per_root};
    int roots = (size - 1) / per_root + 1, steps = hk_topology_steps(topology), served = 0;
    assert_true(1 << steps >= roots && (1 << steps) / 2 < roots);
    int *held = calloc((size_t)roots, sizeof *held);
    assert_non_null(held);
    for (int number = 0; number < roots; number++) {
        hk_rank_span group = hk_topology_group(topology, number * per_root);
        assert_int_equal(group.first, served);
        assert_in_range(group.count, 1, per_root);
        served += held[number] = group.count;
        assert_int_equal(hk_topology_root_of(topology, served - 1), group.first);
    }
    assert_int_equal(served, size);
    for (int step = 0; step < steps; step++)
        for (int number = 0; number < roots; number++) {
            int root = number * per_root;
            hk_bruck_step own = hk_topology_step(topology, root, step);
            hk_bruck_step sender = hk_topology_step(topology, own.from, step);
            assert_int_equal(sender.to, root);
            assert_memory_equal(&sender.sent, &own.received, sizeof own.received);
            assert_true(is_neighbour(topology, root, own.from) && is_neighbour(topology, own.from, root));
            assert_int_equal(own.sent.first, root);
            assert_in_range(own.sent.count, 1, held[number]);
            assert_int_equal(own.received.first, (root + held[number]) % size);
            held[number] += own.received.count;
        }
    for (int number = 0; number < roots; number++)
        assert_int_equal(held[number], size);
    free(held);
}

static void every_record_reaches_every_root_once(void **state)
{
    (void)state;
    for (int size = 1; size <= 70; size++)
        for (int per_root = 1; per_root <= size + 1; per_root++)
            play(size, per_root);
}

static void so_it_does_at_the_largest_sizes(void **state)
{
    (void)state;
    play(100000, 128);
    play(HOCKET_MAX_RANKS, 128);
    play(HOCKET_MAX_RANKS, 101);
    play(HOCKET_MAX_RANKS, INT32_MAX);
}

static const struct CMUnitTest TESTS[] = {
    cmocka_unit_test(every_record_reaches_every_root_once),
    cmocka_unit_test(so_it_does_at_the_largest_sizes),
};

JOB_MAIN(TESTS)
