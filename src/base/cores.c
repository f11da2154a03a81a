#include "base/cores.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Reads up to two numbers. A word such as "max", or a missing file, leaves 0. */
static void read_numbers(const char *folder, const char *name, long long numbers[2])
{
    char path[PATH_MAX + 32], line[64], *rest;
    numbers[0] = numbers[1] = 0;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    if (fgets(line, sizeof line, file)) {
        numbers[0] = strtoll(line, &rest, 10);
        numbers[1] = strtoll(rest, NULL, 10);
    }
    fclose(file);
}

static long long quota_of_folder(const char *folder)
{
    long long limit[2], period[2];
    read_numbers(folder, "cpu.max", limit);
    if (limit[0] > 0 && limit[1] > 0)
        return limit[0] / limit[1];
    read_numbers(folder, "cpu.cfs_quota_us", limit);
    read_numbers(folder, "cpu.cfs_period_us", period);
    return limit[0] > 0 && period[0] > 0 ? limit[0] / period[0] : INT32_MAX;
}

int32_t hk_cores_quota(const char *groups, const char *mount)
{
    long long tightest = INT32_MAX;
    FILE *file = fopen(groups, "re");
    if (!file)
        return INT32_MAX;
    char line[PATH_MAX / 2], folder[PATH_MAX], controllers[sizeof line + 2];
    while (fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        const char *names = strsep(&rest, ":");
        if (!rest)
            continue;
        snprintf(controllers, sizeof controllers, ",%s,", names);
        if (*names && !strstr(controllers, ",cpu,"))
            continue;
        rest[strcspn(rest, "\n")] = '\0';
        /* Every ancestor limits us too, and in a container only the top one is visible. */
        for (char *cut = rest + strlen(rest); cut; cut = strrchr(rest, '/')) {
            *cut = '\0';
            snprintf(folder, sizeof folder, "%s%s%s", mount, *names ? "/cpu" : "", rest);
            long long quota = quota_of_folder(folder);
            tightest = quota < tightest ? quota : tightest;
        }
    }
    fclose(file);
    return (int32_t)tightest;
}

static uint64_t read_boot_id(void)
{
    uint64_t id = 0;
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    for (int letter; file && (letter = getc(file)) != EOF;)
        id = id * 131 + (uint64_t)letter;
    if (file)
        fclose(file);
    return id;
}

void hk_cores_read(hk_cores *cores)
{
    uint64_t mask[128];
    if (sched_getaffinity(0, sizeof mask, (cpu_set_t *)mask) != 0)
        memset(mask, 0xff, sizeof mask);
    memset(cores, 0, sizeof *cores);
    for (size_t word = 0; word < sizeof mask / sizeof *mask; word++)
        cores->allowed[word % HK_CORE_WORDS] |= mask[word];
    cores->machine = read_boot_id();
    cores->quota = hk_cores_quota("/proc/self/cgroup", "/sys/fs/cgroup");
}

void hk_cores_merge(hk_cores *into, const hk_cores *other)
{
    for (int i = 0; i < HK_CORE_WORDS; i++)
        into->allowed[i] |= other->allowed[i];
    if (other->quota < into->quota)
        into->quota = other->quota;
}

int hk_cores_allowed(const hk_cores *cores)
{
    int count = 0;
    for (int i = 0; i < HK_CORE_WORDS; i++)
        count += __builtin_popcountll(cores->allowed[i]);
    return count;
}
