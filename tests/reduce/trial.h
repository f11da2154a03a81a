/* Runs one reduction on every available kernel set, and compares every byte with the oracle's. */
#ifndef TEST_TRIAL_H
#define TEST_TRIAL_H

#include "reduce/reduce.h"

#include <stdbool.h>

/* Inputs, and what they must give. Any prefix of them is a valid problem too. */
typedef struct problem {
    hocket_dtype dtype;
    hocket_op op;
    int source_count;
    size_t count;
    void *sources[HOCKET_MAX_HOST_RANKS];
    void *expected;
} problem;

/* The sources are seeded. After changing them, call problem_solve again. */
problem problem_create(hocket_dtype dtype, hocket_op op, int source_count, size_t count);
void problem_solve(problem *p);
void problem_destroy(problem *p);

/* An output is one of these, or the index of the source that it overwrites. */
enum { ABSENT = -2, SEPARATE = -1 };

typedef struct trial {
    size_t count;
    int out;
    int copy;
    size_t shift; /* moves `out` this many alignment units off a cache line, and other buffers by other
                     amounts */
} trial;

/* On a wrong result, a changed source or a changed guard byte, prints where and returns false. */
bool trial_passes(const problem *p, trial t);

#endif
