#include "base/types.h"

#include "base/error.h"

#include <string.h>

const char *const hk_memory_names[] = {"host", "cuda", "npu", "unknown"};

const hk_dtype_facts hk_dtypes[HOCKET_C128 + 1] = {
    [HOCKET_I8] = {"i8", 1, 1},         [HOCKET_U8] = {"u8", 1, 1},         [HOCKET_I16] = {"i16", 2, 2},
    [HOCKET_U16] = {"u16", 2, 2},       [HOCKET_I32] = {"i32", 4, 4},       [HOCKET_U32] = {"u32", 4, 4},
    [HOCKET_I64] = {"i64", 8, 8},       [HOCKET_U64] = {"u64", 8, 8},       [HOCKET_F16] = {"f16", 2, 2},
    [HOCKET_BF16] = {"bf16", 2, 2},     [HOCKET_F32] = {"f32", 4, 4},       [HOCKET_F64] = {"f64", 8, 8},
    [HOCKET_F8E4M3] = {"f8e4m3", 1, 1}, [HOCKET_F8E5M2] = {"f8e5m2", 1, 1}, [HOCKET_BOOL] = {"bool", 1, 1},
    [HOCKET_C64] = {"c64", 8, 4},       [HOCKET_C128] = {"c128", 16, 8},
};

const char *hocket_dtype_name(hocket_dtype dtype)
{
    return (size_t)dtype < HK_LENGTH(hk_dtypes) ? hk_dtypes[dtype].name : NULL;
}

size_t hocket_dtype_size(hocket_dtype dtype)
{
    return (size_t)dtype < HK_LENGTH(hk_dtypes) ? hk_dtypes[dtype].size : 0;
}

const char *hocket_op_name(hocket_op op)
{
    static const char *const names[] = {"sum", "prod", "min", "max", "avg", "band", "bor", "bxor"};
    return (size_t)op < HK_LENGTH(names) ? names[op] : NULL;
}

const char *hocket_status_name(hocket_status status)
{
    static const char *const names[] = {"OK",       "ARGUMENT",    "TIMEOUT", "PEER_LOST", "MISMATCH",
                                        "DEADLOCK", "UNSUPPORTED", "ABORTED", "SYSTEM",    "BACKEND"};
    return (size_t)status < HK_LENGTH(names) ? names[status] : NULL;
}

const char *hocket_version(void)
{
    return HK_VERSION;
}

hocket_status hk_import_struct(const char *name, void *own, size_t own_bytes, const void *given)
{
    enum { MOST_BYTES = 4096 };
    size_t bytes = *(const size_t *)given;
    if (bytes < sizeof bytes || bytes % sizeof bytes || bytes > MOST_BYTES)
        return hk_refuse(
            "%s.struct_size is %zu; start from the INIT macro, or set it to the size of the struct", name,
            bytes);
    /* Fields of later releases are 0 when unset, so anything else is a choice that we cannot honour. */
    for (size_t i = own_bytes; i < bytes; i++)
        if (((const char *)given)[i])
            return hk_fail(HOCKET_ERR_UNSUPPORTED, "%s sets a field that hocket %s does not have", name,
                           hocket_version());
    memcpy(own, given, hk_min(bytes, own_bytes));
    return HOCKET_OK;
}
