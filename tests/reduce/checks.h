/* Checks of the sets that hk_kernels_available lists. They use no test framework, so that they also run
 * cross-compiled. Each prints its first failure. */
#ifndef TEST_CHECKS_H
#define TEST_CHECKS_H

#include <stdbool.h>

typedef struct check {
    const char *name;
    bool (*passes)(void);
} check;

enum { CHECK_COUNT = 11 };
extern const check checks[CHECK_COUNT];

bool known_values(void);

#endif
