#include "memory_store.h"

#include "library/job.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { MOST_KEYS = 128, MOST_RANKS = 16, VALUE_BYTES = 512 };

typedef struct entry {
    char key[128], value[VALUE_BYTES];
} entry;

static struct {
    atomic_flag lock;
    entry entries[MOST_KEYS];
    char gathered[MOST_RANKS * VALUE_BYTES];
} * shared;

static int requests, own_rank, rank_count;

__attribute__((constructor)) static void map_shared(void)
{
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

static entry *find(const char *key)
{
    for (entry *at = shared->entries; at < shared->entries + MOST_KEYS; at++)
        if (strcmp(at->key, key) == 0)
            return at;
    return NULL;
}

static entry *lock_and_find(const char *key)
{
    requests++;
    while (atomic_flag_test_and_set(&shared->lock))
        job_sleep(0.0001);
    return find(key);
}

static void put(entry *found, const char *key, const char *value)
{
    found = found ? found : find("");
    CHECK(found && strlen(key) < sizeof found->key && strlen(value) < sizeof found->value);
    snprintf(found->key, sizeof found->key, "%s", key);
    snprintf(found->value, sizeof found->value, "%s", value);
}

static int store_set(void *context, const char *key, const char *value)
{
    (void)context;
    put(lock_and_find(key), key, value);
    atomic_flag_clear(&shared->lock);
    return 0;
}

static int store_replace(void *context, const char *key, const char *expected, const char *value)
{
    (void)context;
    entry *found = lock_and_find(key);
    bool matches = strcmp(found ? found->value : "", expected) == 0;
    if (matches)
        put(found, key, value);
    atomic_flag_clear(&shared->lock);
    return matches;
}

static int store_get(void *context, const char *key, char *value, size_t capacity)
{
    (void)context;
    const entry *found = lock_and_find(key);
    if (found)
        snprintf(value, capacity, "%s", found->value);
    atomic_flag_clear(&shared->lock);
    return found != NULL;
}

static void store_remove(void *context, const char *key)
{
    (void)context;
    entry *found = lock_and_find(key);
    if (found)
        found->key[0] = '\0';
    atomic_flag_clear(&shared->lock);
}

void memory_store_clear(void)
{
    memset(shared, 0, sizeof *shared);
}

const hocket_store *memory_store(bool can_remove)
{
    static hocket_store store = {
        .struct_size = sizeof store, .set = store_set, .get = store_get, .replace = store_replace};
    store.remove = can_remove ? store_remove : NULL;
    return &store;
}

int memory_store_count_keys(void)
{
    int count = 0;
    for (int i = 0; i < MOST_KEYS; i++)
        count += shared->entries[i].key[0] != '\0';
    return count;
}

int memory_store_count_requests(void)
{
    return requests;
}

static int allgather(void *context, const void *own, void *all, size_t bytes)
{
    (void)context;
    CHECK(bytes <= VALUE_BYTES && rank_count <= MOST_RANKS);
    memcpy(shared->gathered + bytes * (size_t)own_rank, own, bytes);
    job_meet();
    memcpy(all, shared->gathered, bytes * (size_t)rank_count);
    job_meet();
    return 0;
}

void memory_store_use_allgather(hocket_config *config, int rank, int size)
{
    own_rank = rank;
    rank_count = size;
    config->allgather = allgather;
}
