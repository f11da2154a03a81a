/* Seeded choices. Ranks that start from one seed and make the same throws agree without a word. */
#ifndef TEST_DICE_H
#define TEST_DICE_H

#include "library/trial.h"

#include <math.h>

static inline uint64_t dice_seed(uint64_t *dice)
{
    *dice = hash_of(*dice, 0);
    return hash_of(*dice, 1);
}

static inline int dice_below(uint64_t *dice, int sides)
{
    return (int)(dice_seed(dice) % (uint64_t)sides);
}

/* Each order of magnitude is as likely as any other. */
static inline double dice_between(uint64_t *dice, double least, double most)
{
    return least * pow(most / least, dice_below(dice, 1 << 20) / (double)(1 << 20));
}

#define DICE_PICK(dice, array) ((array)[dice_below(dice, sizeof(array) / sizeof((array)[0]))])

#endif
