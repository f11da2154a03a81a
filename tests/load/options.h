/* How long a load test runs, and on which seed. */
#ifndef TEST_OPTIONS_H
#define TEST_OPTIONS_H

#include <stdint.h>
#include <stdlib.h>

static inline uint64_t number_from(const char *variable, uint64_t otherwise)
{
    const char *text = getenv(variable);
    return text && *text ? strtoull(text, NULL, 10) : otherwise;
}

#endif
