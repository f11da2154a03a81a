#include "engine/comm.h"
#include "reduce/float_mode.h"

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

static char *address_of(const hk_runner *runner, const hk_call *call, hk_span span)
{
    char *const slots[] = {
        [HK_SLOT_IN] = (char *)call->in, [HK_SLOT_OUT] = call->out, [HK_SLOT_SCRATCH] = runner->scratch};
    return slots[span.slot] + span.offset;
}

static void fold(const hk_runner *runner, const hk_call *call)
{
    const hk_step *step = &runner->step;
    const void *sources[HOCKET_MAX_HOST_RANKS];
    for (int i = 0; i < step->fold.count; i++)
        sources[i] = runner->scratch + (size_t)i * step->fold.stride;
    sources[step->fold.own_index] = address_of(runner, call, step->fold.own);
    hk_float_mode mode = hk_float_mode_enter();
    call->fold(address_of(runner, call, step->fold.result), NULL, sources, step->fold.count,
               step->fold.result.bytes / hk_dtypes[call->dtype].size);
    hk_float_mode_leave(mode);
}

static void add_transfers(hocket_comm *comm, hocket_request *request, hk_kind kind, const hk_move *moves,
                          int count)
{
    for (const hk_move *move = moves; move < moves + count; move++) {
        hocket_request *child = &request->children[request->child_count++];
        hk_request_init(child, comm, request->timeout);
        hk_messages_prepare(child, kind, address_of(&comm->runner, &request->call, move->span),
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
    if (runner->next && step->fold.count)
        fold(runner, &request->call);
    request->children = runner->transfers;
    request->child_count = 0;
    *finished = !request->call.schedule(&request->call, comm->rank, comm->size, runner->next++, step);
    if (!*finished) {
        add_transfers(comm, request, HK_RECV, step->receives, step->receive_count);
        add_transfers(comm, request, HK_SEND, step->sends, step->send_count);
        hk_messages_start(comm, request);
    }
    return true;
}
