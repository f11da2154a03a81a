#include "parts.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ID_MARK 0x6e63636c

typedef struct identity {
    uint64_t token;
    int32_t mark, maker; /* a pid */
} identity;

typedef struct card {
    char host[64];
    int device, version;
    uint64_t ids; /* a hash */
} card;

typedef struct beginning {
    ncclComm_t comm, parent, *result;
    stand_in_fault fault;
    uint64_t ids;
    int place[2]; /* colour and key */
} beginning;

static _Atomic ncclComm_t all_comms; /* never freed, so that a late use is refused */

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId)
{
    identity made = {stand_in_random(), ID_MARK, getpid()};
    memset(uniqueId, 0, sizeof *uniqueId);
    memcpy(uniqueId, &made, sizeof made);
    return (ncclResult_t)stand_in_enter(__func__, -1).error;
}

static ncclResult_t check_config(const char *function, const ncclConfig_t *config)
{
    bool is_sound =
        !config || (config->magic == 0xcafebeef && (config->blocking == NCCL_CONFIG_UNDEF_INT ||
                                                    config->blocking == 0 || config->blocking == 1));
    return is_sound ? check_thread(function) : refuse(ncclInvalidArgument, function, "the config is bad");
}

static ncclComm_t new_comm(int device, bool blocking)
{
    ncclComm_t comm = stand_in_new(sizeof *comm);
    comm->live = true;
    comm->device = device;
    comm->blocking = stand_in_setting("NCCL_COMM_BLOCKING", blocking);
    comm->next = atomic_exchange(&all_comms, comm);
    stand_in_enter("communicator begun", -1);
    return comm;
}

static ncclResult_t compare_cards(ncclComm_t comm, const card *own, const card *all)
{
    for (int peer = 0; peer < comm->size; peer++) {
        if (all[peer].ids != own->ids)
            return refuse(ncclInvalidUsage, "a start", "the ranks passed different ids");
        if (all[peer].version != own->version)
            return warn(ncclInvalidUsage, "Mismatched NCCL version detected");
        if (peer != comm->rank && all[peer].device == own->device && strcmp(all[peer].host, own->host) == 0)
            return warn(ncclInvalidUsage,
                        "Duplicate GPU detected : rank %d and rank %d both on CUDA device %d", comm->rank,
                        peer, own->device);
    }
    return ncclSuccess;
}

static ncclResult_t form(ncclComm_t comm, uint64_t ids)
{
    /* A start makes calls that a capture on any thread forbids. */
    if (cudaSetDevice(comm->device) != cudaSuccess || cudaFree(NULL) != cudaSuccess)
        return warn(ncclUnhandledCudaError, "Cuda failure '%s'", cudaGetErrorString(cudaGetLastError()));
    comm->connected = stand_in_new(2 * (size_t)comm->size + 1);
    comm->control = stand_in_wire_open(comm->token, comm->rank, comm->size, &comm->aborted);
    comm->wire = stand_in_wire_open(~comm->token, comm->rank, comm->size, &comm->aborted);
    const char *host = getenv("NCCL_HOSTID");
    card own = {.device = comm->device,
                .version = stand_in_setting("STAND_IN_NCCL_VERSION", OWN_VERSION),
                .ids = ids};
    snprintf(own.host, sizeof own.host, "%s", host ? host : "");
    card *all = stand_in_new(sizeof own * (size_t)comm->size);
    bool met = comm->control && comm->wire && stand_in_allgather(comm->control, &own, all, sizeof own);
    ncclResult_t result = met ? compare_cards(comm, &own, all) : ncclInternalError;
    free(all);
    return result;
}

static ncclResult_t suffer(ncclComm_t comm, stand_in_fault fault)
{
    if (fault.stall)
        await_abort(comm);
    return fault.stall ? ncclInternalError : (ncclResult_t)fault.async;
}

static ncclResult_t run_start(void *argument)
{
    beginning begun = *(beginning *)argument;
    free(argument);
    ncclResult_t result = suffer(begun.comm, begun.fault);
    return result ? result : form(begun.comm, begun.ids);
}

static ncclResult_t check_ids(const char *function, int size, int rank, int count, const ncclUniqueId *ids,
                              bool checks_roots, beginning *begun)
{
    if (rank < 0 || rank >= size || count < 1 || count > size)
        return refuse(ncclInvalidArgument, function, "the rank or the number of ids is out of range");
    for (int i = 0, first = 0; i < count; first += size / count + (i < size % count), i++) {
        identity id;
        memcpy(&id, &ids[i], sizeof id);
        if (id.mark != ID_MARK)
            return refuse(ncclInvalidArgument, function, "an id is not from ncclGetUniqueId");
        if (checks_roots && rank == first && id.maker != getpid())
            return refuse(ncclInvalidUsage, function, "an id was not made by the first rank of its block");
        begun->ids = mix(begun->ids, id.token);
    }
    for (ncclComm_t each = all_comms; each; each = each->next)
        if (each->token == begun->ids && each->rank == rank)
            return refuse(ncclInvalidUsage, function, "an id serves only once");
    return ncclSuccess;
}

