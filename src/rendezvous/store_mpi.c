/* Under an MPI launcher: an allgather in the program's own MPI if that is running, or else through the
 * launcher. */
#include "base/error.h"
#include "rendezvous/launcher_mpi.h"
#include "rendezvous/store_kinds.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* MPI moves only while it is called, so the first tests come without a pause. */
enum { EAGER_TESTS = 1000 };

typedef struct mpi_store {
    hk_meeting_store base;
    hk_store_wait wait;
    hk_loaded_mpi mpi;
    void *MPI_Iallgather; /* its type depends on the family */
    int (*MPI_Test)(void *request, int *done, void *status);
} mpi_store;

typedef union mpi_request {
    int mpich;
    void *open_mpi;
} mpi_request;

static int start_allgather(const mpi_store *self, const void *own, void *all, int bytes, mpi_request *request)
{
    typedef int with_ints(const void *, int, int, void *, int, int, int, int *);
    typedef int with_pointers(const void *, int, void *, void *, int, void *, void *, void **);
    if (self->mpi.family == HK_MPICH_FAMILY)
        return ((with_ints *)self->MPI_Iallgather)(own, bytes, HK_MPICH_BYTE, all, bytes, HK_MPICH_BYTE,
                                                   HK_MPICH_COMM_WORLD, &request->mpich);
    void *byte = hk_open_mpi_handle(&self->mpi, "ompi_mpi_byte"),
         *world = hk_open_mpi_handle(&self->mpi, "ompi_mpi_comm_world");
    return ((with_pointers *)self->MPI_Iallgather)(own, bytes, byte, all, bytes, byte, world,
                                                   &request->open_mpi);
}

static hocket_status finish(const mpi_store *self, mpi_request request)
{
    long ignored[8]; /* room for an MPI_Status */
    hocket_status status = HOCKET_OK;
    for (hk_time pause = 0; !status; status = hk_store_pause(&self->wait, &pause)) {
        for (int i = 0, done = 0; i < EAGER_TESTS; i++) {
            int error = self->MPI_Test(&request, &done, ignored);
            if (error || done)
                return error ? hk_fail(HOCKET_ERR_SYSTEM, "MPI_Test failed with code %d", error) : HOCKET_OK;
        }
        pause = hk_earlier(pause, 2 * HK_MILLISECOND);
    }
    return status;
}

static hocket_status allgather(hk_meeting_store *store, const void *own, void *all, size_t bytes)
{
    mpi_store *self = (mpi_store *)store;
    size_t total = (size_t)self->mpi.size * bytes;
    char *records = malloc(total + bytes);
    if (!records)
        return hk_fail_errno("cannot allocate memory");
    memcpy(records + total, own, bytes);
    mpi_request request;
    int error = start_allgather(self, records + total, records, (int)bytes, &request);
    hocket_status status = error ? hk_fail(HOCKET_ERR_SYSTEM, "MPI_Iallgather failed with code %d", error)
                                 : finish(self, request);
    if (!status)
        memcpy(all, records, total);
    if (!status || error) /* a collective cannot be cancelled, so an unfinished one keeps its memory */
        free(records);
    return status;
}

static void close_store(hk_meeting_store *store)
{
    free(store);
}

static hocket_status use_running_mpi(const hk_store_request *request, const hk_loaded_mpi *mpi,
                                     hk_meeting_store **store)
{
    mpi_store *self = malloc(sizeof *self);
    if (!self)
        return hk_fail_errno("cannot allocate memory");
    *self = (mpi_store){
        .base = {.name = "MPI", .allgather = allgather, .close = close_store},
        .wait = hk_store_wait_for_ranks(request, "the other ranks in an allgather on MPI_COMM_WORLD"),
        .mpi = *mpi};
    if (!HK_LOAD(mpi->library, self, MPI_Iallgather) || !HK_LOAD(mpi->library, self, MPI_Test)) {
        free(self);
        return hk_fail(HOCKET_ERR_UNSUPPORTED, "this MPI is too old (%s); set HOCKET_STORE", dlerror());
    }
    *store = &self->base;
    return HOCKET_OK;
}

hocket_status hk_store_open_mpiexec(const hk_store_request *request, hk_meeting_store **store)
{
    const hk_launch *launch = request->launch;
    hocket_status status = hk_store_check_identity("mpiexec", launch->rank, launch->size,
                                                   request->settings->rank, request->settings->size);
    if (status)
        return status;
    hk_loaded_mpi mpi = hk_mpi_find();
    if (mpi.running && mpi.size == launch->size)
        return use_running_mpi(request, &mpi, store);
    if (launch->kind == HK_OPEN_MPI)
        return hk_store_open_pmix(request, store);
    if (mpi.family == HK_NO_MPI || mpi.family == HK_OPEN_MPI_FAMILY) /* which does not speak PMI-1 */
        return hk_store_open_pmi(request, store);
    return hk_refuse("the hosts can only find each other over a link that belongs to this program's MPI, "
                     "which %s; set HOCKET_STORE%s",
                     mpi.library ? "is not running" : "hocket cannot call",
                     mpi.library ? ", or call hocket_init between MPI_Init and MPI_Finalize" : "");
}
