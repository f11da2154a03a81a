#include "doctor/self_test.h"

#include "clock.h"
#include "doctor/apart.h"
#include "doctor/facts.h"

#include <hocket.h>
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A megabyte takes the paths for large messages. It is odd so that no piece ends on a round boundary. */
enum { LARGE = 262147, SMALL = 3 };
/* The ranks' own deadline comes first, since their message names the rank that is late. */
#define SPARE_SECONDS 2.0
#define LEAST_SECONDS 0.2

typedef struct board {
    self_test test;
    hocket_group_id id;
    double deadline;
    atomic_int failed;
} board;

typedef struct tester {
    board *board;
    hocket_comm *comm;
    int rank, size;
    float *in, *out;
    int calls;
    hocket_opts opts;
} tester;

/* Only the first failure is kept: the rest follow from it. */
static bool fail(tester *self, int outcome, const char *words)
{
    self_test *test = &self->board->test;
    if (atomic_exchange(&self->board->failed, 1) == 0) {
        test->outcome = outcome;
        snprintf(test->error, sizeof test->error, "%s", words);
    }
    return false;
}

static bool succeeds(tester *self, hocket_status status)
{
    return status == HOCKET_OK || fail(self,
                                       status == HOCKET_ERR_TIMEOUT  ? TEST_LATE
                                       : status == HOCKET_ERR_SYSTEM ? TEST_REFUSED
                                                                     : TEST_BROKE,
                                       hocket_last_error());
}

/* The test has one deadline, however many calls came before. */
static const hocket_opts *in_time(tester *self)
{
    self->opts = (hocket_opts)HOCKET_OPTS_INIT;
    self->opts.timeout = fmax(self->board->deadline - clock_seconds(), LEAST_SECONDS);
    return &self->opts;
}

/* Whole numbers, so that sums over 256 ranks are exact in any order. They differ from call to call. */
static float input(const tester *self, int rank, size_t at)
{
    return (float)(at % 1021 + (size_t)(rank * 7 + self->calls));
}

static void fill(tester *self, size_t count)
{
    for (size_t at = 0; at < count; at++) {
        self->in[at] = input(self, self->rank, at);
        self->out[at] = -1;
    }
}

static bool matches(tester *self, const char *call, size_t at, float expected)
{
    if (self->out[at] == expected)
        return true;
    char words[160];
    snprintf(words, sizeof words, "rank %d got %.9g in element %zu of %s, where %.9g is right", self->rank,
             self->out[at], at, call, expected);
    return fail(self, TEST_WRONG, words);
}

/* Whether `count` elements of the output from `at` are those of `sender`'s input from `from`. */
static bool came_from(tester *self, const char *call, size_t at, int sender, size_t from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!matches(self, call, at + i, input(self, sender, from + i)))
            return false;
    return true;
}

static bool are_sums(tester *self, const char *call, size_t from, size_t count)
{
    for (size_t at = 0; at < count; at++) {
        float first = input(self, 0, from + at), last = input(self, self->size - 1, from + at);
        if (!matches(self, call, at, (first + last) * (float)self->size / 2))
            return false;
    }
    return true;
}

static size_t piece_of(const tester *self, size_t count)
{
    return count / (size_t)self->size + 1;
}

static bool check_allreduce(tester *self, size_t count)
{
    return succeeds(self, hocket_allreduce(self->comm, self->in, self->out, count, HOCKET_F32, HOCKET_SUM,
                                           in_time(self))) &&
           are_sums(self, "an allreduce", 0, count);
}

static bool check_reduce_scatter(tester *self, size_t count)
{
    size_t piece = piece_of(self, count);
    return succeeds(self, hocket_reduce_scatter(self->comm, self->in, self->out, piece, HOCKET_F32,
                                                HOCKET_SUM, in_time(self))) &&
           are_sums(self, "a reduce_scatter", (size_t)self->rank * piece, piece);
}

static bool check_broadcast(tester *self, size_t count)
{
    int root = self->size - 1;
    if (self->rank == root)
        memcpy(self->out, self->in, count * sizeof *self->out);
    return succeeds(self, hocket_broadcast(self->comm, self->out, count, HOCKET_F32, root, in_time(self))) &&
           came_from(self, "a broadcast", 0, root, 0, count);
}

static bool check_allgather(tester *self, size_t count)
{
    size_t piece = piece_of(self, count);
    bool right =
        succeeds(self, hocket_allgather(self->comm, self->in, self->out, piece, HOCKET_F32, in_time(self)));
    for (int peer = 0; right && peer < self->size; peer++)
        right = came_from(self, "an allgather", (size_t)peer * piece, peer, 0, piece);
    return right;
}

static bool check_alltoall(tester *self, size_t count)
{
    size_t piece = piece_of(self, count);
    bool right =
        succeeds(self, hocket_alltoall(self->comm, self->in, self->out, piece, HOCKET_F32, in_time(self)));
    for (int peer = 0; right && peer < self->size; peer++)
        right = came_from(self, "an alltoall", (size_t)peer * piece, peer, (size_t)self->rank * piece, piece);
    return right;
}

static bool check_ring(tester *self, size_t count)
{
    int next = (self->rank + 1) % self->size, previous = (self->rank + self->size - 1) % self->size;
    hocket_transfer both[] = {{HOCKET_SEND, self->in, count, HOCKET_F32, next, 0, NULL},
                              {HOCKET_RECV, self->out, count, HOCKET_F32, previous, 0, NULL}};
    return succeeds(self, hocket_batch(self->comm, both, 2, in_time(self))) &&
           came_from(self, "a receive", 0, previous, 0, count);
}

static bool check_all(tester *self)
{
    static bool (*const checks[])(tester *, size_t) = {check_allreduce, check_reduce_scatter, check_broadcast,
                                                       check_allgather, check_alltoall,       check_ring};
    static const size_t counts[] = {SMALL, LARGE};
    static float in[LARGE + HOCKET_MAX_HOST_RANKS], out[LARGE + HOCKET_MAX_HOST_RANKS];
    self->in = in;
    self->out = out;
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++)
        for (size_t j = 0; j < sizeof checks / sizeof *checks; j++, self->calls++) {
            fill(self, counts[i] + (size_t)self->size);
            if (!checks[j](self, counts[i]))
                return false;
        }
    void *lent;
    if (!succeeds(self, hocket_alloc(self->comm, sizeof in, &lent, in_time(self))))
        return false;
    self->in = lent;
    fill(self, LARGE);
    bool right = check_ring(self, LARGE);
    self->calls++;
    return right && succeeds(self, hocket_barrier(self->comm, in_time(self)));
}

/* They may name a store, an interface or a file to write. A rank that is given its number, the size and a
 * group id reads no launcher's variables. */
static void drop_settings(void)
{
    char **kept = environ;
    for (char **entry = environ; entry && *entry; entry++)
        if (strncmp(*entry, "HOCKET_", strlen("HOCKET_")) != 0)
            *kept++ = *entry;
    if (kept)
        *kept = NULL;
    setenv("HOCKET_LOG", "off", 1);
    setenv("HOCKET_RECORDS", "off", 1);
}

static bool be_rank(int rank, void *results)
{
    board *shared = results;
    self_test *test = &shared->test;
    tester self = {.board = shared, .rank = rank, .size = test->ranks};
    drop_settings();
    hocket_config config = HOCKET_CONFIG_INIT;
    config.rank = rank;
    config.size = test->ranks;
    config.timeout = test->timeout;
    config.group_id = &shared->id;
    config.transport = test->transport;
    if (!succeeds(&self, hocket_init(&config, &self.comm)))
        return false;
    if (rank == 0)
        snprintf(test->description, sizeof test->description, "%s", hocket_describe(self.comm));
    bool passed = check_all(&self);
    if (rank == 0)
        test->calls = self.calls;
    hocket_destroy(self.comm);
    return passed;
}

static void blame(self_test *test, int outcome, int rank, const child_end *end)
{
    test->outcome = outcome;
    snprintf(test->error, sizeof test->error, "rank %d %s", rank, end->words);
}

static void judge(self_test *test, const child_end *ends)
{
    int unfinished = 0, last = 0;
    for (int rank = 0; rank < test->ranks; rank++) {
        /* This is the cause of whatever its peers then said. */
        if (ends[rank].how == CHILD_CRASHED || ends[rank].how == CHILD_NOT_STARTED) {
            blame(test, ends[rank].how == CHILD_CRASHED ? TEST_BROKE : TEST_REFUSED, rank, &ends[rank]);
            return;
        }
        if (ends[rank].how != CHILD_DONE) {
            unfinished++;
            last = rank;
        }
    }
    if (!unfinished || test->outcome != TEST_PASSED)
        return;
    blame(test, ends[last].how == CHILD_LATE ? TEST_LATE : TEST_BROKE, last, &ends[last]);
    if (unfinished > 1)
        snprintf(test->error, sizeof test->error, "%d of the %d ranks did not finish, and none said why",
                 unfinished, test->ranks);
}

void self_test_run(self_test *test)
{
    board shared = {.test = *test};
    if (hocket_make_group_id(&shared.id) != HOCKET_OK) {
        test->outcome = TEST_REFUSED;
        snprintf(test->error, sizeof test->error, "%s", hocket_last_error());
        return;
    }
    child_end *ends = grow(NULL, test->ranks, sizeof *ends);
    double began = clock_seconds();
    shared.deadline = began + test->timeout;
    run_apart(&(apart_job){test->ranks, be_rank, &shared, sizeof shared,
                           test->timeout + fmin(test->timeout, SPARE_SECONDS), .fail_together = true},
              ends);
    *test = shared.test;
    test->seconds = clock_seconds() - began;
    judge(test, ends);
    free(ends);
}
