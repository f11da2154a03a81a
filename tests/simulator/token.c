#include "token.h"

_Static_assert(sizeof(token) == 16, "a token is as long as TOKEN_DTYPE");

static uint8_t capped(unsigned count)
{
    return count < UINT8_MAX ? (uint8_t)count : UINT8_MAX;
}

static void divide(void *out, const void *const *sources, int source_count, size_t count, int divisor)
{
    for (size_t i = 0; i < count; i++) {
        token total = ((const token *)sources[0])[i];
        total.sum += total.divisor; /* spoils the sum of an operand that was already divided */
        for (int s = 1; s < source_count; s++) {
            token next = ((const token *)sources[s])[i];
            total.sum += next.sum + next.divisor;
            total.order = token_order_after(total.order, next.order);
            total.folds = total.folds > next.folds ? total.folds : next.folds;
            total.hops = capped(total.hops + next.hops);
        }
        total.folds = capped(total.folds + 1);
        total.divisor = (uint16_t)divisor;
        ((token *)out)[i] = total;
    }
}

static void sum(void *out, void *copy, const void *const *sources, int source_count, size_t count)
{
    (void)copy;
    divide(out, sources, source_count, count, 0);
}

static void average(void *out, void *copy, const void *const *sources, int source_count, size_t count)
{
    (void)copy;
    divide(out, sources, source_count, count, source_count);
}

void token_fold_bytes(void *out, void *copy, const void *const *sources, int source_count, size_t count)
{
    sum(out, copy, sources, source_count, count / sizeof(token));
}

const hk_kernels token_kernels = {.name = "tokens",
                                  .fold[TOKEN_DTYPE] = {[HOCKET_SUM] = sum, [HOCKET_AVG] = average},
                                  .divide[TOKEN_DTYPE] = divide};

void token_count_hop(token *tokens, size_t count)
{
    for (size_t i = 0; i < count; i++)
        tokens[i].hops = capped(tokens[i].hops + 1);
}
