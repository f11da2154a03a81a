/* The most ranks that one host takes, within an ordinary user's limits. */
#include "job.h"
#include "trial.h"
#include "usage.h"

#include <grp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

static void become_ordinary_user(job_rank *me)
{
    enum { NOBODY = 65534 };
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}) == 0);
    if (geteuid() != 0)
        return;
    CHECK(chown(me->folder, NOBODY, NOBODY) == 0);
    CHECK(setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    /* A change of user clears both. */
    CHECK(prctl(PR_SET_DUMPABLE, 1) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
}

static void pass_round_a_ring(const job_rank *me)
{
    int32_t mine = me->rank, theirs = -1;
    int left = (me->rank + me->size - 1) % me->size;
    hocket_transfer ring[] = {{HOCKET_SEND, &mine, 1, HOCKET_I32, (me->rank + 1) % me->size, 0, NULL},
                              {HOCKET_RECV, &theirs, 1, HOCKET_I32, left, 0, NULL}};
    CHECK_OK(hocket_batch(me->comm, ring, COUNT_OF(ring), NULL));
    CHECK_EQUAL(theirs, left);
}

static void a_full_host_does_everything(job_rank *me)
{
    trial_run_all(me->comm, 40, 1);
    CHECK(library_mappings().bytes < 8 * MIB * (size_t)me->size);
    pass_round_a_ring(me);

    pool shared = {.bytes = MIB};
    CHECK_OK(hocket_alloc(me->comm, shared.bytes, &shared.base, NULL));
    trial_plan plan = trial_plain(ALLREDUCE, 70001);
    plan.pool = &shared;
    plan.pooled = SOMETIMES;
    trial_run(me->comm, &plan);
    plan = trial_mixed(me->comm, ALLTOALLV, 600, 2);
    trial_run(me->comm, &plan);

    hocket_comm *row = NULL;
    CHECK_OK(hocket_split(me->comm, me->rank / 16, 0, NULL, &row));
    plan = trial_plain(ALLREDUCE, 9);
    trial_run(row, &plan);
    CHECK_OK(hocket_destroy(row));
}

/* The list of survivors takes several frames. */
static void many_hosts_recover(job_rank *me)
{
    job_meet();
    if (me->rank == 0)
        raise(SIGKILL);
    CHECK_STATUS(hocket_barrier(me->comm, NULL), HOCKET_ERR_PEER_LOST);
    hocket_comm *survivors;
    CHECK_OK(hocket_shrink(me->comm, NULL, &survivors));
    CHECK_OK(hocket_destroy(me->comm));
    me->comm = survivors;
    CHECK_EQUAL(hocket_size(survivors), --me->size);
    CHECK_EQUAL(hocket_rank(survivors), --me->rank);
    pass_round_a_ring(me);
}

static const struct CMUnitTest TESTS[] = {
    JOB_TEST(many_hosts_recover, .size = 160, .hosts = "aabbccddee", .killed = 1),
    JOB_TEST(a_full_host_does_everything, .size = HOCKET_MAX_HOST_RANKS, .prepare = become_ordinary_user),
};

JOB_MAIN(TESTS)
