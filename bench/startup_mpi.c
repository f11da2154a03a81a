/* startup_hocket.c in MPI, which ends the job on any error by default. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    int rank, count = 1;
    MPI_Init(&argc, &argv);
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        printf("%d\n", count);
    return MPI_Finalize();
}
