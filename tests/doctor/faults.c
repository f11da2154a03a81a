/* Preloaded into `hocket doctor`, this makes the library, hwloc or the system go wrong as TEST_FAULT says. */
#include <dlfcn.h>
#include <errno.h>
#include <hocket.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

int hwloc_topology_load(void *topology);

static bool fault_is(const char *name)
{
    const char *fault = getenv("TEST_FAULT");
    return fault && strcmp(fault, name) == 0;
}

static bool strikes(const char *name, const hocket_comm *comm)
{
    return fault_is(name) && hocket_rank(comm) == 1;
}

/* One bit of the last element, and only of a large message. */
static hocket_status spoil(const char *name, const hocket_comm *comm, void *out, size_t count,
                           hocket_status status)
{
    if (strikes(name, comm) && count > 1000)
        ((unsigned char *)out)[(count - 1) * sizeof(float)] ^= 1;
    return status;
}

hocket_status hocket_allreduce(hocket_comm *comm, const void *in, void *out, size_t count, hocket_dtype dtype,
                               hocket_op op, const hocket_opts *opts)
{
    if (strikes("crash", comm))
        raise(SIGKILL);
    if (strikes("freeze", comm) || fault_is("freeze_all"))
        raise(SIGSTOP);
    if (strikes("mismatch", comm))
        count--;
    if (fault_is("does_nothing"))
        return HOCKET_OK;
    return spoil("allreduce", comm, out, count,
                 REAL(hocket_allreduce)(comm, in, out, count, dtype, op, opts));
}

hocket_status hocket_reduce_scatter(hocket_comm *comm, const void *in, void *out, size_t count_per_rank,
                                    hocket_dtype dtype, hocket_op op, const hocket_opts *opts)
{
    return spoil("reduce_scatter", comm, out, count_per_rank,
                 REAL(hocket_reduce_scatter)(comm, in, out, count_per_rank, dtype, op, opts));
}

hocket_status hocket_broadcast(hocket_comm *comm, void *buffer, size_t count, hocket_dtype dtype, int root,
                               const hocket_opts *opts)
{
    return spoil("broadcast", comm, buffer, count,
                 REAL(hocket_broadcast)(comm, buffer, count, dtype, root, opts));
}

hocket_status hocket_allgather(hocket_comm *comm, const void *in, void *out, size_t count_per_rank,
                               hocket_dtype dtype, const hocket_opts *opts)
{
    return spoil("allgather", comm, out, count_per_rank * (size_t)hocket_size(comm),
                 REAL(hocket_allgather)(comm, in, out, count_per_rank, dtype, opts));
}

hocket_status hocket_alltoall(hocket_comm *comm, const void *in, void *out, size_t count_per_rank,
                              hocket_dtype dtype, const hocket_opts *opts)
{
    return spoil("alltoall", comm, out, count_per_rank * (size_t)hocket_size(comm),
                 REAL(hocket_alltoall)(comm, in, out, count_per_rank, dtype, opts));
}

hocket_status hocket_batch(hocket_comm *comm, const hocket_transfer *transfers, size_t count,
                           const hocket_opts *opts)
{
    return spoil("receive", comm, transfers[count - 1].buffer, transfers[count - 1].count,
                 REAL(hocket_batch)(comm, transfers, count, opts));
}

const char *hocket_version(void)
{
    return fault_is("other_release") ? "0.0.9" : REAL(hocket_version)();
}

int hwloc_topology_load(void *topology)
{
    if (fault_is("hwloc_hangs"))
        raise(SIGSTOP);
    if (fault_is("hwloc_crashes"))
        raise(SIGKILL);
    errno = EINVAL;
    return fault_is("hwloc_fails") ? -1 : REAL(hwloc_topology_load)(topology);
}

pid_t fork(void)
{
    if (!fault_is("no_processes"))
        return REAL(fork)();
    errno = EAGAIN;
    return -1;
}

int memfd_create(const char *name, unsigned flags)
{
    if (!fault_is("no_memory"))
        return REAL(memfd_create)(name, flags);
    errno = ENOMEM;
    return -1;
}
