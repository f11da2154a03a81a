/* The simulator's element. Folding tokens records what went into a result, in which order, and how. */
#ifndef TEST_TOKEN_H
#define TEST_TOKEN_H

#include "reduce/reduce.h"

typedef struct token {
    uint64_t sum;     /* of the contributions' hashes, so a lost or doubled one shows */
    uint32_t order;   /* a hash of the tree of folds */
    uint16_t divisor; /* 0 until it is averaged */
    uint8_t folds;    /* on the longest path */
    uint8_t hops;     /* between hosts, by all that went in; both counts stop at 255 */
} token;

/* Tokens pass for the type of their size, whose SUM and AVG these kernels replace. */
#define TOKEN_DTYPE HOCKET_C128
extern const hk_kernels token_kernels;
/* SUM for a call that counts in bytes. */
hk_fold token_fold_bytes;

void token_count_hop(token *tokens, size_t count);

static inline uint64_t mix(uint64_t first, uint64_t second)
{
    uint64_t value = (first + 0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9 ^ second;
    value = (value ^ value >> 29) * 0x94d049bb133111eb;
    return value ^ value >> 32;
}

static inline uint32_t token_order_after(uint32_t left, uint32_t right)
{
    return (uint32_t)mix(left, right);
}

#endif
