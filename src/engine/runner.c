#include "engine/comm.h"

#include <stdlib.h>

hocket_status hk_runner_reserve(hocket_comm *comm, hk_runner *runner, int tag)
{
    runner->tag = tag;
    hk_request_init(&runner->transfers, comm, HK_FOREVER);
    runner->transfers.children = calloc(2 * HK_STEP_FAN, sizeof(hocket_request));
    runner->scratch = aligned_alloc(HK_PAGE, HK_SCRATCH_BYTES);
    return runner->transfers.children && runner->scratch ? HOCKET_OK
                                                         : hk_fail_errno("cannot allocate memory");
}

void hk_runner_destroy(hk_runner *runner)
{
    free(runner->transfers.children);
    free(runner->scratch);
}

static void add_transfers(hocket_comm *comm, hk_runner *runner, hk_kind kind, const hk_move *moves, int count)
{
    for (const hk_move *move = moves; move < moves + count; move++) {
        hocket_request *child = &runner->transfers.children[runner->transfers.child_count++];
        hk_request_init(child, comm, HK_FOREVER);
        hk_messages_prepare(child, kind, hk_step_address(runner->call, runner->scratch, move->span),
                            move->span.bytes, HOCKET_U8, move->peer, runner->tag);
        child->transfer.internal = true;
    }
}

bool hk_runner_advance(hocket_comm *comm, hk_runner *runner)
{
    hk_step *step = &runner->step;
    comm->line_moved |= runner->transfers.moved;
    runner->transfers.moved = false;
    if (!runner->call || runner->transfers.unfinished_children || comm->failed)
        return false;
    if (runner->next)
        hk_step_compute(runner->call, runner->scratch, step);
    comm->line_moved = true;
    runner->transfers.child_count = 0;
    runner->step_is_new =
        runner->call->schedule(runner->call, comm->rank, &comm->layout, runner->next++, step);
    if (!runner->step_is_new) {
        runner->call = NULL;
        return true;
    }
    add_transfers(comm, runner, HK_RECV, step->receives, step->receive_count);
    add_transfers(comm, runner, HK_SEND, step->sends, step->send_count);
    hk_messages_start(comm, &runner->transfers);
    return true;
}

void hk_runner_use_the_wait(hk_runner *runner)
{
    if (runner->step_is_new)
        hk_step_meanwhile(runner->call, runner->scratch, &runner->step);
    runner->step_is_new = false;
}
