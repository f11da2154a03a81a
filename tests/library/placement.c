#include "placement.h"

#include <stdlib.h>
#include <string.h>

bool job_spans_hosts;

const char *placement_asked_for(void)
{
    const char *placement = getenv("TEST_HOSTS");
    return placement && *placement ? placement : NULL;
}

int placement_host_count(const char *placement, int size)
{
    if (strcmp(placement, OVER_TCP) == 0)
        return size;
    int count = 0;
    for (int rank = 0; rank < size && placement[rank]; rank++)
        count += strchr(placement, placement[rank]) == placement + rank;
    return count;
}

void placement_take(const char *placement, int rank, int size)
{
    unsetenv("HOCKET_TRANSPORT");
    unsetenv("HOCKET_HOST_ID");
    if (strcmp(placement, OVER_TCP) == 0)
        setenv("HOCKET_TRANSPORT", "tcp", 1);
    else if (strcmp(placement, ONE_HOST) != 0)
        setenv("HOCKET_HOST_ID", (char[]){placement[(size_t)rank % strlen(placement)], '\0'}, 1);
    job_spans_hosts = placement_host_count(placement, size) > 1;
}
