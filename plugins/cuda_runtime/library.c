#include "library.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

typedef struct search {
    const char *stem;
    char path[PATH_MAX];
} search;

static bool is_named(const char *name, const char *stem)
{
    if (strncmp(name, stem, strlen(stem)) != 0)
        return false;
    const char *rest = name + strlen(stem);
    /* A hash, and not a plug-in of the library such as libnccl-net.so. */
    if (rest[0] == '-' && strspn(rest + 1, "0123456789abcdef") == 8)
        rest += 9;
    return strncmp(rest, ".so", 3) == 0;
}

static int visit(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    search *wanted = argument;
    const char *slash = strrchr(object->dlpi_name, '/');
    if (!is_named(slash ? slash + 1 : object->dlpi_name, wanted->stem))
        return 0;
    snprintf(wanted->path, sizeof wanted->path, "%s", object->dlpi_name);
    return 1;
}

void *library_open(const char *stem, const char *const *sonames, const char *folder, char *reason,
                   size_t capacity)
{
    const int mode = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE;
    search wanted = {.stem = stem};
    void *library = dl_iterate_phdr(visit, &wanted) ? dlopen(wanted.path, mode | RTLD_NOLOAD) : NULL;
    for (int i = 0; !library && sonames[i]; i++) {
        library = dlopen(sonames[i], mode);
        if (!library && i == 0)
            snprintf(reason, capacity, "%s", dlerror());
    }
    for (int i = 0; !library && folder[0] && sonames[i]; i++) {
        snprintf(wanted.path, sizeof wanted.path, "%s/%s", folder, sonames[i]);
        library = dlopen(wanted.path, mode);
    }
    return library;
}

const char *library_file(void (*function)(void))
{
    Dl_info found;
    return dladdr((void *)function, &found) && found.dli_fname ? found.dli_fname : "an unknown file";
}
