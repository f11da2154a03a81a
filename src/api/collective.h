/* Checks that the two families of collectives share. */
#ifndef HK_COLLECTIVE_H
#define HK_COLLECTIVE_H

#include "api/entry.h"
#include "api/vendor_calls.h"
#include "schedule/choice.h"

/* Runs or starts a call whose arguments have passed. */
static inline hocket_status hk_collective_dispatch(hocket_request *request, const hocket_opts *options)
{
    if (hk_is_for_vendor(request))
        return hk_vendor_collective(request, options);
    hk_choice_plan(request->comm, &request->call);
    return hk_dispatch(request, options);
}

/* Checks the type, reduction and root, where `kind` has them, and puts them in the call. */
static inline hocket_status hk_check_collective(const hocket_comm *comm, hk_call *call, hk_kind kind,
                                                hocket_dtype dtype, hocket_op op, int root)
{
    if (hk_check_dtype(dtype) || hk_check_rank(comm, "root", root))
        return HOCKET_ERR_ARGUMENT;
    if (hk_kinds[kind].reduces) {
        if ((unsigned)op >= HK_OP_COUNT)
            return hk_refuse("op is %d, which is no hocket_op", (int)op);
        if (!(call->fold = comm->kernels->fold[dtype][op]))
            return hk_refuse("op %s makes no sense for dtype %s", hocket_op_name(op),
                             hocket_dtype_name(dtype));
    }
    call->dtype = (uint8_t)dtype;
    call->op = (uint8_t)op;
    call->root = root;
    call->fold_count = comm->size;
    call->private_input = false;
    return HOCKET_OK;
}

static inline bool hk_ranges_overlap(uintptr_t one, size_t one_bytes, uintptr_t other, size_t other_bytes)
{
    return one < other + other_bytes && other < one + one_bytes && one_bytes && other_bytes;
}

static inline hocket_status hk_refuse_overlap(void)
{
    return hk_refuse("in and out overlap, and not in this collective's in-place form");
}

#endif
