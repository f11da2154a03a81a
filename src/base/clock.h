/* Time is whole nanoseconds, so that no wait depends on the caller's floating-point mode. */
#ifndef HK_CLOCK_H
#define HK_CLOCK_H

#include <stdint.h>
#include <time.h>

typedef int64_t hk_time;

#define HK_MICROSECOND ((hk_time)1000)
#define HK_MILLISECOND (1000 * HK_MICROSECOND)
#define HK_SECOND (1000 * HK_MILLISECOND)
/* 73 years: it never passes, and can still be added to a time. */
#define HK_FOREVER (INT64_MAX / 4)
/* How often a sleeping waiter looks for dead peers and calls the interrupt hook. */
#define HK_TICK (40 * HK_MILLISECOND)

static inline hk_time hk_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * HK_SECOND + now.tv_nsec;
}

/* The same clock, a few milliseconds behind, and several times quicker to read. */
static inline hk_time hk_coarse_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * HK_SECOND + now.tv_nsec;
}

static inline hk_time hk_now_utc(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * HK_SECOND + now.tv_nsec;
}

static inline hk_time hk_earlier(hk_time a, hk_time b)
{
    return a < b ? a : b;
}

/* Rounds up, so that no positive time becomes 0, which means "unset". */
static inline hk_time hk_from_seconds(double seconds)
{
    return seconds >= 2e9 ? HK_FOREVER : (hk_time)(seconds * 1e9) + (seconds > 0 && seconds < 1e-9);
}

static inline double hk_to_seconds(hk_time span)
{
    return (double)span / 1e9;
}

static inline struct timespec hk_to_timespec(hk_time span)
{
    return span <= 0 ? (struct timespec){0} : (struct timespec){span / HK_SECOND, span % HK_SECOND};
}

/* How much of the gap between two looks at the clock, which come at least every tick, the process was
 * stopped for. That is no waiting: after Ctrl-Z its peers have had no time either. */
static inline hk_time hk_time_stopped(hk_time last, hk_time now)
{
    return now - last > HK_SECOND ? now - last - HK_TICK : 0;
}

/* When a wait gets its one warning. */
static inline hk_time hk_warning_delay(hk_time timeout)
{
    return hk_earlier(timeout / 10, 30 * HK_SECOND);
}

#endif
