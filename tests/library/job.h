/* Runs a function in several forked ranks, as one cmocka test:
 *
 *     static void barrier_returns(job_rank *me)
 *     {
 *         CHECK_OK(hocket_barrier(me->comm, NULL));
 *     }
 *
 *     static const struct CMUnitTest TESTS[] = {JOB_TEST(barrier_returns, .size = 3)};
 *     JOB_MAIN(TESTS)
 *
 * Each rank gets HOCKET_RANK, HOCKET_SIZE, a fresh file store and a HOCKET_TIMEOUT shorter than the hang
 * guard. Other settings, such as HOCKET_ALGORITHM, are inherited. Ranks use CHECK, never cmocka's asserts.
 * Their output is shown if the job fails. A pattern on the command line ('barrier*') picks tests.
 *
 * TEST_HOSTS, a placement, runs the jobs that have none of their own across hosts. TEST_QUICK leaves out
 * those that are slow there. */
#ifndef TEST_JOB_H
#define TEST_JOB_H

#include "placement.h"

#include <hocket.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <sys/types.h>

#include <cmocka.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

enum { JOB_MAX_RANKS = 2 * HOCKET_MAX_HOST_RANKS };

typedef struct job_rank {
    int rank;
    int size;
    int variant;
    hocket_comm *comm;  /* destroyed after the function, unless it is NULL */
    const char *folder; /* of the store */
} job_rank;

typedef struct job {
    int size;
    void (*run)(job_rank *me);
    int variant;                   /* for `run` to read */
    const char *settings;          /* "HOCKET_LOG=off HOCKET_TIMEOUT=2" */
    void (*prepare)(job_rank *me); /* runs before hocket_init */
    bool no_init;                  /* `run` starts with no communicator */
    uint64_t killed;               /* bit r: rank r must die of SIGKILL; the others must exit with 0 */
    const char *hosts;             /* a placement, for a job that makes sense on no other */
    bool slow_across_hosts;
    void (*attend)(void); /* runs in the parent every few milliseconds, as long as the job does */
    bool (*judge)(void);  /* runs there once all ranks have ended as they should */
} job;

/* Fails the current cmocka test if a rank fails, hangs or leaves a process behind. */
void job_run(const job *plan);
/* The same for a program without cmocka. Returns whether all went well. */
bool job_try(const job *plan);

void job_test(void **state);
int job_main(int argc, char **argv, const struct CMUnitTest *tests, size_t count);
#define JOB_TEST(function, ...)                                                                 \
    {                                                                                           \
        .name = #function " {" #__VA_ARGS__ "}", .test_func = job_test, .initial_state = &(job) \
        {                                                                                       \
            .run = (function), __VA_ARGS__                                                      \
        }                                                                                       \
    }
#define JOB_MAIN(tests)                                      \
    int main(int argc, char **argv)                          \
    {                                                        \
        return job_main(argc, argv, tests, COUNT_OF(tests)); \
    }

/* ---- Checks, for any thread of a rank. A failed one ends the job. ---- */

_Noreturn void job_fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void job_check_equal(long long got, long long want, const char *what, const char *file, int line);
void job_check_status(hocket_status got, hocket_status want, const char *what, const char *file, int line);
void job_check_text(const char *text, const char *words, const char *file, int line);

#define FAIL(...) job_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s", #condition))
#define CHECK_EQUAL(got, want) job_check_equal((long long)(got), (long long)(want), #got, __FILE__, __LINE__)
#define CHECK_STATUS(got, want) job_check_status(got, want, #got, __FILE__, __LINE__)
#define CHECK_OK(got) job_check_status(got, HOCKET_OK, #got, __FILE__, __LINE__)
/* Whole words only: "rank 1" is not in "rank 12". */
#define CHECK_TEXT(text, words) job_check_text(text, words, __FILE__, __LINE__)
#define CHECK_ERROR_SAYS(words) CHECK_TEXT(hocket_last_error(), words)

/* For a rank that a launcher started: the number that a failed check prints. */
void job_name_rank(int rank);
/* Says which case of a table this thread is in. A failed check prints it. */
void job_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* ---- Ordering ranks without the library ---- */

void job_meet(void); /* a barrier of all ranks */
void job_post(void); /* adds one to a counter that all ranks share */
int job_posts(void);
void job_await(int posts); /* waits until it reaches `posts` */
bool job_has_posts(int posts);
void job_await_exit(int rank);    /* the rank stays a zombie until the job ends */
void job_agree(const char *text); /* the n-th text of each rank must equal the n-th of any other */
pid_t job_pid(int rank);

/* ---- Odds and ends ---- */

/* Replaces me->comm with a new communicator. Waits for all ranks first, so that none sees another leave. */
void job_restart(job_rank *me, const hocket_config *config);
/* What this rank wrote to stderr since the last call. Valid until the next. */
const char *job_take_log(void);
/* As fork, but the child cannot outlive this process. */
pid_t job_fork(void);
/* Starts the hang guard anew, for a job whose length is up to the user. */
void job_still_moving(void);
void job_pin_to_one_core(job_rank *me);
double job_now(void);
void job_sleep(double seconds);

/* A bound on what the library does "at once": generous, yet far below the job's timeout. */
#define PROMPT_SECONDS 5.0

#endif
