/* The simulator can fail: each test spoils one step of a sound allreduce, and expects that very fault. */
#include "schedule/generators.h"
#include "simulate.h"
#include "token.h"

enum { SIZE = 4, VICTIM = 1, COUNT = 4 };

typedef struct planted {
    fault expected;
    void (*spoil)(hk_step *step); /* the victim's last */
    hk_schedule *schedule;        /* or else a whole faulty one */
    placement placement;
} planted;

static const planted *current;

static bool spoiled_allreduce(const hk_call *call, int rank, const hk_layout *layout, uint64_t number,
                              hk_step *step)
{
    bool more = hk_doubling_allreduce(call, rank, layout, number, step);
    if (more && rank == VICTIM && number == 1)
        current->spoil(step);
    return more;
}

static void send_to_itself(hk_step *step)
{
    step->sends[0].peer = VICTIM;
}

static void overrun_the_output(hk_step *step)
{
    step->tasks[0].fold.result.offset += sizeof(token);
}

static void overrun_the_scratch(hk_step *step)
{
    step->receives[0].span.offset = HK_SCRATCH_BYTES - sizeof(token);
}

static void receive_into_the_input(hk_step *step)
{
    step->receives[0].span.slot = HK_SLOT_IN;
}

static void receive_over_what_is_sent(hk_step *step)
{
    step->receives[0].span = step->sends[0].span;
}

static void send_too_little(hk_step *step)
{
    step->sends[0].span.bytes -= sizeof(token);
}

static void forget_to_send(hk_step *step)
{
    step->send_count = 0;
}

static void lose_an_operand(hk_step *step)
{
    step->tasks[0].fold.count = 1;
}

static void fold_an_operand_twice(hk_step *step)
{
    step->tasks[1] = step->tasks[0];
    step->tasks[0].fold.divisor = HK_PARTIAL;
    step->task_count = 2;
}

static void forget_to_divide(hk_step *step)
{
    step->tasks[0].fold.divisor = HK_PARTIAL;
}

static void swap_the_operands(hk_step *step)
{
    hk_fold_task *fold = &step->tasks[0].fold;
    hk_span first = fold->first;
    fold->first = fold->own;
    fold->own = first;
}

/* Right wherever sends are buffered. */
static bool send_and_then_receive(const hk_call *call, int rank, const hk_layout *layout, uint64_t number,
                                  hk_step *step)
{
    bool more = hk_doubling_allreduce(call, rank, layout, number / 2, step);
    if (number % 2)
        step->send_count = 0;
    else
        step->receive_count = step->task_count = 0;
    return more;
}

static bool treat_each_rank_as_a_host(const hk_call *call, int rank, const hk_layout *layout, uint64_t number,
                                      hk_step *step)
{
    hk_layout flat;
    lay_out(&flat, layout->size, FLAT);
    bool more = hk_doubling_allreduce(call, rank, &flat, number, step);
    hk_layout_destroy(&flat);
    return more;
}

static bool dawdle(const hk_call *call, int rank, const hk_layout *layout, uint64_t number, hk_step *step)
{
    *step = (hk_step){0};
    return number < SIZE || hk_doubling_allreduce(call, rank, layout, number - SIZE, step);
}

static void leave_alone(hk_step *step)
{
    (void)step;
}

static void is_found(void **state)
{
    current = *state;
    hk_algorithm faulty = *algorithm_named(HK_ALLREDUCE, "recursive_doubling");
    faulty.schedule = current->spoil ? spoiled_allreduce : current->schedule;
    outcome got = simulate(&(scenario){&faulty, .kind = HK_ALLREDUCE, .size = SIZE,
                                       .placement = current->placement, .count = COUNT});
    if (got.fault != current->expected)
        fail_msg("fault %d, not %d: %s", got.fault, current->expected, got.words);
}

#define PLANT(expected, ...)                           \
    {                                                  \
#__VA_ARGS__, is_found, NULL, NULL, &(planted) \
        {                                              \
            expected, __VA_ARGS__                      \
        }                                              \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        PLANT(NO_FAULT, .spoil = leave_alone),
        PLANT(BAD_MOVE, .spoil = send_to_itself),
        PLANT(OUT_OF_BOUNDS, .spoil = overrun_the_output),
        PLANT(OUT_OF_BOUNDS, .spoil = overrun_the_scratch),
        PLANT(WRITES_INPUT, .spoil = receive_into_the_input),
        PLANT(HAZARD, .spoil = receive_over_what_is_sent),
        PLANT(SIZES_DIFFER, .spoil = send_too_little),
        PLANT(DEADLOCK, .spoil = forget_to_send),
        PLANT(DEADLOCK, .schedule = send_and_then_receive),
        PLANT(WRONG_RESULT, .spoil = lose_an_operand),
        PLANT(WRONG_RESULT, .spoil = fold_an_operand_twice),
        PLANT(WRONG_RESULT, .spoil = forget_to_divide),
        PLANT(ORDERS_DIFFER, .spoil = swap_the_operands),
        PLANT(ROUNDS_TOO_OFTEN, .schedule = treat_each_rank_as_a_host, .placement = ONE_HOST),
        PLANT(OVER_COST, .schedule = dawdle),
        PLANT(OVER_COST, .schedule = hk_pairwise_allreduce),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
