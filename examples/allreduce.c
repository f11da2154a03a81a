#include <hocket.h>
#include <stdio.h>

int main(void)
{
    hocket_comm *comm;
    if (hocket_init(NULL, &comm) != HOCKET_OK) {
        fprintf(stderr, "%s\n", hocket_last_error());
        return 1;
    }
    float values[2] = {1, (float)hocket_rank(comm)};
    hocket_status status = hocket_allreduce(comm, values, values, 2, HOCKET_F32, HOCKET_SUM, NULL);
    if (status == HOCKET_OK)
        printf("rank %d: %g ranks, whose numbers add up to %g\n", hocket_rank(comm), values[0], values[1]);
    else
        fprintf(stderr, "%s\n", hocket_last_error());
    hocket_destroy(comm);
    return status != HOCKET_OK;
}
