/* The memory that a benchmark runs on. */
#ifndef CLI_BENCH_BUFFERS_H
#define CLI_BENCH_BUFFERS_H

#include "bench/options.h"

typedef struct buffers {
    void *in;
    void *out;      /* of the full size, since it holds the input too when a call is in place */
    size_t *counts; /* one for each rank */
    bool shared;
} buffers;

/* TOO_LARGE is the answer on all ranks or none; FAILED may be this rank's alone. */
typedef enum allocation { ALLOCATED, TOO_LARGE, FAILED } allocation;

/* Collective. On failure `why` has the cause, and the caller still frees the buffers. */
allocation buffers_allocate(buffers *memory, hocket_comm *comm, const bench_options *options, char *why,
                            size_t capacity);
void buffers_free(buffers *memory, hocket_comm *comm);

#endif
