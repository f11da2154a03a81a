/* Which vendors' libraries this machine has. Only loading one shows that its own needs are met, and that runs
 * its code, so each is loaded in a process of its own. */
#include "doctor/apart.h"
#include "doctor/machine.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct finding {
    char file[PATH_MAX]; /* empty if it did not load */
    char words[512];     /* its version, or why not */
} finding;

static void ask_ucc(void *call, finding *found)
{
    snprintf(found->words, sizeof found->words, "version %s", ((const char *(*)(void))call)());
}

/* One of the few calls that are allowed before MPI_Init. */
static void ask_mpi(void *call, finding *found)
{
    static char version[16384];
    int length;
    if (((int (*)(char *, int *))call)(version, &length) != 0)
        return;
    snprintf(found->words, sizeof found->words, "%.*s", (int)strcspn(version, ",\n"), version);
    for (char *tab = found->words; (tab = strchr(tab, '\t'));)
        *tab = ' ';
}

static void ask_nccl(void *call, finding *found)
{
    int code;
    if (((int (*)(int *))call)(&code) != 0)
        return;
    int major = code < 10000 ? 1000 : 10000; /* it gained a digit in 2.9 */
    snprintf(found->words, sizeof found->words, "version %d.%d.%d", code / major, code % major / 100,
             code % 100);
}

static void ask_cuda(void *call, finding *found)
{
    int code;
    if (((int (*)(int *))call)(&code) == 0)
        snprintf(found->words, sizeof found->words, "driver for CUDA %d.%d", code / 1000, code % 1000 / 10);
}

static const struct vendor {
    const char *name;
    const char *files[3];
    const char *version_call;
    void (*ask)(void *call, finding *found);
} vendors[] = {
    {"ucc", {"libucc.so.1"}, "ucc_get_version_string", ask_ucc},
    {"openmpi", {"libmpi.so.40"}, "MPI_Get_library_version", ask_mpi},
    {"mpich", {"libmpi.so.12", "libmpich.so.12"}, "MPI_Get_library_version", ask_mpi},
    {"nccl", {"libnccl.so.2"}, "ncclGetVersion", ask_nccl},
    {"cuda", {"libcuda.so.1"}, "cuDriverGetVersion", ask_cuda},
    {"hccl", {"libhccl.so"}, NULL, NULL},
};
enum { VENDOR_COUNT = sizeof vendors / sizeof *vendors };

static bool look_for(int index, void *results)
{
    const struct vendor *vendor = &vendors[index];
    finding *found = (finding *)results + index;
    void *library = NULL;
    snprintf(found->words, sizeof found->words, "no %s on the library path", vendor->files[0]);
    for (const char *const *file = vendor->files; *file && !library; file++) {
        library = dlopen(*file, RTLD_LAZY);
        const char *error = library ? NULL : dlerror();
        if (error && (strncmp(error, *file, strlen(*file)) != 0 || !strstr(error, "No such file")))
            snprintf(found->words, sizeof found->words, "%s cannot be loaded: %s", *file, error);
    }
    struct link_map *map;
    if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map) != 0)
        return true;
    snprintf(found->file, sizeof found->file, "%s", map->l_name);
    found->words[0] = '\0';
    void *call = vendor->ask ? dlsym(library, vendor->version_call) : NULL;
    if (call)
        vendor->ask(call, found);
    return true;
}

void survey_vendors(fact_list *facts, double seconds)
{
    static finding findings[VENDOR_COUNT];
    child_end ends[VENDOR_COUNT];
    run_apart(&(apart_job){VENDOR_COUNT, look_for, findings, sizeof findings, .seconds = seconds}, ends);
    for (int i = 0; i < VENDOR_COUNT; i++) {
        finding *found = &findings[i];
        bool done = ends[i].how == CHILD_DONE;
        if (ends[i].how == CHILD_NOT_STARTED)
            snprintf(found->words, sizeof found->words, "not looked for: a process %s", ends[i].words);
        else if (!done)
            snprintf(found->words, sizeof found->words, "%s cannot be loaded: the process that tried %s",
                     vendors[i].files[0], ends[i].words);
        facts_add_value(facts, "vendor_libraries", vendors[i].name, done && *found->file ? found->file : NULL,
                        *found->words ? found->words : NULL);
    }
}
