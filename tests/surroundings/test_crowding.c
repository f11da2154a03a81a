/* open-mpi/ompi#10426: 8 ranks on 2 cores, and then under a quota of half a core.
 *
 * The quota is a cgroup that the test makes below its own. Where it may not make one, the stand-in is to stop
 * the ranks for three quarters of every 100 ms, which is how that quota treats two busy cores. The library
 * then reads no quota. */
#include "library/job.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { UNLIMITED, UNDER_QUOTA, RANKS = 8, SUMS = 10000 };

static char cgroup[512]; /* empty if none could be made */

static bool write_to_cgroup(const char *name, const char *text)
{
    char path[640];
    snprintf(path, sizeof path, "%s/%s", cgroup, name);
    int file = open(path, O_WRONLY | O_CLOEXEC);
    bool written = file >= 0 && write(file, text, strlen(text)) == (ssize_t)strlen(text);
    close(file);
    return written;
}

static void make_cgroup(void)
{
    FILE *groups = fopen("/proc/self/cgroup", "re");
    for (char line[384]; groups && !*cgroup && fgets(line, sizeof line, groups);) {
        line[strcspn(line, "\n")] = '\0';
        bool unified = strstr(line, "::/");
        if (!unified && !strstr(line, ":cpu:") && !strstr(line, ":cpu,"))
            continue;
        snprintf(cgroup, sizeof cgroup, "/sys/fs/cgroup%s%s/hocket-test-%d", unified ? "" : "/cpu",
                 strchr(line, '/'), getpid());
        if (mkdir(cgroup, 0755) != 0) {
            *cgroup = '\0';
        } else if (!write_to_cgroup("cpu.max", "50000 100000") &&
                   !write_to_cgroup("cpu.cfs_quota_us", "50000")) {
            rmdir(cgroup);
            *cgroup = '\0';
        }
    }
    if (groups)
        fclose(groups);
}

static void crowd(job_rank *me)
{
    cpu_set_t cores;
    CHECK(sched_getaffinity(0, sizeof cores, &cores) == 0);
    for (int core = CPU_SETSIZE - 1; CPU_COUNT(&cores) > 2; core--)
        CPU_CLR(core, &cores);
    CHECK(sched_setaffinity(0, sizeof cores, &cores) == 0);
    CHECK(me->variant != UNDER_QUOTA || !*cgroup || write_to_cgroup("cgroup.procs", "0"));
}

static void signal_ranks(int number)
{
    for (int rank = 0; rank < RANKS; rank++)
        kill(job_pid(rank), number);
}

static pid_t start_stand_in(void)
{
    pid_t throttle = job_fork();
    if (throttle)
        return throttle;
    for (;; job_sleep(0.025)) {
        signal_ranks(SIGSTOP);
        job_sleep(0.075);
        signal_ranks(SIGCONT);
    }
}

static void sums_finish_with_no_false_alarm(job_rank *me)
{
    hocket_opts opts = HOCKET_OPTS_INIT;
    opts.timeout = 3;
    bool limited = me->variant == UNDER_QUOTA;
    pid_t throttle = limited && !*cgroup && me->rank == 0 ? start_stand_in() : 0;
    if (limited && *cgroup)
        CHECK_TEXT(hocket_describe(me->comm), "quota of 0 whole cores");
    int sums = job_spans_hosts && !getenv("TEST_THOROUGH") ? SUMS / 10 : SUMS; /* TCP takes far longer */
    double start = job_now();
    for (int64_t round = 0; round < sums; round++) {
        int64_t value = round + me->rank;
        CHECK_OK(hocket_allreduce(me->comm, &value, &value, 1, HOCKET_I64, HOCKET_SUM, &opts));
        CHECK_EQUAL(value, round * RANKS + RANKS * (RANKS - 1) / 2);
    }
    /* Waiters that spin would take a time slice for each call, minutes in all. */
    CHECK(job_now() - start < 80);
    if (throttle) {
        CHECK(kill(throttle, SIGKILL) == 0 && waitpid(throttle, NULL, 0) == throttle);
        signal_ranks(SIGCONT);
    }
    job_meet();
}

#define CROWDED(placement, limit)                                                                      \
    JOB_TEST(sums_finish_with_no_false_alarm, .size = RANKS, .hosts = (placement), .variant = (limit), \
             .prepare = crowd)

static const struct CMUnitTest TESTS[] = {
    CROWDED(ONE_HOST, UNLIMITED),
    CROWDED(OVER_TCP, UNLIMITED),
    CROWDED(ONE_HOST, UNDER_QUOTA),
    CROWDED(OVER_TCP, UNDER_QUOTA),
};

int main(int argc, char **argv)
{
    if (!getenv("TEST_NO_CGROUP"))
        make_cgroup();
    puts(*cgroup ? "the quota is a real cgroup's"
                 : "no cgroup was made, so stop signals stand in for the quota");
    int failed = job_main(argc, argv, TESTS, COUNT_OF(TESTS));
    return (*cgroup && rmdir(cgroup) != 0) || failed;
}
