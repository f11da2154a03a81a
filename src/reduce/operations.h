/* The arithmetic of each reduction, lane by lane. */
#ifndef HK_REDUCE_OPERATIONS_H
#define HK_REDUCE_OPERATIONS_H

#include "reduce/vector.h"

typedef vector operation(vector left, vector right);

#define OPERATION(name, type, result)                                 \
    static inline vector name##_##type(vector left, vector right)     \
    {                                                                 \
        type##_lanes a = (type##_lanes)left, b = (type##_lanes)right; \
        return (vector)(result);                                      \
    }

/* Signed integers add and multiply as unsigned ones, which wrap. */
#define INTEGER_OPERATIONS(bits)                 \
    OPERATION(add, u##bits, (a + b))             \
    OPERATION(multiply, u##bits, (a * b))        \
    OPERATION(min, u##bits, CHOOSE(a < b, a, b)) \
    OPERATION(max, u##bits, CHOOSE(a > b, a, b)) \
    OPERATION(min, i##bits, CHOOSE(a < b, a, b)) \
    OPERATION(max, i##bits, CHOOSE(a > b, a, b))

/* Min keeps each operand that is not the greater one and ORs them. So a NaN stays a NaN, and zeros of both
 * signs give -0. Max is its mirror image. */
#define FLOAT_OPERATIONS(type)                                                   \
    OPERATION(add, type, (a + b))                                                \
    OPERATION(multiply, type, (a * b))                                           \
    OPERATION(min, type, (left & ~(vector)(a > b)) | (right & ~(vector)(b > a))) \
    OPERATION(max, type, -(type##_lanes)min_##type((vector)-a, (vector)-b))

INTEGER_OPERATIONS(8)
INTEGER_OPERATIONS(16)
INTEGER_OPERATIONS(32)
INTEGER_OPERATIONS(64)
FLOAT_OPERATIONS(f32)
FLOAT_OPERATIONS(f64)
OPERATION(bit_and, u8, (a & b))
OPERATION(bit_or, u8, (a | b))
OPERATION(bit_xor, u8, (a ^ b))

static inline vector divide_f32(vector sum, int count)
{
    return (vector)((f32_lanes)sum / (float)count);
}

static inline vector divide_f64(vector sum, int count)
{
    return (vector)((f64_lanes)sum / (double)count);
}

#endif
