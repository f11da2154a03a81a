/* Uses MPI and hocket side by side, starting hocket before MPI and again after it. */
#include <hocket.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static void require(hocket_status status)
{
    if (status != HOCKET_OK) {
        fprintf(stderr, "%s\n", hocket_last_error());
        exit(1);
    }
}

static int sum_of_ranks(hocket_comm *comm)
{
    int sum = hocket_rank(comm);
    require(hocket_allreduce(comm, &sum, &sum, 1, HOCKET_I32, HOCKET_SUM, NULL));
    return sum;
}

int main(int argc, char **argv)
{
    hocket_comm *before, *after;
    int rank, sum;
    require(hocket_init(NULL, &before));
    MPI_Init(&argc, &argv);
    require(hocket_init(NULL, &after));
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int first = sum_of_ranks(before);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();
    printf("ranks %d %d %d, sums %d %d %d\n", rank, hocket_rank(before), hocket_rank(after), sum, first,
           sum_of_ranks(after));
    hocket_destroy(before);
    hocket_destroy(after);
    return 0;
}
