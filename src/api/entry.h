/* What every call does on its way in: checks that are common to all, and handing the request over. A check
 * that fails sets this thread's error, without the name of the call. */
#ifndef HK_ENTRY_H
#define HK_ENTRY_H

#include "base/descriptor.h"
#include "engine/comm.h"
#include "engine/progress.h"

/* `request->call.kind` must be set. */
hocket_status hk_check_options(hocket_request *request, const hocket_opts *given, hocket_opts *options);
__attribute__((cold)) void hk_refuse_comm(const hocket_comm *comm, const char *call);
__attribute__((cold)) hocket_status hk_refuse_buffer(const char *name, const void *buffer, size_t bytes,
                                                     hocket_dtype dtype);

/* Nothing more can be done with a communicator that this refuses. */
static inline hocket_status hk_check_comm(const hocket_comm *comm, const char *call)
{
    if (__builtin_expect(comm && comm->fork_count == hk_fork_count, 1))
        return HOCKET_OK;
    hk_refuse_comm(comm, call);
    return HOCKET_ERR_ARGUMENT;
}

static inline hocket_status hk_check_dtype(hocket_dtype dtype)
{
    return (unsigned)dtype < HK_DTYPE_COUNT ? HOCKET_OK
                                            : hk_refuse("dtype is %d, which is no hocket_dtype", (int)dtype);
}

static inline hocket_status hk_check_rank(const hocket_comm *comm, const char *name, int rank)
{
    return (unsigned)rank < (unsigned)comm->size
               ? HOCKET_OK
               : hk_refuse("%s is %d, but the ranks are 0 to %d", name, rank, comm->size - 1);
}

/* No address space is this large, and sums of a few such sizes cannot overflow. */
#define HK_MOST_BYTES ((size_t)1 << 56)

/* `pieces` of `count` elements each. */
static inline hocket_status hk_check_count(const char *name, size_t count, hocket_dtype dtype, int pieces)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, (size_t)hk_dtypes[dtype].size * (size_t)pieces, &bytes) ||
        bytes > HK_MOST_BYTES)
        return hk_refuse("%s is %zu, which is too large: the buffer would overflow the address space", name,
                         count);
    return HOCKET_OK;
}

static inline hocket_status hk_check_buffer(const char *name, const void *buffer, size_t bytes,
                                            hocket_dtype dtype)
{
    if (__builtin_expect(bytes && (!buffer || (uintptr_t)buffer & (hk_dtypes[dtype].alignment - 1U)), 0))
        return hk_refuse_buffer(name, buffer, bytes, dtype);
    return HOCKET_OK;
}

/* Starts a request for `kind`, and applies the caller's options. `options` is set only if they are given. */
static inline hocket_status hk_enter(hocket_comm *comm, hocket_request *request, hk_kind kind,
                                     const hocket_opts *given, hocket_opts *options)
{
    hk_request_init(request, comm, comm->timeout);
    request->call.kind = (uint8_t)kind;
    request->call.label = NULL;
    request->call.place = HOCKET_MEMORY_HOST;
    return given ? hk_check_options(request, given, options) : HOCKET_OK;
}

static inline bool hk_returns_at_once(const hocket_opts *options)
{
    return options && (options->request || options->callback);
}

/* Starts a heap request, or fails the communicator if that is NULL. */
hocket_status hk_start_clone(hocket_comm *comm, hocket_request *clone, const hocket_opts *options);

/* Runs a checked request, or starts a copy of it if `options`, which may be NULL, ask for that. */
static inline hocket_status hk_dispatch(hocket_request *request, const hocket_opts *options)
{
    if (!hk_returns_at_once(options))
        return hk_run(request);
    return hk_start_clone(request->comm, hk_request_clone(request, 0), options);
}

/* Ends a call that a check has just refused. A collective still takes its call number. */
__attribute__((cold)) hocket_status hk_refuse_call(hocket_comm *comm, hk_kind kind);

/* A blocking allgather of `bytes` from each rank, for the collectives that are built on one. */
hocket_status hk_exchange_records(hocket_request *request, const void *own, void *all, size_t bytes);

#endif
