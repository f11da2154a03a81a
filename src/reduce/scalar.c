#include "reduce/scalar.h"

#include <math.h>

/* The sum is unsigned so that it wraps. The quotient's type holds both an element and the source count. */
#define INTEGER_AVERAGE(name, element, quotient)                                                 \
    void name(void *out, void *copy, const void *const *sources, int source_count, size_t count) \
    {                                                                                            \
        for (size_t i = 0; i < count; i++) {                                                     \
            uint64_t sum = 0;                                                                    \
            for (int s = 0; s < source_count; s++)                                               \
                sum += (uint64_t)((const element *)sources[s])[i];                               \
            element average = (element)((quotient)(element)sum / (quotient)source_count);        \
            ((element *)out)[i] = average;                                                       \
            if (copy)                                                                            \
                ((element *)copy)[i] = average;                                                  \
        }                                                                                        \
    }

INTEGER_AVERAGE(hk_average_i8, int8_t, int32_t)
INTEGER_AVERAGE(hk_average_i16, int16_t, int32_t)
INTEGER_AVERAGE(hk_average_i32, int32_t, int32_t)
INTEGER_AVERAGE(hk_average_i64, int64_t, int64_t)
INTEGER_AVERAGE(hk_average_u8, uint8_t, uint32_t)
INTEGER_AVERAGE(hk_average_u16, uint16_t, uint32_t)
INTEGER_AVERAGE(hk_average_u32, uint32_t, uint32_t)
INTEGER_AVERAGE(hk_average_u64, uint64_t, uint64_t)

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
