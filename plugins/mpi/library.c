/* Decides whether this binary interface is the process's, and fills the table. */
#include "mpi/mpi_plugin.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const hocket_plugin_host *hocket;
mpi_table mpi;

typedef struct family {
    const char *name;
    const char *sonames[3];
} family;

static const family open_mpi = {"Open MPI", {"libmpi.so.40"}};
static const family mpich = {"MPICH", {"libmpi.so.12", "libmpich.so.12"}};

#ifdef OPEN_MPI
static const family *const ours = &open_mpi, *const other = &mpich;
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, object) ((type)find(library, #object))
#else
static const family *const ours = &mpich, *const other = &open_mpi;
#endif

/* The program's come first: it holds the copy of an object that counts, and a profiler's wrappers. */
static void *find(void *library, const char *name)
{
    void *own = dlsym(RTLD_DEFAULT, name);
    return own ? own : dlsym(library, name);
}

static void fill_constants(void *library, mpi_table *table)
{
    (void)library;
    table->world = MPI_COMM_WORLD;
    table->self = MPI_COMM_SELF;
    table->no_comm = MPI_COMM_NULL;
    table->errors_return = MPI_ERRORS_RETURN;
    table->types[HOCKET_I8] = MPI_INT8_T;
    table->types[HOCKET_U8] = MPI_UINT8_T;
    table->types[HOCKET_I16] = MPI_INT16_T;
    table->types[HOCKET_U16] = MPI_UINT16_T;
    table->types[HOCKET_I32] = MPI_INT32_T;
    table->types[HOCKET_U32] = MPI_UINT32_T;
    table->types[HOCKET_I64] = MPI_INT64_T;
    table->types[HOCKET_U64] = MPI_UINT64_T;
    table->types[HOCKET_F32] = MPI_FLOAT;
    table->types[HOCKET_F64] = MPI_DOUBLE;
    table->reductions[HOCKET_SUM] = MPI_SUM;
    table->reductions[HOCKET_PROD] = MPI_PROD;
    table->reductions[HOCKET_MIN] = MPI_MIN;
    table->reductions[HOCKET_MAX] = MPI_MAX;
    table->reductions[HOCKET_BAND] = MPI_BAND;
    table->reductions[HOCKET_BOR] = MPI_BOR;
    table->reductions[HOCKET_BXOR] = MPI_BXOR;
}

/* Open MPI's launcher, or one that speaks PMI-1 or PMI-2. With PMIx alone it may be either's. */
static const family *family_of_launcher(void)
{
    if (getenv("OMPI_COMM_WORLD_SIZE"))
        return &open_mpi;
    return getenv("PMI_FD") || getenv("PMI_PORT") ? &mpich : NULL;
}

hocket_status check_launcher(int ranks)
{
    const family *launcher = family_of_launcher();
    if (launcher == other)
        return hocket->fail(HOCKET_ERR_UNSUPPORTED,
                            "this program has loaded %s, but %s's launcher started it", ours->name,
                            other->name);
    if (ranks > 1 && !launcher && !getenv("PMIX_RANK") && !getenv("PMI_RANK"))
        return hocket->fail(HOCKET_ERR_UNSUPPORTED,
                            "no MPI launcher started this process, so MPI cannot join %d ranks; "
                            "start the job with mpirun, mpiexec or srun, or choose another back end",
                            ranks);
    return HOCKET_OK;
}

static hocket_status check_family(void)
{
    if (find_loaded_library(ours->sonames))
        return HOCKET_OK;
    if (find_loaded_library(other->sonames))
        return hocket->fail(HOCKET_ERR_UNSUPPORTED, "this program has loaded %s, not %s", other->name,
                            ours->name);
    if (dlsym(RTLD_DEFAULT, "PMPI_Init"))
        return hocket->fail(HOCKET_ERR_UNSUPPORTED, "this program has an MPI of its own that is not %s",
                            ours->sonames[0]);
    const family *launcher = family_of_launcher();
    if (launcher == other)
        return hocket->fail(HOCKET_ERR_UNSUPPORTED, "the launcher is %s's, not %s's", other->name,
                            ours->name);
    if (!launcher && ours == &mpich && getenv("PMIX_RANK"))
        return hocket->fail(
            HOCKET_ERR_UNSUPPORTED,
            "the launcher offers only PMIx, which MPICH may not speak; link the program to it");
    return HOCKET_OK;
}

static hocket_status fill_table(void)
{
    hocket_status status = check_family();
    if (status)
        return status;
    char reason[512];
    void *library = load_library(ours->sonames, BUILT_AGAINST, reason, sizeof reason);
    if (!library)
        return hocket->fail(HOCKET_ERR_UNSUPPORTED, "cannot load %s (%s); add its folder to LD_LIBRARY_PATH",
                            ours->name, reason);
    mpi_table table = {0};
#define X(function)                                                           \
    if (!(table.function = (__typeof__(function) *)find(library, #function))) \
        return hocket->fail(HOCKET_ERR_UNSUPPORTED, "this %s lacks " #function, ours->name);
    MPI_FUNCTIONS(X)
#undef X
    fill_constants(library, &table);
    mpi = table;
    return HOCKET_OK;
}

hocket_status load_mpi(char *description, size_t capacity)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    hocket_status status = mpi.MPI_Init_thread ? HOCKET_OK : fill_table();
    pthread_mutex_unlock(&lock);
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    if (status || (status = CALL(MPI_Get_library_version, version, &length)))
        return status;
    /* "Open MPI v4.1.4, package: ..." or "MPICH Version:\t4.0.2\n..." */
    const char *number = version + strcspn(version, "0123456789");
    snprintf(description, capacity, "%s %.*s", ours->name, (int)strcspn(number, ", \t\n"), number);
    return HOCKET_OK;
}

hocket_status outcome(const char *function, int result)
{
    if (result == MPI_SUCCESS)
        return HOCKET_OK;
    char text[MPI_MAX_ERROR_STRING];
    int length;
    if (!mpi_is_running() || mpi.MPI_Error_string(result, text, &length) != MPI_SUCCESS)
        snprintf(text, sizeof text, "error %d", result);
    for (char *line_end = text; (line_end = strchr(line_end, '\n'));)
        *line_end = ' ';
    return hocket->fail(HOCKET_ERR_BACKEND, "%s failed: %s", function, text);
}
