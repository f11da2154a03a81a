/* Inputs whose reduction is the oracle's in any order of folding, however often it is rounded on the way. */
#ifndef TEST_EXACT_H
#define TEST_EXACT_H

#include <hocket.h>

typedef struct exact_source {
    hocket_dtype dtype;
    hocket_op op;
    int rank, size;
    uint64_t seed;
} exact_source;

void exact_fill(void *buffer, size_t count, const exact_source *source);
/* The same, and every float among them is normal, or +0 where nothing else would be exact. */
void exact_fill_ordinary(void *buffer, size_t count, const exact_source *source);

#endif
