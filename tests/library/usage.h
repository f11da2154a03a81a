/* What this process holds, as the kernel sees it. */
#ifndef TEST_USAGE_H
#define TEST_USAGE_H

#include <stddef.h>

/* Entries of a folder whose names contain `part`; "" counts all. */
int count_entries(const char *folder, const char *part);
int count_descriptors(void);
int count_threads(void);

typedef struct mappings {
    int count;
    size_t bytes;
} mappings;

/* Of files whose paths contain `part`. */
mappings mappings_of(const char *part);
/* Of memfds whose names begin with "hocket". */
mappings library_mappings(void);
/* Of the whole machine. */
size_t shared_memory_in_use(void);
/* Of all threads. */
double cpu_seconds(void);

#endif
