/* Makes something go wrong at the library's n-th call of libc, so that a test can try every n. */
#ifndef TEST_MISHAPS_H
#define TEST_MISHAPS_H

typedef enum mishap {
    NO_MISHAP,
    /* These count the calls that take memory or a thread. */
    ONE_ALLOCATION_FAILS,
    MEMORY_RUNS_OUT,
    /* These also count those that open a socket or send. */
    DEATH,
    FREEZING,
} mishap;

/* `step` counts from 0. */
void mishap_plan(mishap kind, int step);

#endif
