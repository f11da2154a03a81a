/* The peer against which backends.py races a back end: a native barrier, and then the vendor's own call. */
#include "race.h"

#include <hocket.h>
#include <mpi.h>
#include <stdio.h>

/* backends_mpi.c's or peer_ucc.c's peer_start and peer_run, which the build renames. */
void vendor_start(int rank, int size);
contender vendor_run;

static hocket_comm *native;

static void require(hocket_status status)
{
    if (status) {
        fprintf(stderr, "race: %s\n", hocket_last_error());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

void peer_start(int rank, int size)
{
    hocket_config config = HOCKET_CONFIG_INIT;
    config.backend = config.group = "native";
    require(hocket_init(&config, &native));
    vendor_start(rank, size);
}

void peer_run(const race_call *call)
{
    require(hocket_barrier(native, NULL));
    vendor_run(call);
}
