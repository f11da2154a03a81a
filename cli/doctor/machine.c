/* Versions, the operating system and its limits. */
#include "doctor/machine.h"

#include <dlfcn.h>
#include <hwloc.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { LINE_BYTES = 1024 };

/* What follows `key` and its separator on the first line that starts with it, or NULL. */
static const char *read_entry(const char *path, const char *key, char line[LINE_BYTES])
{
    FILE *file = fopen(path, "re");
    char *value = NULL;
    while (file && !value && fgets(line, LINE_BYTES, file))
        if (strncmp(line, key, strlen(key)) == 0) {
            value = line + strlen(key);
            value += strspn(value, " \t:=\"");
            value[strcspn(value, "\"\n")] = '\0';
        }
    if (file)
        fclose(file);
    for (char *tab = value; tab && (tab = strchr(tab, '\t'));)
        *tab = ' ';
    return value;
}

static void add_entry(fact_list *facts, const char *topic, const char *name, const char *path,
                      const char *key)
{
    char line[LINE_BYTES];
    const char *value = read_entry(path, key, line);
    if (value)
        facts_add_value(facts, topic, name, value, NULL);
}

static void survey_versions(fact_list *facts)
{
    char words[PATH_MAX];
    snprintf(words, sizeof words, "%d.%d.%d", HOCKET_VERSION_MAJOR, HOCKET_VERSION_MINOR,
             HOCKET_VERSION_PATCH);
    facts_add_value(facts, "versions", "command", words, NULL);
    Dl_info library;
    if (dladdr(hocket_version(), &library) && realpath(library.dli_fname, words))
        facts_add_value(facts, "versions", "library_file", words, NULL);
    facts_add_value(facts, "versions", "hwloc", HWLOC_VERSION, "as built against");
    if (confstr(_CS_GNU_LIBC_VERSION, words, sizeof words) > 0)
        facts_add_value(facts, "versions", "libc", words, NULL);
}

void survey_system(fact_list *facts)
{
    survey_versions(facts);
    struct utsname names;
    if (uname(&names) == 0) {
        facts_add_value(facts, "system", "host", names.nodename, NULL);
        facts_add_value(facts, "system", "kernel", names.release, NULL);
        facts_add_value(facts, "system", "architecture", names.machine, NULL);
    }
    add_entry(facts, "system", "distribution", "/etc/os-release", "PRETTY_NAME");
    add_entry(facts, "system", "memory", "/proc/meminfo", "MemTotal");
    add_entry(facts, "system", "memory_available", "/proc/meminfo", "MemAvailable");
    add_entry(facts, "system", "load", "/proc/loadavg", "");
    add_entry(facts, "cpu", "model", "/proc/cpuinfo", "model name");
    add_entry(facts, "cpu", "affinity", "/proc/self/status", "Cpus_allowed_list");
    add_entry(facts, "cpu", "online", "/sys/devices/system/cpu/online", "");
}

static void add_limit(fact_list *facts, const char *name, unsigned long long limit, const char *detail)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%llu", limit);
    /* cgroup v1 writes no limit as a number just short of the largest. */
    facts_add_value(facts, "limits", name, limit > LLONG_MAX / 2 ? "unlimited" : digits, detail);
}

/* Every ancestor of our group limits us too. `files` are those of cgroup v2 and v1. */
static unsigned long long tightest_cgroup_limit(const char *controller, const char *const files[2])
{
    unsigned long long tightest = ULLONG_MAX;
    char line[LINE_BYTES], path[2 * LINE_BYTES], entry[LINE_BYTES];
    FILE *groups = fopen("/proc/self/cgroup", "re");
    while (groups && fgets(line, sizeof line, groups)) {
        char *group = line;
        strsep(&group, ":");
        const char *names = strsep(&group, ":");
        if (!group || (*names && strcmp(names, controller) != 0))
            continue;
        for (char *cut = group + strcspn(group, "\n"); cut; cut = strrchr(group, '/')) {
            *cut = '\0';
            snprintf(path, sizeof path, "/sys/fs/cgroup/%s%s/%s", names, group, files[*names != '\0']);
            const char *value = read_entry(path, "", entry);
            unsigned long long limit = value ? strtoull(value, NULL, 10) : 0;
            if (limit && limit < tightest)
                tightest = limit;
        }
    }
    if (groups)
        fclose(groups);
    return tightest;
}

void survey_limits(fact_list *facts)
{
    static const struct {
        const char *name;
        int resource;
        const char *detail;
    } limits[] = {{"processes", RLIMIT_NPROC, "ulimit -u"},
                  {"address_space", RLIMIT_AS, "bytes; ulimit -v"},
                  {"file_size", RLIMIT_FSIZE, "bytes; ulimit -f"},
                  {"locked_memory", RLIMIT_MEMLOCK, "bytes; ulimit -l"},
                  {"stack", RLIMIT_STACK, "bytes; ulimit -s"}};
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        add_limit(facts, "descriptors", limit.rlim_cur, "ulimit -n");
        add_limit(facts, "descriptors_hard", limit.rlim_max, "ulimit -Hn");
    }
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++)
        if (getrlimit(limits[i].resource, &limit) == 0)
            add_limit(facts, limits[i].name, limit.rlim_cur, limits[i].detail);
    add_limit(facts, "cgroup_memory",
              tightest_cgroup_limit("memory", (const char *const[]){"memory.max", "memory.limit_in_bytes"}),
              "bytes");
    add_limit(facts, "cgroup_tasks",
              tightest_cgroup_limit("pids", (const char *const[]){"pids.max", "pids.max"}), NULL);
    struct statvfs shm;
    if (statvfs("/dev/shm", &shm) == 0)
        add_limit(facts, "dev_shm_free", (unsigned long long)shm.f_bavail * shm.f_frsize,
                  "bytes; used only where memfd_create is forbidden");
    add_entry(facts, "limits", "listen_backlog", "/proc/sys/net/core/somaxconn", "");
    add_entry(facts, "limits", "ephemeral_ports", "/proc/sys/net/ipv4/ip_local_port_range", "");
}
