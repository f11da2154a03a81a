#include "mishaps.h"

#include "ordeal.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/socket.h>

static _Atomic mishap planned;
static atomic_int steps_left;

void mishap_plan(mishap kind, int step)
{
    steps_left = step;
    planned = kind;
}

/* Returns whether the call is to fail. */
static bool strikes(bool allocates)
{
    mishap kind = planned;
    if (kind == NO_MISHAP || (kind < DEATH && !allocates))
        return false;
    int left = steps_left--;
    if (left > 0 || (left < 0 && kind != MEMORY_RUNS_OUT))
        return false;
    ordeal_note_trouble();
    if (kind >= DEATH)
        raise(kind == DEATH ? SIGKILL : SIGSTOP);
    errno = ENOMEM;
    return true;
}

#define WATCH(type, name, allocates, failure, parameters, arguments)     \
    type __real_##name parameters, __wrap_##name parameters;             \
    type __wrap_##name parameters                                        \
    {                                                                    \
        return strikes(allocates) ? (failure) : __real_##name arguments; \
    }

typedef void *pointer;

WATCH(pointer, malloc, true, NULL, (size_t bytes), (bytes))
WATCH(pointer, calloc, true, NULL, (size_t count, size_t bytes), (count, bytes))
WATCH(pointer, realloc, true, NULL, (pointer old, size_t bytes), (old, bytes))
WATCH(pointer, mmap, true, MAP_FAILED,
      (pointer at, size_t bytes, int access, int flags, int file, off_t offset),
      (at, bytes, access, flags, file, offset))
WATCH(int, pthread_create, true, EAGAIN,
      (pthread_t * thread, const pthread_attr_t *attributes, pointer (*run)(pointer), pointer argument),
      (thread, attributes, run, argument))
WATCH(int, socket, false, -1, (int family, int type, int protocol), (family, type, protocol))
WATCH(ssize_t, send, false, -1, (int to, const void *data, size_t bytes, int flags), (to, data, bytes, flags))
WATCH(ssize_t, sendmsg, false, -1, (int to, const struct msghdr *message, int flags), (to, message, flags))
