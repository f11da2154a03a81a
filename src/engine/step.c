#include "engine/step.h"

#include "reduce/float_mode.h"

char *hk_step_address(const hk_call *call, char *scratch, hk_span span)
{
    char *const slots[] = {
        [HK_SLOT_IN] = (char *)call->in, [HK_SLOT_OUT] = call->out, [HK_SLOT_SCRATCH] = scratch};
    return slots[span.slot] + span.offset;
}

void hk_step_compute(const hk_call *call, char *scratch, const hk_step *step)
{
    if (!step->fold.count)
        return;
    const void *sources[HOCKET_MAX_HOST_RANKS];
    for (int i = 0; i < step->fold.count; i++)
        sources[i] = scratch + (size_t)i * step->fold.stride;
    sources[step->fold.own_index] = hk_step_address(call, scratch, step->fold.own);
    hk_float_mode mode = hk_float_mode_enter();
    call->fold(hk_step_address(call, scratch, step->fold.result), NULL, sources, step->fold.count,
               step->fold.result.bytes / hk_dtypes[call->dtype].size);
    hk_float_mode_leave(mode);
}