static ncclResult_t start(const char *function, ncclComm_t *made, int size, int rank, int count,
                          const ncclUniqueId *ids, const ncclConfig_t *config)
{
    beginning begun = {.fault = stand_in_enter(function, rank)};
    int device = 0;
    *made = NULL;
    ncclResult_t result =
        begun.fault.error ? (ncclResult_t)begun.fault.error : check_config(function, config);
    if (result == ncclSuccess)
        result = check_ids(function, size, rank, count, ids, count > 1, &begun);
    if (result == ncclSuccess && cudaGetDevice(&device) != cudaSuccess)
        result = ncclUnhandledCudaError;
    if (result != ncclSuccess)
        return result;
    ncclComm_t comm = *made = begun.comm = new_comm(device, !config || config->blocking != 0);
    comm->rank = rank;
    comm->size = size;
    comm->token = begun.ids; /* as in NCCL, ranks with other ids, or in another order, never meet */
    return start_job(&comm, 1, run_start, memcpy(stand_in_new(sizeof begun), &begun, sizeof begun));
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config)
{
    return start(__func__, comm, nranks, rank, 1, &commId, config);
}

#ifndef OLD_NCCL
ncclResult_t ncclCommInitRankScalable(ncclComm_t *newcomm, int nranks, int myrank, int nId,
                                      ncclUniqueId *commIds, ncclConfig_t *config)
{
    return start(__func__, newcomm, nranks, myrank, nId, commIds, config);
}
#endif

static ncclResult_t find_place(const beginning *begun)
{
    ncclComm_t parent = begun->parent, child = begun->comm;
    int(*places)[2] = stand_in_new(sizeof begun->place * (size_t)parent->size);
    bool met = stand_in_allgather(parent->control, begun->place, places, sizeof begun->place);
    for (int peer = 0; met && child && peer < parent->size; peer++) {
        if (places[peer][0] != begun->place[0])
            continue;
        child->size++;
        child->rank +=
            places[peer][1] < begun->place[1] || (places[peer][1] == begun->place[1] && peer < parent->rank);
    }
    free(places);
    return met ? ncclSuccess : ncclInternalError;
}

static ncclResult_t run_split(void *argument)
{
    beginning begun = *(beginning *)argument;
    free(argument);
    ncclResult_t result = suffer(begun.parent, begun.fault);
    if (result == ncclSuccess)
        result = find_place(&begun);
    if (result == ncclSuccess && begun.comm)
        result = form(begun.comm, 0);
    begun.parent->child = NULL;
    /* As in NCCL, the caller's variable is written from this thread, even after a failure. */
    *begun.result = begun.comm;
    return result;
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *newcomm, ncclConfig_t *config)
{
    ncclResult_t result = enter_comm(__func__, comm);
    if (result != ncclSuccess)
        return result;
    beginning begun = {NULL, comm, newcomm, stand_in_enter(__func__, comm->rank), 0, {color, key}};
    result = begun.fault.error ? (ncclResult_t)begun.fault.error : ensure_ready(__func__, comm);
    if (result == ncclSuccess)
        result = check_config(__func__, config);
    if (result == ncclSuccess && comm->finished != comm->launched)
        result = refuse(ncclInvalidUsage, __func__, "work on the parent has not ended");
    if (result != ncclSuccess)
        return leave_comm(comm, result);
    *newcomm = NULL;
    comm->splits++;
    if (color != NCCL_SPLIT_NOCOLOR) {
        comm->child = begun.comm = new_comm(comm->device, config ? config->blocking != 0 : comm->blocking);
        begun.comm->token = mix(mix(comm->token, comm->splits), (uint64_t)color);
    }
    result = start_job(&comm, 1, run_split, memcpy(stand_in_new(sizeof begun), &begun, sizeof begun));
    /* As in NCCL, a split that is in progress returns a success, and only the parent's state tells. */
    return leave_comm(comm, result == ncclInProgress ? ncclSuccess : result);
}

/* As in NCCL, this waits for every graph that holds a kernel, and for the device, as cudaFree does. */
static ncclResult_t reclaim(ncclComm_t comm)
{
    while (comm->kernels > 0)
        stand_in_sleep(2000);
    stand_in_device_synchronize(comm->device);
    comm->live = false;
    stand_in_wire_close(comm->wire);
    stand_in_wire_close(comm->control);
    free(comm->connected);
    stand_in_enter("communicator ended", -1);
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    if (!comm)
        return ncclSuccess;
    ncclResult_t result = enter_comm(__func__, comm);
    if (result != ncclSuccess)
        return result;
    result = (ncclResult_t)stand_in_enter(__func__, comm->rank).error;
    if (result == ncclSuccess)
        result = ensure_ready(__func__, comm);
    return result ? leave_comm(comm, result) : reclaim(comm);
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    if (!comm)
        return ncclSuccess;
    /* A thread that is blocked in a launch has no other way out. */
    if (comm->is_launching)
        for (comm->aborted = true; comm->in_use;)
            stand_in_sleep(1000);
    ncclResult_t result = enter_comm(__func__, comm);
    if (result != ncclSuccess)
        return result;
    result = (ncclResult_t)stand_in_enter(__func__, -1).error;
    if (result != ncclSuccess)
        return leave_comm(comm, result);
    comm->aborted = true;
    ncclComm_t child = comm->child;
    if (child)
        child->aborted = true;
    join_job(comm);
    return reclaim(comm);
}
