/* Inputs whose results any rank can work out alone, exactly, whatever the type, reduction and rank count. */
#ifndef CLI_BENCH_PATTERN_H
#define CLI_BENCH_PATTERN_H

#include <hocket.h>
#include <stdbool.h>

/* One piece of data: the input of one rank, or the reduction of the inputs of several. */
typedef struct pattern {
    hocket_dtype dtype;
    hocket_op op;
    bool for_reduction; /* otherwise the data is only moved, and any bits will do */
    int ranks;
    uint64_t seed;
    int first_rank;
    int rank_count;
    bool is_result; /* so that an average is divided */
} pattern;

void pattern_fill(const pattern *wanted, void *buffer, size_t count);
/* Makes every element differ from the pattern. */
void pattern_spoil(const pattern *wanted, void *buffer, size_t count);
uint64_t pattern_count_wrong(const pattern *wanted, const void *buffer, size_t count);

#endif
