#include "usage.h"

#include "job.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

int count_entries(const char *folder, const char *part)
{
    DIR *listing = opendir(folder);
    CHECK(listing);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(listing)) != NULL;)
        count += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
                 strstr(entry->d_name, part) != NULL;
    closedir(listing);
    return count;
}

int count_descriptors(void)
{
    return count_entries("/proc/self/fd", "");
}

int count_threads(void)
{
    return count_entries("/proc/self/task", "");
}

mappings mappings_of(const char *part)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    mappings found = {0};
    for (char line[1024]; fgets(line, sizeof line, maps);) {
        if (!strstr(line, part))
            continue;
        char *dash;
        size_t start = strtoull(line, &dash, 16);
        found.bytes += strtoull(dash + 1, NULL, 16) - start;
        found.count++;
    }
    fclose(maps);
    return found;
}

mappings library_mappings(void)
{
    return mappings_of("memfd:hocket");
}

size_t shared_memory_in_use(void)
{
    static const char FIELD[] = "Shmem:";
    FILE *facts = fopen("/proc/meminfo", "r");
    CHECK(facts);
    for (char line[256]; fgets(line, sizeof line, facts);) {
        if (strncmp(line, FIELD, strlen(FIELD)) == 0) {
            fclose(facts);
            return strtoull(line + strlen(FIELD), NULL, 10) * KIB;
        }
    }
    FAIL("/proc/meminfo has no %s", FIELD);
}

double cpu_seconds(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec * 1e-9;
}
