/* The MPI library that the program itself has loaded, if any. hocket never loads or starts one here. */
#ifndef HK_LAUNCHER_MPI_H
#define HK_LAUNCHER_MPI_H

#include <stdbool.h>

/* MPICH's binary interface, which Intel MPI, MVAPICH and Cray MPI share: handles are ints. */
enum { HK_MPICH_COMM_WORLD = 0x44000000, HK_MPICH_BYTE = 0x4c00010d };

typedef enum hk_mpi_family { HK_NO_MPI, HK_MPICH_FAMILY, HK_OPEN_MPI_FAMILY, HK_UNKNOWN_MPI } hk_mpi_family;

typedef struct hk_loaded_mpi {
    hk_mpi_family family;
    void *library; /* for dlsym */
    bool running;  /* started and not yet ended; false if the family is unknown */
    int size;      /* of MPI_COMM_WORLD, if it is running */
} hk_loaded_mpi;

hk_loaded_mpi hk_mpi_find(void);
/* In Open MPI, a handle is the address of an object. */
void *hk_open_mpi_handle(const hk_loaded_mpi *mpi, const char *object);

#endif
