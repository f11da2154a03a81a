#include "table.h"

#include "cuda_runtime/library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

/* Before this, only the thread that began a call could abort it. */
#define OLDEST_VERSION NCCL_VERSION(2, 19, 0)

#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 23, 0)
_Static_assert(__builtin_types_compatible_p(scalable_init, __typeof__(ncclCommInitRankScalable)),
               "the declaration for older headers is right");
#endif

nccl_library nccl;

static bool fill_table(char *reason, size_t capacity)
{
    static const char *const sonames[] = {"libnccl.so.2", NULL};
    char cause[256];
    void *library = library_open("libnccl", sonames, NCCL_FOLDER, cause, sizeof cause);
    if (!library) {
        snprintf(reason, capacity, "NCCL cannot be loaded: %s", cause);
        return false;
    }
    nccl_library table = {0};
    const char *missing = NULL;
#define X(name)                                                 \
    table.name = (__typeof__(table.name))dlsym(library, #name); \
    missing = table.name ? missing : #name;
    NCCL_FUNCTIONS(X)
#undef X
    if (missing || table.ncclGetVersion(&table.version) != ncclSuccess) {
        snprintf(reason, capacity, "this NCCL has no working %s; 2.19 or later is needed",
                 missing ? missing : "ncclGetVersion");
        return false;
    }
    if (table.version < OLDEST_VERSION) {
        snprintf(reason, capacity, "%s is NCCL %d.%d.%d; 2.19 or later is needed",
                 library_file((void (*)(void))table.ncclGetVersion), VERSION_PARTS(table.version));
        return false;
    }
    table.ncclCommInitRankScalable = (scalable_init *)dlsym(library, "ncclCommInitRankScalable");
    nccl = table;
    return true;
}

bool nccl_load(char *reason, size_t capacity)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    bool loaded = nccl.version || fill_table(reason, capacity);
    pthread_mutex_unlock(&lock);
    return loaded;
}
