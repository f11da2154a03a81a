/* MPI's non-blocking calls, each polled until it is done. An error aborts the job. */
#include "race.h"

#include <mpi.h>

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows neither MPI_Test nor most of these calls */

static MPI_Comm world; /* a copy, as hocket has */

/* As hocket does. */
static void poll_until_done(MPI_Request *request)
{
    for (int done = 0; !done;)
        MPI_Test(request, &done, MPI_STATUS_IGNORE);
}

void peer_start(int rank, int size)
{
    (void)rank, (void)size;
    MPI_Request request;
    MPI_Comm_idup(MPI_COMM_WORLD, &world, &request);
    poll_until_done(&request);
}

void peer_run(const race_call *call)
{
    int whole = (int)call->whole, share = (int)call->share;
    MPI_Request request;
    switch (call->kind) {
    case ALLREDUCE:
        MPI_Iallreduce(call->in, call->out, whole, MPI_FLOAT, MPI_SUM, world, &request);
        break;
    case ALLGATHER:
        MPI_Iallgather(call->in, share, MPI_FLOAT, call->out, share, MPI_FLOAT, world, &request);
        break;
    case REDUCE_SCATTER:
        MPI_Ireduce_scatter_block(call->in, call->out, share, MPI_FLOAT, MPI_SUM, world, &request);
        break;
    case ALLTOALL:
        MPI_Ialltoall(call->in, share, MPI_FLOAT, call->out, share, MPI_FLOAT, world, &request);
        break;
    default:
        MPI_Ibcast(call->in, whole, MPI_FLOAT, 0, world, &request);
    }
    MPI_Wait(
        &request,
        MPI_STATUS_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker): it knows only some of these */
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */
