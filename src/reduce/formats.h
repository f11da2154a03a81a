/* How each type becomes accumulators, and how those become a result.
 *
 * A vector of 16-bit floats widens to two vectors of f32, and one of 8-bit floats to four: its parts. Which
 * elements go to which part is up to the format. Most take the n-th field of every 32-bit lane, which needs
 * no shuffle. Narrowing a part puts its elements back in their places and leaves zeros in the others. */
#ifndef HK_REDUCE_FORMATS_H
#define HK_REDUCE_FORMATS_H

#include "reduce/operations.h"
#include "reduce/reduce.h"

enum { MAX_PARTS = 4 };

typedef struct format {
    size_t element_bytes;
    int parts;
    vector (*widen)(vector elements, int part);
    vector (*narrow)(vector accumulator, int part);
    vector (*divide)(vector accumulator, int count);
    vector (*canonical)(vector elements); /* NULL if narrowing leaves no other NaN */
} format;

#define F32_SIGN 0x80000000u
#define F32_INFINITY 0x7f800000u
#define F32_NAN 0x7fc00000u
#define F64_NAN UINT64_C(0x7ff8000000000000)
enum { F32_FRACTION_BITS = 23, F32_BIAS = 127 };

static inline vector unchanged(vector value, int part)
{
    (void)part;
    return value;
}

static inline vector widen_bool(vector elements, int part)
{
    (void)part;
    return (vector)(((u8_lanes)elements != 0) & 1);
}

/* Rounds to nearest even at bit `dropped`. The bits below it are left as junk. */
ALWAYS_INLINE vector round_bits(vector bits, int dropped)
{
    return bits + ((1u << (dropped - 1)) - 1) + (bits >> dropped & 1);
}

static inline vector widen_bf16(vector elements, int part)
{
    return part == 0 ? elements << 16 : elements & 0xffff0000;
}

/* Rounding cannot carry out of a NaN: one made from bf16 operands has zeros in its low half. */
static inline vector narrow_bf16(vector accumulator, int part)
{
    vector rounded = round_bits(accumulator, 16);
    return part == 0 ? rounded >> 16 : rounded & 0xffff0000;
}

/* ---- Floats with a smaller exponent range than f32 ---- */

typedef struct small_float {
    int bits;
    int fraction_bits;
    int bias;
    int32_t largest_finite; /* this and the next two are bit patterns */
    int32_t overflow;
    int32_t nan;
} small_float;

static const small_float e4m3 = {8, 3, 7, .largest_finite = 0x7e, .overflow = 0x7e, .nan = 0x7f};
static const small_float e5m2 = {8, 2, 15, .largest_finite = 0x7b, .overflow = 0x7c, .nan = 0x7e};

ALWAYS_INLINE vector power_of_two(int exponent)
{
    return splat((uint32_t)(F32_BIAS + exponent) << F32_FRACTION_BITS);
}

ALWAYS_INLINE vector widen_small(const small_float *f, vector elements, int part)
{
    vector at_top = elements << (32 - f->bits * (part + 1));
    i32_lanes magnitude = (i32_lanes)((at_top & ~F32_SIGN) >> (32 - f->bits));
    vector shifted = (vector)magnitude << (F32_FRACTION_BITS - f->fraction_bits);
    vector normal = shifted + power_of_two(-f->bias);
    /* A subnormal is read as if it had the leading 1 of the smallest normal, which is then taken away. */
    vector smallest_normal = power_of_two(1 - f->bias);
    f32_lanes subnormal = (f32_lanes)(shifted + smallest_normal) - (f32_lanes)smallest_normal;
    vector finite = CHOOSE(magnitude < 1 << f->fraction_bits, subnormal, normal);
    return (at_top & F32_SIGN) | finite | ((vector)(magnitude > f->largest_finite) & F32_INFINITY);
}

