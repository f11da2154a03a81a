/* A stand-in for NCCL, modelled on the source of 2.28 and 2.21. It is stricter in three ways: it checks every
 * pointer, it checks where the roots of a scalable start are, and it reports two threads in one communicator.
 *
 * STAND_IN_NCCL_VERSION sets what ncclGetVersion says. stand_in_calls counts "communicator begun" and
 * "communicator ended" besides the functions. */
#ifndef STAND_IN_NCCL_PARTS_H
#define STAND_IN_NCCL_PARTS_H

#include "stand_in_cuda.h"

#include <nccl.h>

#ifdef OLD_NCCL
enum { IS_OLD = 1, OWN_VERSION = 22105 };
#else
enum { IS_OLD = 0, OWN_VERSION = NCCL_VERSION_CODE };
#endif

/* nccl.h gives these no prototypes. */
ncclResult_t ncclGroupStart(void); /* NOLINT(readability-redundant-declaration) */
ncclResult_t ncclGroupEnd(void);   /* NOLINT(readability-redundant-declaration) */

typedef struct job job;

struct ncclComm {
    struct ncclComm *next;
    atomic_bool live, in_use, aborted;
    atomic_bool is_launching;
    int rank, size, device;
    bool blocking;
    _Atomic ncclResult_t state;
    job *job;                       /* until it is joined */
    struct ncclComm *_Atomic child; /* while a split makes it */

    uint64_t token, splits;
    stand_in_wire *wire, *control; /* of kernels, and of the host */
    bool *connected;               /* by peer and direction, and last for collectives */
    atomic_int kernels;            /* on streams and in graphs */
    _Atomic uint64_t launched, finished;
};

typedef struct operation {
    ncclComm_t comm;
    cudaStream_t stream;
    stand_in_fault fault;
    bool is_transfer, is_send;
    stand_in_collective
        call; /* with device addresses; a transfer's peer is its root, and its count is bytes */
} operation;

#pragma GCC visibility push(hidden)

/* Sets the last warning, and returns `result`. */
__attribute__((format(printf, 2, 3))) ncclResult_t warn(ncclResult_t result, const char *format, ...);
/* The same, for a mistake of the caller. */
ncclResult_t refuse(ncclResult_t result, const char *function, const char *what);
/* leave_comm must follow a success. */
ncclResult_t enter_comm(const char *function, ncclComm_t comm);
ncclResult_t leave_comm(ncclComm_t comm, ncclResult_t result);
ncclResult_t ensure_ready(const char *function, ncclComm_t comm);
void await_abort(ncclComm_t comm);

/* Runs `work`, on a thread if the communicators are non-blocking, and then gives them its result. */
ncclResult_t start_job(const ncclComm_t *comms, size_t count, ncclResult_t (*work)(void *), void *argument);
void join_job(ncclComm_t comm);
/* Refuses a thread whose last job the old NCCL would still be keeping. */
ncclResult_t check_thread(const char *function);

/* Takes over `operations`, which were grouped. */
ncclResult_t launch(operation *operations, size_t count);

#pragma GCC visibility pop

#endif
