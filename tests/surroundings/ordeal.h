/* A short job that uses all of the library while something is wrong with one rank, the victim. Most of its
 * time may be a wait for the deadline, so a test's one process runs many side by side. */
#ifndef TEST_ORDEAL_H
#define TEST_ORDEAL_H

#include "library/job.h"

enum { ORDEAL_MOST_RANKS = 8, EVERY_RANK = -1, ORDEAL_SECONDS = 3 };

typedef enum ordeal_store { IN_FILES, OVER_A_PORT, IN_REDIS, IN_CALLBACKS, BY_SECRET_ALONE } ordeal_store;

typedef struct ordeal_setting {
    const char *hosts; /* a placement */
    int size, per_root;
    ordeal_store store;
    int victim;
} ordeal_setting;

typedef struct ordeal {
    const char *trouble; /* for the report */
    ordeal_setting setting;
    int port;       /* of the store; 0 for a free one */
    int kind, step; /* for `begin` to read */
    /* In the victim, before hocket_init. It leads to ordeal_note_trouble. */
    void (*begin)(const struct ordeal *plan, int rank);
    /* If not NULL: in the victim after hocket_destroy, which then is checked for leaks. */
    void (*end)(void);

    bool must_fail, must_succeed;
    bool victim_is_lost;         /* it does not end by itself */
    const char *victim_says;     /* if it fails; alternatives are separated by '|' */
    double victim_fails_within;  /* seconds; 0 for the deadline */
    const char *others_say;      /* likewise */
    hocket_status others_status; /* HOCKET_OK for any */
} ordeal;

/* Tells ordeal_start that the victim has met its trouble. */
void ordeal_note_trouble(void);
/* Returns once the victim has met its trouble, or with false once the job has succeeded without. Every rank
 * must get right answers, or a failure that blames the victim. */
bool ordeal_start(const job_rank *me, const ordeal *plan);
/* Waits for all that were started, and fails the test if any went wrong. */
void ordeal_finish_all(void);

/* For a function that calls those. */
#define ORDEAL_TEST(function) JOB_TEST(function, .size = 1, .no_init = true)

#endif
