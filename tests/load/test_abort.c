/* hocket_abort, from a thread of its own, ends every kind of wait on every rank. No deadline helps. */
#include "library/failure.h"
#include "library/message.h"
#include "library/trial.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

typedef enum wait_kind {
    IN_COLLECTIVE,
    IN_SPLIT,
    IN_ALLOC,
    IN_RECV,
    IN_RECV_FROM_ANY,
    IN_SEND,
    IN_WAIT,
    POLLING,
    AWAITING_CALLBACK,
    IDLE, /* it makes no call, but is on the way between others */
    WAIT_KINDS
} wait_kind;

static void note_status(void *status, hocket_status result)
{
    *(atomic_int *)status = (int)result;
}

static hocket_status wait_in_background(hocket_comm *comm, wait_kind kind, int peer)
{
    atomic_int called_with = HOCKET_OK;
    hocket_request *request = NULL;
    hocket_opts opts = opts_with_request(kind == AWAITING_CALLBACK ? NULL : &request);
    opts.callback = note_status;
    opts.callback_context = &called_with;
    hocket_status status = hocket_recv(comm, NULL, 0, HOCKET_U8, peer, 0, &opts);
    if (status)
        return status;
    for (int done = 0; kind == POLLING && !done; job_sleep(0.001))
        hocket_test(request, &done);
    if (request)
        return hocket_wait(request);
    while (!called_with)
        job_sleep(0.001);
    CHECK_STATUS(hocket_comm_status(comm), (hocket_status)called_with);
    return (hocket_status)called_with;
}

static hocket_status wait_in_vain(hocket_comm *comm, wait_kind kind)
{
    static char buffer[WAITING_BYTES];
    int peer = (hocket_rank(comm) + 1) % hocket_size(comm);
    hocket_comm *part;
    void *memory;
    switch (kind) {
    case IN_COLLECTIVE:
        return hocket_broadcast(comm, buffer, sizeof buffer, HOCKET_U8, 0, NULL);
    case IN_SPLIT:
        return hocket_split(comm, 0, 0, NULL, &part);
    case IN_ALLOC:
        return hocket_alloc(comm, 1, &memory, NULL);
    case IN_RECV:
    case IN_RECV_FROM_ANY:
        return hocket_recv(comm, NULL, 0, HOCKET_U8, kind == IN_RECV ? peer : HOCKET_ANY_SOURCE, 0, NULL);
    case IN_SEND:
        return hocket_send(comm, buffer, sizeof buffer, HOCKET_U8, peer, 1, NULL);
    default:
        return wait_in_background(comm, kind, peer);
    }
}

static void *abort_soon(void *comm)
{
    job_sleep(0.06); /* by when the others sleep */
    CHECK_OK(hocket_abort(comm));
    return NULL;
}

static void check_aborted(hocket_status status, int aborter, double start)
{
    CHECK_STATUS(status, HOCKET_ERR_ABORTED);
    check_blame(HOCKET_ERR_ABORTED, aborter);
    CHECK(job_now() - start < PROMPT_SECONDS);
}

/* Each rank takes each kind in turn. Some are always outside the collectives, so none can finish. */
static void ends_every_kind_of_wait(job_rank *me)
{
    for (int round = 0, posts = 0; round < WAIT_KINDS; round++) {
        int aborter = round * 3 % me->size;
        wait_kind kind = (wait_kind)((me->rank + round) % WAIT_KINDS);
        job_note("round %d, wait %d", round, kind);
        for (int rank = 0; rank < me->size; rank++)
            posts += (rank + round) % WAIT_KINDS != IDLE;
        pthread_t thread;
        bool aborts = me->rank == aborter;
        CHECK(!aborts || pthread_create(&thread, NULL, abort_soon, me->comm) == 0);
        double start = job_now();
        if (kind != IDLE) {
            check_aborted(wait_in_vain(me->comm, kind), aborter, start);
            job_post();
        }
        job_await(posts);
        check_aborted(hocket_barrier(me->comm, NULL), aborter, start);
        CHECK(!aborts || pthread_join(thread, NULL) == 0);
        job_restart(me, NULL);
    }
}

typedef enum bystander { IS_IDLE, IS_FROZEN, HAS_LEFT } bystander;

/* Across hosts, the two have no link to each other, and the ranks that they do have links to are of no help.
 * In a small job those are all the others, and in a large one the first of the waiter's host. */
static void reaches_a_rank_with_no_link_to_it(job_rank *me)
{
    int waiter = 1, aborter = me->size - 2, bystanders = me->size > HOCKET_MAX_HOST_RANKS ? 1 : me->size - 2;
    double start = job_now();
    if (me->rank == aborter) {
        job_await(bystanders);
        abort_soon(me->comm);
    } else if (me->rank == waiter) {
        /* From itself, so that the wait makes no link and misses no rank that has left. */
        check_aborted(hocket_recv(me->comm, NULL, 0, HOCKET_U8, waiter, 0, NULL), aborter, start);
        for (; me->variant == IS_FROZEN && job_posts() < 2 * bystanders; job_sleep(0.01))
            for (int rank = 0; rank < me->size; rank++)
                CHECK(kill(job_pid(rank), SIGCONT) == 0);
    } else if (bystanders > 1 || me->rank == 0) {
        if (me->variant == HAS_LEFT) {
            CHECK_OK(hocket_destroy(me->comm));
            me->comm = NULL;
        }
        job_post();
        if (me->variant == IS_FROZEN) {
            raise(SIGSTOP);
            job_post();
        }
    }
    job_meet();
}

#define NO_DEADLINE "HOCKET_TIMEOUT=never HOCKET_LOG=off"

static const struct CMUnitTest TESTS[] = {
    JOB_TEST(ends_every_kind_of_wait, .size = 11, .hosts = ONE_HOST, .settings = NO_DEADLINE),
    JOB_TEST(ends_every_kind_of_wait, .size = 11, .hosts = OVER_TCP, .settings = NO_DEADLINE),
    JOB_TEST(ends_every_kind_of_wait, .size = 11, .hosts = "abacbad", .settings = NO_DEADLINE),
    JOB_TEST(reaches_a_rank_with_no_link_to_it, .size = 8, .variant = IS_IDLE, .hosts = OVER_TCP,
             .settings = NO_DEADLINE),
    JOB_TEST(reaches_a_rank_with_no_link_to_it, .size = 8, .variant = IS_FROZEN, .hosts = OVER_TCP,
             .settings = NO_DEADLINE),
    JOB_TEST(reaches_a_rank_with_no_link_to_it, .size = 8, .variant = HAS_LEFT, .hosts = OVER_TCP,
             .settings = NO_DEADLINE),
    JOB_TEST(reaches_a_rank_with_no_link_to_it, .size = 8, .variant = IS_IDLE, .hosts = "aabbccdd",
             .settings = NO_DEADLINE),
    JOB_TEST(reaches_a_rank_with_no_link_to_it, .size = 8, .variant = IS_FROZEN, .hosts = "aabbccdd",
             .settings = NO_DEADLINE),
    JOB_TEST(reaches_a_rank_with_no_link_to_it, .size = 8, .variant = HAS_LEFT, .hosts = "aabbccdd",
             .settings = NO_DEADLINE),
    JOB_TEST(reaches_a_rank_with_no_link_to_it, .size = 260, .slow_across_hosts = true, .variant = IS_FROZEN,
             .hosts = "aabbccdd", .settings = NO_DEADLINE),
};

JOB_MAIN(TESTS)
