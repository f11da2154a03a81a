/* Uses MPI and hocket side by side, starting hocket "before" or "after" MPI, and once more after it. */
#include <hocket.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
    hocket_comm *older, *newer;
    int rank, sum;
    int hocket_first = argc == 2 && strcmp(argv[1], "before") == 0;
    if (hocket_first)
        require(hocket_init(NULL, &older));
    MPI_Init(&argc, &argv);
    if (!hocket_first)
        require(hocket_init(NULL, &older));
    require(hocket_init(NULL, &newer));
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int first = sum_of_ranks(older);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();
    printf("ranks %d %d %d, sums %d %d %d\n", rank, hocket_rank(older), hocket_rank(newer), sum, first,
           sum_of_ranks(newer));
    hocket_destroy(older);
    hocket_destroy(newer);
    return 0;
}
