/* The table of algorithms: their names, the collectives that they serve, and what they cost. */
#ifndef HK_ALGORITHMS_H
#define HK_ALGORITHMS_H

#include "engine/call.h"

/* The scratch slot holds two elements of any type for each of this many ranks. */
enum { HK_MOST_SCHEDULED_RANKS = 1 << 17 };

#define HK_KIND_BIT(kind) (1u << (kind))

typedef struct hk_algorithm {
    const char *name;
    unsigned kinds; /* of HK_KIND_BIT */
    hk_pattern pattern;
    hk_schedule *schedule; /* if the pattern is HK_SCHEDULED */
    /* Upper bounds for any one rank, as formulas that docs/algorithms.md explains and the simulator checks:
     * steps for one chunk, bytes sent to other hosts, and peers on other hosts. */
    const char *steps, *bytes, *peers;
} hk_algorithm;

/* Ended by a row with no name. */
extern const hk_algorithm hk_algorithms[];

#endif
