/* The sockets between hosts: how many there are, where they listen, and who else may turn up. */
#include "failure.h"
#include "message.h"
#include "sockets.h"
#include "trial.h"

#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static void allreduces_need_far_fewer_sockets_than_ranks(job_rank *me)
{
    for (size_t count = 1; count <= MIB; count *= 16) {
        trial_plan plan = trial_plain(ALLREDUCE, count);
        trial_run(me->comm, &plan);
    }
    job_meet();
    int connected = own_sockets().connected;
    job_note("%d sockets", connected);
    CHECK(connected > 0 && connected <= me->size / 2);
    job_meet();
}

static void a_job_on_one_machine_stays_on_loopback(job_rank *me)
{
    trial_run_all(me->comm, 100, 1);
    job_meet();
    sockets held = own_sockets();
    CHECK_EQUAL(held.off_loopback, 0);
    CHECK_EQUAL(held.listening + held.connected > 0, job_spans_hosts);
    job_meet();
}

static void shared_memory_alone_is_refused_on_several_hosts(job_rank *me)
{
    CHECK_STATUS(hocket_init(NULL, &me->comm), HOCKET_ERR_UNSUPPORTED);
    CHECK_ERROR_SAYS("HOCKET_TRANSPORT");
}

/* ---- Strays ---- */

static int connect_to(const struct sockaddr_storage *listener)
{
    int stray = socket(listener->ss_family, SOCK_STREAM, 0);
    CHECK(stray >= 0 && connect(stray, (const struct sockaddr *)listener, sizeof *listener) == 0);
    return stray;
}

static void say(int stray, const void *words, size_t bytes)
{
    CHECK_EQUAL(send(stray, words, bytes, MSG_NOSIGNAL), bytes);
}

/* They come before the links that the calls need, and those that stay open outlast the calls. */
static void strays_at_a_data_port_delay_nobody(job_rank *me)
{
    static const char HTTP[] = "GET /metrics HTTP/1.1\r\nHost: localhost\r\nUser-Agent: health-check/1.0\r\n"
                               "Accept: text/plain, application/json\r\nConnection: keep-alive\r\n\r\n";
    sockets held = own_sockets();
    CHECK(held.listening > 0 && held.off_loopback == 0);
    for (int i = 0; i < held.listening; i++) {
        for (int silent = 0; silent < me->variant; silent++)
            connect_to(&held.listeners[i]);
        close(connect_to(&held.listeners[i]));
        say(connect_to(&held.listeners[i]), HTTP, strlen(HTTP));
        say(connect_to(&held.listeners[i]), HTTP, 1);
    }
    job_meet();
    double start = job_now();
    trial_run_all(me->comm, 10 * KIB, 1);
    CHECK(job_now() - start < PROMPT_SECONDS);
    CHECK_OK(hocket_comm_status(me->comm));
}

/* ---- Limits ---- */

enum { LIMITED = 1 };

static void limit_descriptors(job_rank *me)
{
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = (rlim_t)me->variant;
    if (me->rank == LIMITED)
        CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

static hocket_status checked_alltoall(hocket_comm *comm, size_t count)
{
    trial_plan plan = trial_plain(ALLTOALL, count);
    trial *attempt = trial_new(comm, &plan);
    hocket_status status = trial_start(attempt, NULL);
    (status == HOCKET_OK ? trial_expect_result : trial_expect_any_output)(attempt);
    return status;
}

static void an_alltoall_short_of_descriptors_completes_or_names_the_rank(job_rank *me)
{
    struct rlimit usual;
    CHECK(getrlimit(RLIMIT_NOFILE, &usual) == 0);
    limit_descriptors(me);
    double start = job_now();
    hocket_status status = hocket_init(NULL, &me->comm);
    for (size_t count = 1; count < 100000 && status == HOCKET_OK; count *= 256)
        status = checked_alltoall(me->comm, count);
    if (status == HOCKET_OK)
        status = hocket_barrier(me->comm, NULL);
    CHECK(job_now() - start < 2 * PROMPT_SECONDS);
    CHECK(setrlimit(RLIMIT_NOFILE, &usual) == 0);

    job_agree(status == HOCKET_OK ? "completed" : "failed");
    if (status != HOCKET_OK && me->rank == LIMITED) {
        CHECK_STATUS(status, HOCKET_ERR_SYSTEM);
        CHECK_ERROR_SAYS("open files");
    } else if (status != HOCKET_OK) {
        check_error_names_rank(LIMITED);
        CHECK_EQUAL(last_failure().rank, LIMITED);
    }
    job_meet();
}

static void more_ranks_than_one_host_takes(job_rank *me)
{
    /* Not those that link every pair of ranks: tens of thousands of sockets take too long. */
    static const collective KINDS[] = {BARRIER, ALLREDUCE,      BROADCAST, ALLGATHERV,
                                       GATHER,  REDUCE_SCATTER, ALLTOALL};
    for (size_t i = 0; i < COUNT_OF(KINDS); i++) {
        trial_plan plan = trial_plain(KINDS[i], 10);
        plan.root = me->size - 1;
        trial_run(me->comm, &plan);
    }
    if (me->rank == me->size - 1)
        send_seeded(me->comm, MIB, 1, 0, 0);
    if (me->rank == 0)
        recv_seeded(me->comm, MIB, 1, me->size - 1, 0);
}

static const struct CMUnitTest TESTS[] = {
    JOB_TEST(allreduces_need_far_fewer_sockets_than_ranks, .size = 33, .hosts = OVER_TCP),
    JOB_TEST(a_job_on_one_machine_stays_on_loopback, .size = 3, .hosts = ONE_HOST),
    JOB_TEST(a_job_on_one_machine_stays_on_loopback, .size = 3, .hosts = OVER_TCP),
    JOB_TEST(a_job_on_one_machine_stays_on_loopback, .size = 3, .hosts = "aba"),
    JOB_TEST(shared_memory_alone_is_refused_on_several_hosts, .size = 3, .hosts = "aab", .no_init = true,
             .settings = "HOCKET_TRANSPORT=shm"),
    JOB_TEST(strays_at_a_data_port_delay_nobody, .size = 5, .hosts = OVER_TCP, .variant = 1),
    JOB_TEST(strays_at_a_data_port_delay_nobody, .size = 6, .hosts = "abacba", .variant = 100),
    JOB_TEST(an_alltoall_short_of_descriptors_completes_or_names_the_rank, .size = 16, .hosts = OVER_TCP,
             .no_init = true, .variant = 12),
    JOB_TEST(an_alltoall_short_of_descriptors_completes_or_names_the_rank, .size = 16, .hosts = OVER_TCP,
             .no_init = true, .variant = 18),
    JOB_TEST(more_ranks_than_one_host_takes, .size = 300, .hosts = "aab", .slow_across_hosts = true),
};

JOB_MAIN(TESTS)
