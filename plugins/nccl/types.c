/* Which calls NCCL does as hocket means them. */
#include "group.h"

/* Older headers lack these names. */
#define FLOAT8_E4M3 10
#define FLOAT8_E5M2 11
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 24, 0)
_Static_assert(FLOAT8_E4M3 == ncclFloat8e4m3 && FLOAT8_E5M2 == ncclFloat8e5m2, "the numbers are right");
#endif

/* BOOL is left out: as bytes, a sum would wrap, and a maximum would not give 0 or 1. */
bool to_nccl_type(hocket_dtype dtype, ncclDataType_t *type)
{
    static const struct {
        hocket_dtype dtype;
        int type;
    } types[] = {{HOCKET_I8, ncclInt8},     {HOCKET_U8, ncclUint8},       {HOCKET_I32, ncclInt32},
                 {HOCKET_U32, ncclUint32},  {HOCKET_I64, ncclInt64},      {HOCKET_U64, ncclUint64},
                 {HOCKET_F16, ncclFloat16}, {HOCKET_BF16, ncclBfloat16},  {HOCKET_F32, ncclFloat32},
                 {HOCKET_F64, ncclFloat64}, {HOCKET_F8E4M3, FLOAT8_E4M3}, {HOCKET_F8E5M2, FLOAT8_E5M2}};
    for (size_t i = 0; i < sizeof types / sizeof types[0]; i++) {
        if (types[i].dtype == dtype) {
            *type = (ncclDataType_t)types[i].type;
            return true;
        }
    }
    return false;
}

bool to_nccl_op(hocket_op op, ncclRedOp_t *reduction)
{
    static const ncclRedOp_t reductions[] = {[HOCKET_SUM] = ncclSum,
                                             [HOCKET_PROD] = ncclProd,
                                             [HOCKET_MIN] = ncclMin,
                                             [HOCKET_MAX] = ncclMax,
                                             [HOCKET_AVG] = ncclAvg};
    if ((size_t)op >= sizeof reductions / sizeof reductions[0])
        return false;
    *reduction = reductions[op];
    return true;
}

static bool reduces(const nccl_group *group, const hocket_plugin_op *op)
{
    ncclDataType_t type;
    ncclRedOp_t reduction;
    if (!to_nccl_type(op->dtype, &type) || !to_nccl_op(op->op, &reduction))
        return false;
    if (op->dtype != HOCKET_F8E4M3 && op->dtype != HOCKET_F8E5M2)
        return true;
    /* NCCL averages by multiplying with 1/n in the same type, which in fp8 is off by several percent. */
    return op->op != HOCKET_AVG && (!group || group->reduces_fp8);
}

/* Gather, scatter and alltoall are left to ALLTOALLV, which gives the sends and receives that NCCL's own do.
 */
int group_supports(void *group, const hocket_plugin_op *op)
{
    switch (op->kind) {
    case HOCKET_PLUGIN_ALLREDUCE:
    case HOCKET_PLUGIN_REDUCE:
    case HOCKET_PLUGIN_REDUCE_SCATTER:
        return reduces(group, op);
    case HOCKET_PLUGIN_BROADCAST:
    case HOCKET_PLUGIN_ALLGATHER:
    case HOCKET_PLUGIN_ALLTOALLV:
    case HOCKET_PLUGIN_TRANSFERS:
    case HOCKET_PLUGIN_COPY:
        return 1;
    default:
        return 0;
    }
}
