#include "race.h"

#include <mpi.h>

void peer_start(int rank, int size)
{
    (void)rank;
    (void)size;
}

/* MPI ends the job on any error by default. */
void peer_run(const race_call *call)
{
    int whole = (int)call->whole, share = (int)call->share;
    switch (call->kind) {
    case ALLREDUCE:
        MPI_Allreduce(call->in, call->out, whole, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        break;
    case ALLGATHER:
        MPI_Allgather(call->in, share, MPI_FLOAT, call->out, share, MPI_FLOAT, MPI_COMM_WORLD);
        break;
    case REDUCE_SCATTER:
        MPI_Reduce_scatter_block(call->in, call->out, share, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        break;
    case ALLTOALL:
        MPI_Alltoall(call->in, share, MPI_FLOAT, call->out, share, MPI_FLOAT, MPI_COMM_WORLD);
        break;
    default:
        MPI_Bcast(call->in, whole, MPI_FLOAT, 0, MPI_COMM_WORLD);
    }
}
