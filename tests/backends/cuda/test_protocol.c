/* All ranks as threads of one process, so that TSan sees every access of the protocol. */
#include "host_kernel.h"
#include "library/job.h"
#include "support/oracle.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { CALLS = 60, MOST_COUNT = 300, ROOM = 4 * MOST_COUNT + 32, GUARD = 0x5a };

typedef struct player {
    kernel_call call;
    uint32_t verdict;
    int wrong_calls;
    alignas(PACK_BYTES) unsigned char in[ROOM], out[ROOM];
} player;

static player players[MOST_RANKS];

static void set_up(int size, uint32_t first_round)
{
    for (int rank = 0; rank < size; rank++) {
        player *me = &players[rank];
        *me = (player){.call = {.verdict = &me->verdict,
                                .in = me->in,
                                .out = me->out,
                                .patience = 60000000000,
                                .bytes = 64,
                                .lanes = 1,
                                .rank = rank,
                                .size = size,
                                .dtype = HOCKET_F32}};
    }
    for (int owner = 0; owner < size; owner++) {
        board *memory = aligned_alloc(alignof(board), sizeof(board));
        assert_non_null(memory);
        memset(memory, 0, offsetof(board, inboxes));
        for (int lane = 0; lane < LANES; lane++) {
            memory->lanes[lane].round = first_round;
            for (int source = 0; source < 2 * MOST_RANKS; source++)
                memory->lanes[lane].flags[source & 1][source / 2] = (uint64_t)first_round << 32;
        }
        for (int rank = 0; rank < size; rank++)
            players[rank].call.boards[owner] = memory;
    }
}

static void tear_down(void)
{
    for (int rank = 0; rank < players[0].call.size; rank++)
        free(players[0].call.boards[rank]);
}

static void run_players(int count, void *(*play)(void *))
{
    pthread_t threads[MOST_RANKS];
    for (int rank = 0; rank < count; rank++)
        assert_int_equal(pthread_create(&threads[rank], NULL, play, &players[rank]), 0);
    for (int rank = 0; rank < count; rank++)
        pthread_join(threads[rank], NULL);
}

static bool is_right(player *me, uint32_t number)
{
    static const hocket_dtype types[] = {HOCKET_F32, HOCKET_F16, HOCKET_BF16};
    kernel_call *call = &me->call;
    uint32_t dice = (number + 1) * 2654435761U >> 4, count = 1 + (dice >> 8) % (dice & 4 ? MOST_COUNT : 9);
    call->dtype = types[number % 3];
    call->two_shot = dice & 1;
    call->averages = dice & 2;
    call->lanes = 1 + (dice >> 3) % 3;
    size_t element = oracle_size(call->dtype), offset = (number + call->rank) % 4 * element;
    call->bytes = count * element;

    uint32_t operands[MOST_RANKS][MOST_COUNT];
    const void *sources[MOST_RANKS];
    for (int rank = 0; rank < call->size; rank++) {
        oracle_fill(operands[rank], count, call->dtype, (uint64_t)number * MOST_RANKS + rank);
        sources[rank] = operands[rank];
    }
    alignas(PACK_BYTES) unsigned char wanted[ROOM];
    memset(wanted, GUARD, ROOM);
    memset(me->out, GUARD, ROOM);
    oracle_reduce(wanted + offset, sources, call->size, count, call->dtype,
                  call->averages ? HOCKET_AVG : HOCKET_SUM);
    call->out = me->out + offset;
    call->in =
        memcpy(dice & 32 ? call->out : me->in + number % 2 * element, sources[call->rank], call->bytes);
    run_on_host(call, 1 + (number + call->rank) % 3);
    return memcmp(me->out, wanted, ROOM) == 0;
}

static void *play_many(void *argument)
{
    player *me = argument;
    for (uint32_t number = 0; number < CALLS; number++)
        me->wrong_calls += !is_right(me, number);
    return NULL;
}

static void *play_once(void *argument)
{
    run_on_host(&((player *)argument)->call, 2);
    return NULL;
}

static void mixed_calls_are_right_while_the_round_wraps(void **state)
{
    (void)state;
    static const int sizes[] = {2, 3, MOST_RANKS};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        set_up(sizes[i], UINT32_MAX - 9);
        run_players(sizes[i], play_many);
        for (int rank = 0; rank < sizes[i]; rank++) {
            assert_int_equal(players[rank].verdict, VERDICT_NONE);
            assert_int_equal(players[rank].wrong_calls, 0);
        }
        assert_in_range(players[0].call.boards[0]->lanes[0].round, CALLS - 10, 2 * CALLS);
        tear_down();
    }
}

static void check_gave_up(const player *me, uint32_t verdict)
{
    assert_int_equal(me->verdict, verdict);
    for (uint32_t i = 0; i < ROOM; i++)
        assert_int_equal(me->out[i], i < me->call.bytes ? 0xff : 0);
}

static void a_missing_rank_is_named_and_later_kernels_do_not_wait(void **state)
{
    (void)state;
    set_up(2, 0);
    players[0].call.patience = 10000000;
    play_once(&players[0]);
    check_gave_up(&players[0], VERDICT_LATE + 1);
    players[0].call.patience = UINT64_MAX;
    players[0].call.lanes = 3;
    memset(players[0].out, 0, ROOM);
    play_once(&players[0]);
    check_gave_up(&players[0], VERDICT_LATE + 1);
    tear_down();
}

static void an_abort_ends_a_wait_with_no_deadline(void **state)
{
    (void)state;
    set_up(2, 0);
    players[0].call.patience = UINT64_MAX;
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, play_once, &players[0]), 0);
    while (!__atomic_load_n(&players[1].call.boards[1]->lanes[0].flags[1][0], __ATOMIC_ACQUIRE))
        job_sleep(0.001);
    __atomic_store_n(&players[0].verdict, VERDICT_ABORTED, __ATOMIC_RELAXED);
    pthread_join(thread, NULL);
    check_gave_up(&players[0], VERDICT_ABORTED);
    tear_down();
}

static void different_calls_are_not_folded(void **state)
{
    (void)state;
    for (int difference = 0; difference < 3; difference++) {
        set_up(2, 0);
        players[1].call.bytes += difference == 0 ? 4 : 0;
        players[1].call.dtype = difference == 1 ? HOCKET_BF16 : HOCKET_F32;
        players[1].call.averages = difference == 2;
        run_players(2, play_once);
        check_gave_up(&players[0], VERDICT_OTHER_CALL + 1);
        check_gave_up(&players[1], VERDICT_OTHER_CALL + 0);
        tear_down();
    }
}

static void two_kernels_of_one_rank_at_once_are_refused(void **state)
{
    (void)state;
    set_up(2, 0);
    players[1].call = players[0].call;
    players[1].call.out = players[1].out;
    run_players(2, play_once);
    players[1].verdict = players[0].verdict;
    check_gave_up(&players[0], VERDICT_OVERLAP);
    check_gave_up(&players[1], VERDICT_OVERLAP);
    tear_down();
}

int main(void)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(mixed_calls_are_right_while_the_round_wraps),
        cmocka_unit_test(a_missing_rank_is_named_and_later_kernels_do_not_wait),
        cmocka_unit_test(an_abort_ends_a_wait_with_no_deadline),
        cmocka_unit_test(different_calls_are_not_folded),
        cmocka_unit_test(two_kernels_of_one_rank_at_once_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
