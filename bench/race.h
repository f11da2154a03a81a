/* One library in the race. */
#ifndef RACE_H
#define RACE_H

#include <stddef.h>

typedef enum collective { ALLREDUCE, ALLGATHER, REDUCE_SCATTER, ALLTOALL, BROADCAST, COLLECTIVES } collective;

/* `whole` is the number of floats in the larger buffer, and `share` is one rank's part of that. */
typedef struct race_call {
    collective kind;
    float *in, *out;
    size_t whole, share;
} race_call;

typedef void contender(const race_call *call);

/* From peer_mpi.c or peer_ucc.c. MPI has been started. */
void peer_start(int rank, int size);
contender peer_run;

#endif
