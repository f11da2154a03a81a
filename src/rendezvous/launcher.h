/* Reads who this process is from the variables of the launcher that started it. */
#ifndef HK_LAUNCHER_H
#define HK_LAUNCHER_H

#include <hocket.h>
#include <stdbool.h>

typedef enum hk_launcher_kind { HK_TORCHRUN, HK_OPEN_MPI, HK_MPICH, HK_SLURM } hk_launcher_kind;

typedef struct hk_launch {
    const char *launcher; /* NULL if there is none */
    hk_launcher_kind kind;
    int rank, size;
    bool one_host;
    char job[512]; /* on this host, the same in all ranks of this job and in no other; empty if unknown */
} hk_launch;

const char *hk_launcher_name(void);
hocket_status hk_launch_read(hk_launch *launch);
/* Empty if it is not set. */
const char *hk_launcher_variable(const char *name);

#endif
