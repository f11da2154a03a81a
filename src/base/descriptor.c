#include "base/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

unsigned hk_fork_count;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int *kept;
static size_t kept_count, kept_capacity;

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

static void drop_all_in_child(void)
{
    hk_fork_count++;
    while (kept_count)
        close(kept[--kept_count]);
    unlock();
}

static void watch_forks(void)
{
    pthread_atfork(lock, unlock, drop_all_in_child);
}

void hk_descriptors_init(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
}

int hk_descriptor_keep(int descriptor)
{
    /* In a program that closed stderr, its prints and our log would land in whatever took that number. */
    if (descriptor >= 0 && descriptor <= STDERR_FILENO) {
        int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        close(descriptor);
        descriptor = moved;
    }
    if (descriptor < 0)
        return -1;
    lock();
    if (kept_count == kept_capacity) {
        int *grown = realloc(kept, (2 * kept_capacity + 16) * sizeof *kept);
        if (!grown) {
            unlock();
            close(descriptor);
            errno = ENOMEM;
            return -1;
        }
        kept = grown;
        kept_capacity = 2 * kept_capacity + 16;
    }
    kept[kept_count++] = descriptor;
    unlock();
    return descriptor;
}

void hk_descriptor_close(int *descriptor)
{
    if (*descriptor < 0)
        return;
    int saved = errno;
    lock();
    for (size_t i = 0; i < kept_count; i++)
        if (kept[i] == *descriptor) {
            kept[i] = kept[--kept_count];
            break;
        }
    close(*descriptor);
    unlock();
    *descriptor = -1;
    errno = saved;
}

bool hk_is_shortage(int error)
{
    return error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS;
}

bool hk_is_forbidden(int error)
{
    return error == EPERM || error == EACCES || error == ENOSYS;
}

int hk_affordable_strangers(int wanted)
{
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur / 8 + 1 < (rlim_t)wanted ? (int)(limit.rlim_cur / 8 + 1) : wanted;
}
