/* Makes a hocket communicator of an MPI one. It is all here, so it takes whichever MPI the program is
 * compiled with. docs/mpi.md is the manual for this header. SPDX-License-Identifier: Apache-2.0 */
#ifndef HOCKET_MPI_H
#define HOCKET_MPI_H

#include "hocket.h"

#include <mpi.h>
#include <stdlib.h>
#include <string.h>

/* Not for callers. It returns once hocket says that the deadline has passed. */
static inline int hocket_mpi_allgather_(void *context, const void *own, void *all, size_t bytes)
{
    MPI_Comm comm = *(MPI_Comm *)context;
    MPI_Request request;
    int size, done = 0;
    if (MPI_Comm_size(comm, &size) != MPI_SUCCESS)
        return -1;
    size_t total = (size_t)size * bytes;
    char *records = (char *)malloc(total + bytes);
    if (!records)
        return -1;
    memcpy(records + total, own, bytes);
    if (MPI_Iallgather(records + total, (int)bytes, MPI_BYTE, records, (int)bytes, MPI_BYTE, comm,
                       &request) != MPI_SUCCESS) {
        free(records);
        return -1;
    }
    /* A collective cannot be cancelled, so an unfinished one keeps its memory. */
    while (!done) /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc) */
        if (MPI_Test(&request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS || (!done && hocket_init_pause()))
            return -1;
    memcpy(all, records, total); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker): MPI_Test has ended it */
    free(records);
    return 0;
}

/* Collective over `from`, whose ranks it keeps, and which may be freed afterwards. It needs no store. The
 * back end is "mpi" unless `config` names another. `config` may be NULL. */
static inline hocket_status hocket_init_mpi(MPI_Comm from, const hocket_config *config, hocket_comm **comm)
{
    hocket_config full = HOCKET_CONFIG_INIT;
    MPI_Errhandler handler;
    int started = 0, ended = 0, joins_two_groups = 0;
    if (comm)
        *comm = NULL;
    if (config && config->struct_size != sizeof full)
        return hocket_refuse(NULL, "hocket_init_mpi: config must start from HOCKET_CONFIG_INIT");
    if (config)
        full = *config;
    if (full.rank != HOCKET_UNSET || full.size != HOCKET_UNSET || full.allgather || full.adopt)
        return hocket_refuse(NULL,
                             "hocket_init_mpi: config must leave rank, size, allgather and adopt unset");
    if (MPI_Initialized(&started) != MPI_SUCCESS || MPI_Finalized(&ended) != MPI_SUCCESS || !started || ended)
        return hocket_refuse(NULL, "hocket_init_mpi must come between MPI_Init and MPI_Finalize");
    if (from == MPI_COMM_NULL || MPI_Comm_test_inter(from, &joins_two_groups) != MPI_SUCCESS ||
        joins_two_groups || MPI_Comm_rank(from, &full.rank) != MPI_SUCCESS ||
        MPI_Comm_size(from, &full.size) != MPI_SUCCESS ||
        MPI_Comm_get_errhandler(from, &handler) != MPI_SUCCESS)
        return hocket_refuse(NULL, "hocket_init_mpi needs an intracommunicator other than MPI_COMM_NULL");
    full.allgather = hocket_mpi_allgather_;
    full.allgather_context = &from;
    full.adopt = &from;
    if (!full.backend)
        full.backend = "mpi";
    MPI_Comm_set_errhandler(from, MPI_ERRORS_RETURN); /* the usual one aborts the job */
    hocket_status status = hocket_init(&full, comm);
    MPI_Comm_set_errhandler(from, handler);
    MPI_Errhandler_free(&handler);
    return status;
}

#endif
