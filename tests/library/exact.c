#include "exact.h"

#include "support/oracle.h"
#include "trial.h"

#include <math.h>
#include <string.h>

typedef struct format {
    hocket_dtype part;
    int digits; /* 0 for a type that never rounds */
} format;

static const format FORMATS[DTYPE_COUNT] = {
    [HOCKET_F16] = {HOCKET_F16, 11},      [HOCKET_BF16] = {HOCKET_BF16, 8},
    [HOCKET_F32] = {HOCKET_F32, 24},      [HOCKET_F64] = {HOCKET_F64, 53},
    [HOCKET_F8E4M3] = {HOCKET_F8E4M3, 4}, [HOCKET_F8E5M2] = {HOCKET_F8E5M2, 3},
    [HOCKET_C64] = {HOCKET_F32, 24},      [HOCKET_C128] = {HOCKET_F64, 53}};

/* Ranks take turns, from one element to the next, at being among the few that give more than the identity. */
static uint64_t turn_of(const exact_source *source, size_t index)
{
    return ((size_t)source->rank + index) % (size_t)source->size;
}

/* These give the same result wherever they enter a sum or a product that does not overflow. */
static double special_value(hocket_dtype part, uint64_t luck)
{
    static const double VALUES[] = {0, NAN, INFINITY};
    return VALUES[luck % (part == HOCKET_F8E4M3 ? 2 : 3)];
}

/* Multiples of one unit, of which all ranks together give no more than the type can count. */
static double term(const exact_source *source, size_t index, uint64_t luck)
{
    const format *type = &FORMATS[source->dtype];
    uint64_t budget = (uint64_t)1 << type->digits, size = (uint64_t)source->size;
    uint64_t most = budget >= size ? budget / size : turn_of(source, index) < budget;
    double smallest_subnormal = oracle_decode(type->part, 1);
    return (double)(luck % (most + 1)) * (index % 13 == 7 ? smallest_subnormal : ldexp(1, -(int)(index % 3)));
}

/* One factor has a full significand, and too few are 2 or 1/2 to leave the narrowest type's range. */
static double factor(const exact_source *source, size_t index, uint64_t luck)
{
    int fraction_bits = FORMATS[source->dtype].digits - 1;
    uint64_t turn = turn_of(source, index);
    if (turn == 0)
        return 1 + ldexp((double)(luck % ((uint64_t)1 << fraction_bits)), -fraction_bits);
    return turn > 5 ? 1 : luck % 2 ? 2 : 0.5;
}

/* Gaussian integers. The sign of a zero part would depend on the order; rank 0's prime rules one out. */
static double complex_factor_part(const exact_source *source, size_t index)
{
    static const double UNITS[][2] = {{1, 0}, {0, 1}, {-1, 0}, {0, -1}};
    static const double SMALL[][2] = {{1, 1}, {2, -1}, {-1, 2}, {0, 2}};
    static const double PRIMES[][2] = {{2, 3}, {-4, 1}, {5, -2}, {-1, -6}};
    uint64_t choice = hash_of(source->seed, index / 2) % 4;
    return (source->rank == 0 ? PRIMES : turn_of(source, index / 2) < 8 ? SMALL : UNITS)[choice][index % 2];
}

static double value_at(const exact_source *source, size_t index)
{
    hocket_dtype part = FORMATS[source->dtype].part;
    if (source->op == HOCKET_PROD && part != source->dtype)
        return complex_factor_part(source, index);
    uint64_t luck = hash_of(source->seed, index);
    double magnitude = index % 13 == 11 && turn_of(source, index) < 2 ? special_value(part, luck >> 1)
                       : source->op == HOCKET_PROD                    ? factor(source, index, luck >> 1)
                                                                      : term(source, index, luck >> 1);
    return luck % 2 ? -magnitude : magnitude;
}

static void fill_floats(void *buffer, size_t count, const exact_source *source,
                        double (*value)(const exact_source *source, size_t index))
{
    hocket_dtype part = FORMATS[source->dtype].part;
    size_t bytes = oracle_size(part);
    for (size_t index = 0; index < count * oracle_size(source->dtype) / bytes; index++) {
        uint64_t bits = oracle_encode(part, value(source, index));
        memcpy((char *)buffer + index * bytes, &bits, bytes);
    }
}

void exact_fill(void *buffer, size_t count, const exact_source *source)
{
    if (!FORMATS[source->dtype].digits || source->op == HOCKET_MIN || source->op == HOCKET_MAX ||
        !oracle_accepts(source->dtype, source->op))
        oracle_fill(buffer, count, source->dtype, source->seed);
    else
        fill_floats(buffer, count, source, value_at);
}

/* Even for a vendor that multiplies by the rounded reciprocal. */
static bool divides_exactly(hocket_dtype part, double value, int divisor)
{
    double reciprocal = oracle_decode(part, oracle_encode(part, 1.0 / divisor));
    return oracle_decode(part, oracle_encode(part, value * reciprocal)) == value / divisor;
}

static double ordinary_value_at(const exact_source *source, size_t index)
{
    const format *type = &FORMATS[source->dtype];
    if (source->op == HOCKET_PROD && type->part != source->dtype)
        return complex_factor_part(source, index);
    uint64_t luck = hash_of(source->seed, index), budget = (uint64_t)1 << type->digits;
    double sign = luck % 2 ? -1 : 1;
    if (source->op == HOCKET_PROD)
        return sign * factor(source, index, luck >> 1);
    uint64_t terms = source->op == HOCKET_MIN || source->op == HOCKET_MAX ? 1 : (uint64_t)source->size;
    /* An average may divide before it adds. */
    uint64_t unit = source->op == HOCKET_AVG && budget >= terms * terms ? terms : 1;
    uint64_t most = budget >= terms ? budget / terms / unit : turn_of(source, index) < budget;
    double value = most ? sign * (double)(unit * (1 + (luck >> 1) % most)) * ldexp(1, -(int)(index % 3)) : 0;
    return source->op != HOCKET_AVG || divides_exactly(type->part, value, source->size) ? value : 0;
}

void exact_fill_ordinary(void *buffer, size_t count, const exact_source *source)
{
    if (FORMATS[source->dtype].digits && oracle_accepts(source->dtype, source->op))
        fill_floats(buffer, count, source, ordinary_value_at);
    else
        oracle_fill(buffer, count, source->dtype, source->seed);
}
