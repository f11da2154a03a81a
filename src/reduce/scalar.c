#include "reduce/scalar.h"

#include <math.h>
#include <string.h>

/* The sum is unsigned so that it wraps. The quotient's type holds both an element and the divisor. */
#define INTEGER_AVERAGE(type, element, quotient)                                                 \
    void hk_divide_##type(void *out, const void *const *sources, int source_count, size_t count, \
                          int divisor)                                                           \
    {                                                                                            \
        for (size_t i = 0; i < count; i++) {                                                     \
            uint64_t sum = 0;                                                                    \
            for (int s = 0; s < source_count; s++)                                               \
                sum += (uint64_t)((const element *)sources[s])[i];                               \
            ((element *)out)[i] = (element)((quotient)(element)sum / (quotient)divisor);         \
        }                                                                                        \
    }                                                                                            \
    void hk_average_##type(void *out, void *copy, const void *const *sources, int source_count,  \
                           size_t count)                                                         \
    {                                                                                            \
        hk_divide_##type(out, sources, source_count, count, source_count);                       \
        if (copy && count)                                                                       \
            memmove(copy, out, count * sizeof(element));                                         \
    }

INTEGER_AVERAGE(i8, int8_t, int32_t)
INTEGER_AVERAGE(i16, int16_t, int32_t)
INTEGER_AVERAGE(i32, int32_t, int32_t)
INTEGER_AVERAGE(i64, int64_t, int64_t)
INTEGER_AVERAGE(u8, uint8_t, uint32_t)
INTEGER_AVERAGE(u16, uint16_t, uint32_t)
INTEGER_AVERAGE(u32, uint32_t, uint32_t)
INTEGER_AVERAGE(u64, uint64_t, uint64_t)

/* Not C's complex product, whose treatment of infinities depends on the compiler and its flags. */
#define COMPLEX_PRODUCT(name, part)                                                              \
    void name(void *out, void *copy, const void *const *sources, int source_count, size_t count) \
    {                                                                                            \
        typedef struct {                                                                         \
            part real, imaginary;                                                                \
        } number;                                                                                \
        for (size_t i = 0; i < count; i++) {                                                     \
            number a = ((const number *)sources[0])[i];                                          \
            for (int s = 1; s < source_count; s++) {                                             \
                number b = ((const number *)sources[s])[i];                                      \
                a = (number){a.real * b.real - a.imaginary * b.imaginary,                        \
                             a.real * b.imaginary + a.imaginary * b.real};                       \
            }                                                                                    \
            a = (number){isnan(a.real) ? NAN : a.real, isnan(a.imaginary) ? NAN : a.imaginary};  \
            ((number *)out)[i] = a;                                                              \
            if (copy)                                                                            \
                ((number *)copy)[i] = a;                                                         \
        }                                                                                        \
    }

COMPLEX_PRODUCT(hk_product_c64, float)
COMPLEX_PRODUCT(hk_product_c128, double)
