/* NCCL, reached through dlopen. The loaded version may be older or newer than the headers. */
#ifndef NCCL_TABLE_H
#define NCCL_TABLE_H

#include <nccl.h>
#include <stdbool.h>

#define NCCL_FUNCTIONS(X)     \
    X(ncclGetVersion)         \
    X(ncclGetErrorString)     \
    X(ncclGetLastError)       \
    X(ncclGetUniqueId)        \
    X(ncclCommInitRankConfig) \
    X(ncclCommSplit)          \
    X(ncclCommGetAsyncError)  \
    X(ncclCommCount)          \
    X(ncclCommAbort)          \
    X(ncclCommDestroy)        \
    X(ncclGroupStart)         \
    X(ncclGroupEnd)           \
    X(ncclAllReduce)          \
    X(ncclReduce)             \
    X(ncclReduceScatter)      \
    X(ncclBroadcast)          \
    X(ncclAllGather)          \
    X(ncclSend)               \
    X(ncclRecv)

typedef ncclResult_t scalable_init(ncclComm_t *comm, int size, int rank, int id_count, ncclUniqueId *ids,
                                   ncclConfig_t *config);

typedef struct nccl_library {
#define X(name) __typeof__(name) *(name);
    NCCL_FUNCTIONS(X)
#undef X
    scalable_init *ncclCommInitRankScalable; /* NULL before 2.23 */
    int version;
} nccl_library;

/* Filled once nccl_load has succeeded. */
extern nccl_library nccl;

bool nccl_load(char *reason, size_t capacity);

/* The arguments of "%d.%d.%d". */
#define VERSION_PARTS(version) (version) / 10000, (version) / 100 % 100, (version) % 100

#endif
