/* What a reduction must give, worked out one element at a time and with none of the library's code. */
#ifndef TEST_ORACLE_H
#define TEST_ORACLE_H

#include <hocket.h>
#include <stdbool.h>

size_t oracle_size(hocket_dtype dtype);
size_t oracle_alignment(hocket_dtype dtype);
bool oracle_accepts(hocket_dtype dtype, hocket_op op);

/* Seeded values: mostly ordinary ones of mixed size and sign, so that the order of folding shows, with some
 * zeros of both signs, subnormals, extremes, infinities and NaNs. */
void oracle_fill(void *buffer, size_t count, hocket_dtype dtype, uint64_t seed);

void oracle_reduce(void *out, const void *const *sources, int source_count, size_t count, hocket_dtype dtype,
                   hocket_op op);

/* Between the bits of a real floating-point type and their value. Encoding rounds as a reduction does. */
double oracle_decode(hocket_dtype dtype, uint64_t bits);
uint64_t oracle_encode(hocket_dtype dtype, double value);

#endif
