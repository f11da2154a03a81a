#ifndef CLI_CLOCK_H
#define CLI_CLOCK_H

#include <limits.h>
#include <time.h>

static inline double clock_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* A timeout for poll(), rounded up so that the caller does not wake just short of its deadline. */
static inline int poll_milliseconds(double seconds)
{
    if (seconds <= 0)
        return 0;
    return seconds * 1000 < INT_MAX - 1 ? (int)(seconds * 1000) + 1 : INT_MAX;
}

#endif
