#include "engine/record_memory.h"

#include "base/descriptor.h"

#include <fcntl.h>
#include <hocket.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SLOTS = 2 * HOCKET_MAX_COMMS }; /* a communicator has a second record while it starts */

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct shelf {
    int memory; /* open while `capacity` is not 0 */
    int capacity, count;
    bool taken[SLOTS];
} shelf;

static void forget_in_child(void)
{
    mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    memset(&shelf, 0, sizeof shelf);
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

static bool open_memory(void)
{
    shelf.memory = hk_descriptor_keep(memfd_create(HK_RECORD_MEMORY_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (shelf.memory < 0)
        return false;
    fchmod(shelf.memory, S_IRUSR | S_IWUSR);
    fcntl(shelf.memory, F_ADD_SEALS, F_SEAL_SHRINK);
    return true;
}

static bool grow(void)
{
    off_t bytes = (off_t)(shelf.capacity + 1) * HK_RECORD_STRIDE;
    struct rlimit limit; /* going past it would raise SIGXFSZ */
    if (shelf.capacity == SLOTS || (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < (rlim_t)bytes) ||
        (!shelf.capacity && !open_memory()))
        return false;
    bool grown = ftruncate(shelf.memory, bytes) == 0;
    shelf.capacity += grown;
    if (!shelf.capacity)
        hk_descriptor_close(&shelf.memory);
    return grown;
}

static void release(int slot)
{
    pthread_mutex_lock(&mutex);
    shelf.taken[slot] = false;
    if (--shelf.count == 0) {
        hk_descriptor_close(&shelf.memory);
        shelf.capacity = 0;
    }
    pthread_mutex_unlock(&mutex);
}

static void *map_shared(int *slot)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&mutex);
    for (*slot = 0; *slot < shelf.capacity && shelf.taken[*slot];)
        ++*slot;
    bool found = *slot < shelf.capacity || grow();
    int memory = shelf.memory;
    if (found) {
        shelf.taken[*slot] = true;
        shelf.count++;
    }
    pthread_mutex_unlock(&mutex);
    if (!found)
        return MAP_FAILED;
    void *record = mmap(NULL, sizeof(hk_record), PROT_READ | PROT_WRITE, MAP_SHARED, memory,
                        (off_t)*slot * HK_RECORD_STRIDE);
    if (record == MAP_FAILED)
        release(*slot);
    return record;
}

hk_record *hk_record_memory_take(int *slot)
{
    void *record = map_shared(slot);
    if (record == MAP_FAILED) {
        *slot = -1;
        record = mmap(NULL, sizeof(hk_record), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
    if (record == MAP_FAILED)
        return NULL;
    madvise(record, sizeof(hk_record), MADV_DONTFORK);
    return record;
}

void hk_record_memory_give_back(hk_record *record, int slot)
{
    __atomic_store_n(&record->head.state, HK_RECORD_HIDDEN, __ATOMIC_SEQ_CST);
    if (slot >= 0 && madvise(record, sizeof *record, MADV_REMOVE) != 0)
        memset(record, 0, sizeof *record);
    munmap(record, sizeof *record);
    if (slot >= 0)
        release(slot);
}

void hk_record_memory_scan(hk_record_visitor *visit, void *context)
{
    pthread_mutex_lock(&mutex);
    if (shelf.capacity)
        hk_record_scan_memory(shelf.memory, visit, context);
    pthread_mutex_unlock(&mutex);
}
