/* What a communicator costs its host: shared memory after large calls, and CPU while waiting 10 s. */
#include <hocket.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { BYTES = 64 << 20, LATE_SECONDS = 10 };

static void require(hocket_status status)
{
    if (status != HOCKET_OK) {
        fprintf(stderr, "footprint: %s\n", hocket_last_error());
        exit(1);
    }
}

static double seconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double mapped_mebibytes(void)
{
    unsigned long total = 0;
    char line[512], *end;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (maps && fgets(line, sizeof line, maps)) {
        unsigned long start = strtoul(line, &end, 16);
        if (strstr(line, "memfd:hocket"))
            total += strtoul(end + 1, NULL, 16) - start;
    }
    if (maps)
        fclose(maps);
    return (double)total / (1 << 20);
}

int main(void)
{
    hocket_comm *comm;
    require(hocket_init(NULL, &comm));
    int rank = hocket_rank(comm), size = hocket_size(comm);
    char *buffer = calloc(BYTES, 1);
    if (!buffer)
        return 1;
    require(hocket_allreduce(comm, buffer, buffer, BYTES, HOCKET_U8, HOCKET_SUM, NULL));
    require(hocket_alltoall(comm, buffer, buffer, BYTES / size, HOCKET_U8, NULL));
    free(buffer);

    double cpu = seconds(CLOCK_PROCESS_CPUTIME_ID), start = seconds(CLOCK_MONOTONIC);
    if (rank == size - 1)
        sleep(LATE_SECONDS);
    require(hocket_barrier(comm, NULL));
    double share = (seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu) / (seconds(CLOCK_MONOTONIC) - start);
    require(hocket_allreduce(comm, &share, &share, 1, HOCKET_F64, HOCKET_MAX, NULL));
    if (rank == 0)
        printf("%d ranks: %.2f MiB of shared memory a rank; the busiest waiter used %.2f%% of a core over %d "
               "s\n",
               size, mapped_mebibytes() / size, 100 * share, LATE_SECONDS);
    hocket_destroy(comm);
    return 0;
}
