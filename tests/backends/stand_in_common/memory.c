/* A block has two addresses: the device's, which is mapped with no access, and the one through which the
 * stand-ins reach it. Its pages lie in one memfd for each process, which other processes open through /proc.
 */
#include "stand_in.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ALIGNMENT 256
#define DEVICE_BYTES ((size_t)16 << 30)
#define RUBBISH_BYTES ((size_t)4 << 20) /* filling more would only cost time */
#define HANDLE_MARK 0x69706321

typedef struct entry {
    struct entry *next;
    stand_in_block block;
    char *pages;
    stand_in_handle handle;
} entry;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static entry *entries;
static struct {
    pid_t pid;
    int descriptor;
    size_t used;
} arena;

static size_t span_of(size_t bytes)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return (ALIGNMENT + bytes + page - 1) / page * page;
}

static void *map_block(const stand_in_handle *handle, int descriptor, stand_in_block block, int sharing)
{
    size_t span = span_of(block.bytes);
    char *pages = mmap(NULL, span, PROT_READ | PROT_WRITE, sharing, descriptor, (off_t)handle->offset);
    if (pages == MAP_FAILED)
        return NULL;
    char *forbidden = mmap(NULL, span + 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (forbidden == MAP_FAILED) {
        munmap(pages, span);
        return NULL;
    }
    if (!block.imported)
        memset(pages + ALIGNMENT, 0xa5, block.bytes < RUBBISH_BYTES ? block.bytes : RUBBISH_BYTES);
    block.address = forbidden + ALIGNMENT;
    entry *added = stand_in_new(sizeof *added);
    pthread_mutex_lock(&lock);
    *added = (entry){entries, block, pages, *handle};
    entries = added;
    pthread_mutex_unlock(&lock);
    return block.address;
}

void *stand_in_allocate(int device, size_t bytes)
{
    if (bytes > DEVICE_BYTES)
        return NULL;
    pthread_mutex_lock(&lock);
    if (arena.pid != getpid()) {
        arena.pid = getpid();
        arena.descriptor = memfd_create("stand-in", MFD_CLOEXEC);
        arena.used = 0;
    }
    stand_in_handle handle = {arena.pid, arena.descriptor, device, HANDLE_MARK, arena.used, bytes};
    arena.used += span_of(bytes);
    bool has_room = ftruncate(arena.descriptor, (off_t)arena.used) == 0;
    pthread_mutex_unlock(&lock);
    stand_in_block block = {.bytes = bytes, .device = device};
    return has_room ? map_block(&handle, handle.descriptor, block, MAP_SHARED) : NULL;
}

static entry **place_of(const void *address)
{
    entry **place = &entries;
    for (; *place; place = &(*place)->next) {
        const stand_in_block *block = &(*place)->block;
        if (address == block->address || (uintptr_t)address - (uintptr_t)block->address < block->bytes)
            break;
    }
    return place;
}

static bool look_up(const void *address, entry *found)
{
    pthread_mutex_lock(&lock);
    const entry *held = *place_of(address);
    if (held)
        *found = *held;
    pthread_mutex_unlock(&lock);
    return held != NULL;
}

bool stand_in_free(void *address)
{
    pthread_mutex_lock(&lock);
    entry **place = place_of(address);
    entry *freed = *place && (*place)->block.address == address ? *place : NULL;
    if (freed)
        *place = freed->next;
    pthread_mutex_unlock(&lock);
    if (!freed)
        return false;
    size_t span = span_of(freed->block.bytes);
    munmap(freed->pages, span);
    if (freed->handle.pid == getpid() && !freed->block.imported)
        fallocate(freed->handle.descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  (off_t)freed->handle.offset, (off_t)span);
    free(freed);
    return true;
}

bool stand_in_find(const void *address, stand_in_block *block)
{
    entry found;
    if (!look_up(address, &found))
        return false;
    *block = found.block;
    return true;
}

void *stand_in_reach(const void *address, size_t bytes, int device)
{
    entry found;
    if (!look_up(address, &found) || (device != STAND_IN_ANY_DEVICE && device != found.block.device))
        return NULL;
    size_t offset = (uintptr_t)address - (uintptr_t)found.block.address;
    return bytes <= found.block.bytes - offset ? found.pages + ALIGNMENT + offset : NULL;
}

int stand_in_live_blocks(void)
{
    int count = 0;
    pthread_mutex_lock(&lock);
    for (const entry *each = entries; each; each = each->next)
        count++;
    pthread_mutex_unlock(&lock);
    return count;
}

bool stand_in_export(const void *address, stand_in_handle *handle)
{
    entry found;
    if (!look_up(address, &found) || found.block.imported)
        return false;
    *handle = found.handle;
    return true;
}

void *stand_in_import(const stand_in_handle *handle, int device, bool detached)
{
    if (handle->mark != HANDLE_MARK)
        return NULL;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", handle->pid, handle->descriptor);
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0)
        return NULL;
    stand_in_block block = {.bytes = handle->bytes, .device = device, .imported = true};
    void *address = map_block(handle, descriptor, block, detached ? MAP_PRIVATE : MAP_SHARED);
    close(descriptor);
    return address;
}
