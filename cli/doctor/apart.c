#include "doctor/apart.h"

#include "clock.h"
#include "doctor/facts.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* A peer may notice a crash, and end, just before the crashed child can be reaped. */
#define AFTER_FAILURE_SECONDS 0.2
/* A child that is stuck in a driver outlasts even SIGKILL. */
#define AFTER_KILL_SECONDS 2.0

static _Noreturn void be_child(const apart_job *job, int index, void *results, pid_t parent)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(1);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    dup2(STDERR_FILENO, STDOUT_FILENO); /* what a library prints is no part of the report */
    _exit(job->work(index, results) ? 0 : 1);
}

static void note_status(child_end *end, int status)
{
    if (WIFSIGNALED(status)) {
        end->how = CHILD_CRASHED;
        snprintf(end->words, sizeof end->words, "was killed by signal %d (%s)", WTERMSIG(status),
                 strsignal(WTERMSIG(status)));
    } else {
        end->how = WEXITSTATUS(status) ? CHILD_FAILED : CHILD_DONE;
        snprintf(end->words, sizeof end->words, "exited with code %d", WEXITSTATUS(status));
    }
}

/* A child that has ended, or never began, has 0 in `pids`. Without `ends`, how they end is of no interest. */
static void await_children(const apart_job *job, pid_t *pids, child_end *ends, double deadline,
                           const sigset_t *child_signal)
{
    for (;;) {
        int running = 0, status;
        for (int i = 0; i < job->count; i++) {
            if (pids[i] && waitpid(pids[i], &status, WNOHANG) == pids[i]) {
                pids[i] = 0;
                if (ends)
                    note_status(&ends[i], status);
            }
            if (ends && !pids[i] && ends[i].how != CHILD_DONE && job->fail_together)
                deadline = fmin(deadline, clock_seconds() + AFTER_FAILURE_SECONDS);
            running += pids[i] != 0;
        }
        double left = fmin(deadline - clock_seconds(), 1);
        if (!running || left <= 0)
            return;
        sigtimedwait(child_signal, NULL, &(struct timespec){.tv_nsec = (long)(left * 999999999)});
    }
}

void run_apart(const apart_job *job, child_end *ends)
{
    sigset_t child_signal, before;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &child_signal, &before);
    fflush(stdout);

    pid_t parent = getpid(), *pids = grow(NULL, job->count, sizeof *pids);
    void *shared = mmap(NULL, job->results_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int refusal = shared == MAP_FAILED ? errno : 0;
    if (shared != MAP_FAILED)
        memcpy(shared, job->results, job->results_bytes);
    for (int i = 0; i < job->count; i++) {
        pid_t pid = refusal ? -1 : fork();
        if (pid == 0)
            be_child(job, i, shared, parent);
        if (pid < 0 && !refusal)
            refusal = errno;
        pids[i] = pid < 0 ? 0 : pid;
        ends[i].how = pid < 0 ? CHILD_NOT_STARTED : CHILD_LATE;
        if (pid < 0)
            snprintf(ends[i].words, sizeof ends[i].words, "could not start: %s", strerror(refusal));
        else
            snprintf(ends[i].words, sizeof ends[i].words, "did not finish in time");
    }
    await_children(job, pids, ends, clock_seconds() + job->seconds, &child_signal);
    for (int i = 0; i < job->count; i++)
        if (pids[i])
            kill(pids[i], SIGKILL);
    await_children(job, pids, NULL, clock_seconds() + AFTER_KILL_SECONDS, &child_signal);

    if (shared != MAP_FAILED) {
        memcpy(job->results, shared, job->results_bytes);
        munmap(shared, job->results_bytes);
    }
    free(pids);
    sigprocmask(SIG_SETMASK, &before, NULL);
}
