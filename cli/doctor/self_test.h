/* Starts ranks on this host, and checks what their calls return. */
#ifndef CLI_DOCTOR_SELF_TEST_H
#define CLI_DOCTOR_SELF_TEST_H

#include <stdbool.h>

typedef struct self_test {
    const char *transport;
    int ranks;
    double timeout;
    enum { TEST_PASSED, TEST_WRONG, TEST_LATE, TEST_REFUSED, TEST_BROKE } outcome;
    int calls; /* checked on each rank */
    double seconds;
    char error[2048];
    char description[2048]; /* rank 0's hocket_describe */
} self_test;

/* The caller sets the first three fields. The ranks see none of the user's settings. */
void self_test_run(self_test *test);

#endif
