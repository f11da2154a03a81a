/* How much CPU this process may use. */
#ifndef HK_CORES_H
#define HK_CORES_H

#include <stdint.h>

enum { HK_CORE_WORDS = 8 }; /* cores past 512 share a bit, which is plenty for a host's ranks */

typedef struct hk_cores {
    uint64_t allowed[HK_CORE_WORDS];
    uint64_t machine; /* equal under one kernel */
    int32_t quota;    /* whole cores that the tightest cgroup grants; INT32_MAX without one */
} hk_cores;

void hk_cores_read(hk_cores *cores);
/* `groups` is laid out like /proc/self/cgroup, and `mount` like /sys/fs/cgroup. */
int32_t hk_cores_quota(const char *groups, const char *mount);
void hk_cores_merge(hk_cores *into, const hk_cores *other);
int hk_cores_allowed(const hk_cores *cores);

/* Starts to take a cache line away from its readers, ahead of a write to it. */
static inline void hk_claim_line(void *line)
{
#if defined(__x86_64__)
    __asm__ volatile("prefetchw %0" : : "m"(*(char *)line));
#else
    __builtin_prefetch(line, 1);
#endif
}

static inline void hk_cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

#endif
