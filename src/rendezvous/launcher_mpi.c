#include "rendezvous/launcher_mpi.h"

#include "base/types.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

/* By name, because Python loads MPI where a search for its symbols does not look. */
static const struct {
    const char *soname;
    hk_mpi_family family;
} known[] = {
    {"libmpi.so.40", HK_OPEN_MPI_FAMILY},
    {"libmpi.so.12", HK_MPICH_FAMILY},
    {"libmpich.so.12", HK_MPICH_FAMILY},
};

static int is_some_mpi(struct dl_phdr_info *object, size_t bytes, void *context)
{
    (void)bytes, (void)context;
    return strstr(object->dlpi_name, "/libmpi") != NULL;
}

static bool says_yes(void *library, const char *question)
{
    int (*ask)(int *) = (int (*)(int *))dlsym(library, question);
    int answer = 0;
    return ask && ask(&answer) == 0 && answer;
}

void *hk_open_mpi_handle(const hk_loaded_mpi *mpi, const char *object)
{
    void *copy = dlsym(RTLD_DEFAULT, object); /* a program that names the object holds the one that counts */
    return copy ? copy : dlsym(mpi->library, object);
}

static int world_size(const hk_loaded_mpi *mpi)
{
    void *ask = dlsym(mpi->library, "MPI_Comm_size");
    int size = 0;
    if (mpi->family == HK_MPICH_FAMILY)
        ((int (*)(int, int *))ask)(HK_MPICH_COMM_WORLD, &size);
    else
        ((int (*)(void *, int *))ask)(hk_open_mpi_handle(mpi, "ompi_mpi_comm_world"), &size);
    return size;
}

hk_loaded_mpi hk_mpi_find(void)
{
    hk_loaded_mpi mpi = {0};
    if (!dl_iterate_phdr(is_some_mpi, NULL) && !dlsym(RTLD_DEFAULT, "MPI_Init"))
        return mpi;
    for (size_t i = 0; !mpi.library && i < HK_LENGTH(known); i++) {
        mpi.library = dlopen(known[i].soname, RTLD_LAZY | RTLD_NOLOAD);
        mpi.family = mpi.library ? known[i].family : HK_UNKNOWN_MPI;
    }
    mpi.running =
        mpi.library && says_yes(mpi.library, "MPI_Initialized") && !says_yes(mpi.library, "MPI_Finalized");
    mpi.size = mpi.running ? world_size(&mpi) : 0;
    return mpi;
}