ALWAYS_INLINE vector narrow_small(const small_float *f, vector accumulator, int part)
{
    int dropped = F32_FRACTION_BITS - f->fraction_bits;
    vector magnitude = accumulator & ~F32_SIGN;
    vector normal = round_bits(magnitude - power_of_two(-f->bias), dropped) >> dropped;
    normal = CHOOSE((i32_lanes)normal > f->largest_finite, splat(f->overflow), normal);
    /* The last bit of `anchor` is worth one subnormal step, so adding it makes the hardware round. */
    vector anchor = power_of_two(1 - f->bias + dropped);
    vector subnormal = (vector)((f32_lanes)magnitude + (f32_lanes)anchor) - anchor;
    vector result = CHOOSE((i32_lanes)magnitude < (i32_lanes)power_of_two(1 - f->bias), subnormal, normal);
    result |= (accumulator & F32_SIGN) >> (32 - f->bits);
    return CHOOSE((i32_lanes)magnitude > (int32_t)F32_INFINITY, splat(f->nan), result) << f->bits * part;
}

static inline vector widen_e4m3(vector elements, int part)
{
    return widen_small(&e4m3, elements, part);
}

static inline vector narrow_e4m3(vector accumulator, int part)
{
    return narrow_small(&e4m3, accumulator, part);
}

static inline vector widen_e5m2(vector elements, int part)
{
    return widen_small(&e5m2, elements, part);
}

static inline vector narrow_e5m2(vector accumulator, int part)
{
    return narrow_small(&e5m2, accumulator, part);
}

/* Each instruction set defines these, since most convert f16 in hardware. */
static inline vector widen_f16(vector elements, int part);
static inline vector narrow_f16(vector accumulator, int part);

/* ---- One NaN for each type ---- */

static inline vector canonical_f32(vector elements)
{
    f32_lanes value = (f32_lanes)elements;
    return CHOOSE(value != value, splat(F32_NAN), value); // NOLINT(misc-redundant-expression): finds NaNs
}

static inline vector canonical_f64(vector elements)
{
    f64_lanes value = (f64_lanes)elements;
    u64_lanes nan = (u64_lanes){0} + F64_NAN;
    return CHOOSE(value != value, nan, value); // NOLINT(misc-redundant-expression): finds NaNs
}

ALWAYS_INLINE vector canonical_16_bit(vector elements, int16_t infinity, int16_t nan)
{
    return CHOOSE(((i16_lanes)elements & 0x7fff) > infinity, (i16_lanes){0} + nan, elements);
}

static inline vector canonical_f16(vector elements)
{
    return canonical_16_bit(elements, 0x7c00, 0x7e00);
}

static inline vector canonical_bf16(vector elements)
{
    return canonical_16_bit(elements, 0x7f80, 0x7fc0);
}

static const format formats[HK_DTYPE_COUNT] = {
    [HOCKET_I8] = {1, 1, unchanged, unchanged, NULL, NULL},
    [HOCKET_U8] = {1, 1, unchanged, unchanged, NULL, NULL},
    [HOCKET_I16] = {2, 1, unchanged, unchanged, NULL, NULL},
    [HOCKET_U16] = {2, 1, unchanged, unchanged, NULL, NULL},
    [HOCKET_I32] = {4, 1, unchanged, unchanged, NULL, NULL},
    [HOCKET_U32] = {4, 1, unchanged, unchanged, NULL, NULL},
    [HOCKET_I64] = {8, 1, unchanged, unchanged, NULL, NULL},
    [HOCKET_U64] = {8, 1, unchanged, unchanged, NULL, NULL},
    [HOCKET_F16] = {2, 2, widen_f16, narrow_f16, divide_f32, canonical_f16},
    [HOCKET_BF16] = {2, 2, widen_bf16, narrow_bf16, divide_f32, canonical_bf16},
    [HOCKET_F32] = {4, 1, unchanged, unchanged, divide_f32, canonical_f32},
    [HOCKET_F64] = {8, 1, unchanged, unchanged, divide_f64, canonical_f64},
    [HOCKET_F8E4M3] = {1, 4, widen_e4m3, narrow_e4m3, divide_f32, NULL},
    [HOCKET_F8E5M2] = {1, 4, widen_e5m2, narrow_e5m2, divide_f32, NULL},
    [HOCKET_BOOL] = {1, 1, widen_bool, unchanged, NULL, NULL},
};

#endif
