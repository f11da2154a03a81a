/* Chains of waits, handed on in a random order among ranks that exist only here. */
#include "engine/chain.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

/* Rank r waits for r + 1. The last rank waits for `back`, or for a running rank if that is negative. */
static hk_chain *settle(int size, int back, unsigned seed)
{
    hk_chain *chains = calloc((size_t)size + 2, sizeof *chains), *next = &chains[size + 1];
    assert_non_null(chains);
    chains[size].root.who.rank = size;
    chains[size].root.condition = HK_RUNNING;
    const hk_whereabouts where = {0};
    for (int round = 0, changes = 1; changes; round++) {
        assert_true(round < 100);
        changes = 0;
        for (int rank = size - 1; rank >= 0; rank--) {
            /* At first the last rank waits for the running one, which leaves stale roots to go round. */
            int awaited = rank < size - 1 || back < 0 || round < 3 ? rank + 1 : back;
            if (round < 6 && rand_r(&seed) % 50 == 0) {
                changes++;
                continue;
            }
            hk_chain_copy(next, &chains[awaited]);
            hk_chain_prepend(next, (hk_wait){.group = 1, .rank = rank}, &where, false);
            changes += hk_chain_copy(&chains[rank], next) || round < 6;
        }
    }
    return chains;
}

static const int SIZES[] = {1, 2, 7, HK_CHAIN_LISTED - 1, HK_CHAIN_LISTED, HK_CHAIN_LISTED + 1, 700, 3000};

static void a_line_of_any_length_leads_to_its_root(void **state)
{
    (void)state;
    for (size_t i = 0; i < sizeof SIZES / sizeof *SIZES; i++) {
        hk_chain *chains = settle(SIZES[i], -1, (unsigned)i);
        for (int rank = 0; rank < SIZES[i]; rank++) {
            assert_false(chains[rank].closed);
            assert_int_equal(chains[rank].length, SIZES[i] - rank);
            assert_int_equal(chains[rank].root.who.rank, SIZES[i]);
        }
        free(chains);
    }
}

static void a_cycle_of_any_length_is_found_without_its_tail(void **state)
{
    (void)state;
    for (size_t i = 0; i < sizeof SIZES / sizeof *SIZES; i++)
        for (int tail = 0; tail <= 300; tail += 150) {
            int length = SIZES[i];
            hk_chain *chains = settle(tail + length, tail, (unsigned)i);
            for (const hk_chain *chain = chains; chain < chains + tail + length; chain++) {
                assert_true(chain->closed);
                assert_int_equal(hk_chain_listed(chain), length < HK_CHAIN_LISTED ? length : HK_CHAIN_LISTED);
                assert_true(length > HK_CHAIN_LISTED ? chain->length > HK_CHAIN_LISTED
                                                     : (int)chain->length == length);
                for (size_t k = 0; k < hk_chain_listed(chain); k++)
                    assert_int_equal(chain->waits[k].rank,
                                     tail + (chain->waits[0].rank - tail + (int)k) % length);
            }
            free(chains);
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_line_of_any_length_leads_to_its_root),
                                       cmocka_unit_test(a_cycle_of_any_length_is_found_without_its_tail)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
