/* Finds the records of a living process. It takes no part, so it may be frozen. */
#include "engine/record.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

void hk_record_scan_memory(int memory, hk_record_visitor *visit, void *context)
{
    enum { MOST_RECORDS = 1 << 13 };
    /* Memory that shrank under the mapping would raise SIGBUS. */
    int seals = fcntl(memory, F_GET_SEALS);
    struct stat facts;
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(memory, &facts) != 0)
        return;
    for (off_t i = 0; i < facts.st_size / HK_RECORD_STRIDE && i < MOST_RECORDS; i++) {
        hk_record *live = mmap(NULL, sizeof *live, PROT_READ, MAP_SHARED, memory, i * HK_RECORD_STRIDE);
        if (live == MAP_FAILED)
            return;
        visit(context, live);
        munmap(live, sizeof *live);
    }
}

bool hk_record_scan_process(int pid, hk_record_visitor *visit, void *context)
{
    static const char wanted[] = "/memfd:" HK_RECORD_MEMORY_NAME " (deleted)";
    char path[32], target[sizeof wanted];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *descriptors = opendir(path);
    if (!descriptors)
        return false;
    for (const struct dirent *entry; (entry = readdir(descriptors)) != NULL;) {
        ssize_t length = readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target);
        if (length != sizeof wanted - 1 || memcmp(target, wanted, sizeof wanted - 1) != 0)
            continue;
        int memory = openat(dirfd(descriptors), entry->d_name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
        if (memory >= 0) {
            hk_record_scan_memory(memory, visit, context);
            close(memory);
        }
    }
    closedir(descriptors);
    return true;
}

bool hk_record_is_frozen(int pid)
{
    char path[32], facts[128] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    const char *name_end = read(file, facts, sizeof facts - 1) > 0 ? strrchr(facts, ')') : NULL;
    close(file);
    return name_end && name_end[1] && (name_end[2] == 'T' || name_end[2] == 't');
}
