/* The least that a job does: start, one allreduce, end. startup_mpi.c is the same in MPI. */
#include <hocket.h>
#include <stdio.h>

int main(void)
{
    hocket_comm *comm;
    int count = 1;
    if (hocket_init(NULL, &comm) || hocket_allreduce(comm, &count, &count, 1, HOCKET_I32, HOCKET_SUM, NULL)) {
        fprintf(stderr, "%s\n", hocket_last_error());
        return 1;
    }
    if (hocket_rank(comm) == 0)
        printf("%d\n", count);
    return hocket_destroy(comm) != HOCKET_OK;
}
