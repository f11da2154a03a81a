/* Results that follow from the formats' definitions. They anchor the oracle, and the kernels with it. */
#include "checks.h"

#include "support/oracle.h"
#include "trial.h"

#include <stdio.h>
#include <string.h>

/* Values are bit patterns. A C64 has its real part in the low half. */
typedef struct known {
    const char *claim;
    hocket_dtype dtype;
    hocket_op op;
    int source_count;
    uint64_t sources[5];
    uint64_t result;
} known;

// clang-format off
static const known knowns[] = {
    {"3 x 20000 wraps to -5536", HOCKET_I16, HOCKET_SUM, 3, {20000, 20000, 20000}, (uint16_t)-5536},
    {"16 * 17 wraps to 16", HOCKET_U8, HOCKET_PROD, 2, {16, 17}, 16},
    {"the largest + 1 is the smallest", HOCKET_I64, HOCKET_SUM, 2, {INT64_MAX, 1}, (uint64_t)INT64_MIN},
    {"-1 is below 1", HOCKET_I8, HOCKET_MIN, 2, {1, 0xff}, 0xff},
    {"255 is above 1", HOCKET_U8, HOCKET_MAX, 2, {1, 0xff}, 0xff},
    {"-7 / 2 is -3", HOCKET_I32, HOCKET_AVG, 2, {(uint32_t)-3, (uint32_t)-4}, (uint32_t)-3},
    {"100 and 100 average -28", HOCKET_I8, HOCKET_AVG, 2, {100, 100}, (uint8_t)-28},
    {"200 and 200 average 72", HOCKET_U8, HOCKET_AVG, 2, {200, 200}, 72},
    {"and", HOCKET_U32, HOCKET_BAND, 2, {0xc, 0xa}, 0x8},
    {"or", HOCKET_U32, HOCKET_BOR, 2, {0xc, 0xa}, 0xe},
    {"xor", HOCKET_U32, HOCKET_BXOR, 2, {0xc, 0xa}, 0x6},

    {"2 and 4 are both true", HOCKET_BOOL, HOCKET_BAND, 2, {2, 4}, 1},
    {"true xor true", HOCKET_BOOL, HOCKET_BXOR, 2, {2, 4}, 0},
    {"a sum does not wrap", HOCKET_BOOL, HOCKET_SUM, 2, {128, 128}, 1},
    {"true and false", HOCKET_BOOL, HOCKET_MIN, 2, {9, 0}, 0},
    {"one source becomes 1", HOCKET_BOOL, HOCKET_PROD, 1, {9}, 1},

    {"(2^24 + 1) + 1 stays 2^24", HOCKET_F32, HOCKET_SUM, 3, {0x4b800000, 0x3f800000, 0x3f800000}, 0x4b800000},
    {"(1 + 1) + 2^24 does not", HOCKET_F32, HOCKET_SUM, 3, {0x3f800000, 0x3f800000, 0x4b800000}, 0x4b800001},
    {"subnormals are kept", HOCKET_F32, HOCKET_SUM, 2, {1, 2}, 3},
    {"-0 + -0 is -0", HOCKET_F32, HOCKET_SUM, 2, {0x80000000, 0x80000000}, 0x80000000},
    {"inf - inf", HOCKET_F32, HOCKET_SUM, 2, {0x7f800000, 0xff800000}, 0x7fc00000},
    {"a lone NaN", HOCKET_F32, HOCKET_SUM, 1, {0xff800001}, 0x7fc00000},
    {"-0 is below +0", HOCKET_F32, HOCKET_MIN, 3, {0, 0x80000000, 0}, 0x80000000},
    {"+0 is above -0", HOCKET_F32, HOCKET_MAX, 3, {0x80000000, 0, 0x80000000}, 0},
    {"max passes NaN on", HOCKET_F32, HOCKET_MAX, 3, {0, 0xffc00001, 0x7f800000}, 0x7fc00000},
    {"5 / 3 is not 5 * (1 / 3)", HOCKET_F32, HOCKET_AVG, 3, {0x40a00000, 0, 0}, 0x3fd55555},
    {"0.1 + 0.2", HOCKET_F64, HOCKET_SUM, 2, {0x3fb999999999999a, 0x3fc999999999999a}, 0x3fd3333333333334},
    {"min passes NaN on", HOCKET_F64, HOCKET_MIN, 2, {0xfff0000000000001, 0}, 0x7ff8000000000000},

    {"256 + 1 + 1 + 1 + 1 is 260", HOCKET_BF16, HOCKET_SUM, 5, {0x4380, 0x3f80, 0x3f80, 0x3f80, 0x3f80}, 0x4382},
    {"257 ties down to 256", HOCKET_BF16, HOCKET_SUM, 2, {0x4380, 0x3f80}, 0x4380},
    {"259 ties up to 260", HOCKET_BF16, HOCKET_SUM, 2, {0x4381, 0x3f80}, 0x4382},
    {"a lone NaN", HOCKET_BF16, HOCKET_MAX, 1, {0xffff}, 0x7fc0},
    {"2048 + 1 + 1 is 2050", HOCKET_F16, HOCKET_SUM, 3, {0x6800, 0x3c00, 0x3c00}, 0x6801},
    {"65504 + 16 overflows", HOCKET_F16, HOCKET_SUM, 2, {0x7bff, 0x4c00}, 0x7c00},
    {"an average does not", HOCKET_F16, HOCKET_AVG, 2, {0x7bff, 0x7bff}, 0x7bff},
    {"1.5 subnormal steps tie up", HOCKET_F16, HOCKET_PROD, 2, {0x0003, 0x3800}, 0x0002},
    {"a lone NaN", HOCKET_F16, HOCKET_SUM, 1, {0xfc01}, 0x7e00},
    {"16 + 1 + 1 is 18", HOCKET_F8E4M3, HOCKET_SUM, 3, {0x58, 0x38, 0x38}, 0x59},
    {"256 + 128 is 384", HOCKET_F8E4M3, HOCKET_SUM, 2, {0x78, 0x70}, 0x7c},
    {"-448 - 448 saturates", HOCKET_F8E4M3, HOCKET_SUM, 2, {0xfe, 0xfe}, 0xfe},
    {"2^-9 * 256 is 0.5", HOCKET_F8E4M3, HOCKET_PROD, 2, {0x01, 0x78}, 0x30},
    {"a lone NaN", HOCKET_F8E4M3, HOCKET_SUM, 1, {0xff}, 0x7f},
    {"1.5 * 2 is 3", HOCKET_F8E5M2, HOCKET_PROD, 2, {0x3e, 0x40}, 0x42},
    {"57344 + 4096 overflows", HOCKET_F8E5M2, HOCKET_SUM, 2, {0x7b, 0x6c}, 0x7c},
    {"a lone NaN", HOCKET_F8E5M2, HOCKET_SUM, 1, {0xfd}, 0x7e},

    {"(1 + 2i)(3 + 4i) is -5 + 10i", HOCKET_C64, HOCKET_PROD, 2, {0x400000003f800000, 0x4080000040400000}, 0x41200000c0a00000},
    {"a fused (x + xi)^2 would have a real part", HOCKET_C64, HOCKET_PROD, 2, {0x3f8000013f800001, 0x3f8000013f800001}, 0x4000000200000000},
    {"only the NaN part changes", HOCKET_C64, HOCKET_PROD, 1, {0x3f800000ffffffff}, 0x3f8000007fc00000},
};
// clang-format on

static bool holds(const known *k)
{
    size_t size = oracle_size(k->dtype);
    problem p = problem_create(k->dtype, k->op, k->source_count, 64); /* fills the widest vector */
    for (int s = 0; s < k->source_count; s++)
        for (size_t i = 0; i < p.count; i++)
            memcpy((char *)p.sources[s] + i * size, &k->sources[s], size);
    problem_solve(&p);
    uint64_t from_oracle = 0;
    memcpy(&from_oracle, p.expected, size);
    bool passed = from_oracle == k->result && trial_passes(&p, (trial){p.count, SEPARATE, ABSENT, 0});
    if (!passed)
        fprintf(stderr, "dtype %d, \"%s\": the oracle gives %#jx\n", k->dtype, k->claim,
                (uintmax_t)from_oracle);
    problem_destroy(&p);
    return passed;
}

bool known_values(void)
{
    bool passed = true;
    for (size_t i = 0; i < sizeof knowns / sizeof knowns[0]; i++)
        passed &= holds(&knowns[i]);
    return passed;
}
