#include "engine/comm.h"

#include <stdlib.h>

hocket_status hk_runner_reserve(hk_runner *runner)
{
    runner->transfers = calloc(2 * HK_STEP_FAN, sizeof *runner->transfers);
    runner->scratch = aligned_alloc(HK_PAGE, HK_SCRATCH_BYTES);
    return runner->transfers && runner->scratch ? HOCKET_OK : hk_fail_errno("cannot allocate memory");
}

void hk_runner_destroy(hk_runner *runner)
{
    free(runner->transfers);
    free(runner->scratch);
}

static void add_transfers(hocket_comm *comm, hocket_request *request, hk_kind kind, const hk_move *moves,
                          int count)
{
    for (const hk_move *move = moves; move < moves + count; move++) {
        hocket_request *child = &request->children[request->child_count++];
        hk_request_init(child, comm, request->timeout);
        hk_messages_prepare(child, kind, hk_step_address(&request->call, comm->runner.scratch, move->span),
                            move->span.bytes, HOCKET_U8, move->peer, 0);
        child->transfer.internal = true;
    }
}

bool hk_runner_advance(hocket_comm *comm, hocket_request *request, bool *finished)
{
    hk_runner *runner = &comm->runner;
    hk_step *step = &runner->step;
    *finished = false;
    if (request->unfinished_children)
        return false;
    if (runner->next)
        hk_step_compute(&request->call, runner->scratch, step);
    request->children = runner->transfers;
    request->child_count = 0;
    *finished = !request->call.schedule(&request->call, comm->rank, &comm->layout, runner->next++, step);
    if (!*finished) {
        add_transfers(comm, request, HK_RECV, step->receives, step->receive_count);
        add_transfers(comm, request, HK_SEND, step->sends, step->send_count);
        hk_messages_start(comm, request);
        hk_step_meanwhile(&request->call, runner->scratch, step);
    }
    return true;
}
