#include "run/supervisor.h"

#include "clock.h"
#include "commands.h"
#include "run/descendants.h"
#include "run/output.h"
#include "run/ranks.h"
#include "run/verdict.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* Time for the survivors to print their own errors, and for the helpers of a finished job to follow it. */
#define GRACE_SECONDS 1.0
/* A process can fork between being listed and being killed, so the killing is repeated. */
#define KILL_INTERVAL_SECONDS 0.05
/* timeout(1) and service managers send one signal by two routes. That is not a second Ctrl-C. */
#define ECHO_SECONDS 0.25
/* How long the last output waits for its reader, which may be a person with a pager. */
#define READER_PATIENCE_SECONDS 600.0

typedef struct supervisor {
    const launch_options *options;
    int front_pipe;
    int signal_fd;
    output output;
    rank_set ranks;
    verdict verdict;
    /* Each of these times is infinite until it is known. */
    double interrupted_at;
    double terminate_at;
    double kill_at;
    double abandon_at;
    bool terminated;
} supervisor;

static void bring_forward(double *deadline, double seconds_from_now)
{
    *deadline = fmin(*deadline, clock_seconds() + seconds_from_now);
}

static void signal_everything(supervisor *job, int number)
{
    if (!signal_descendants(number))
        ranks_signal_groups(&job->ranks, number, false);
}

static void interrupt(supervisor *job, int number, bool from_terminal)
{
    if (isinf(job->interrupted_at)) {
        job->interrupted_at = clock_seconds();
        verdict_note_signal(&job->verdict, number);
        ranks_signal_groups(&job->ranks, number, from_terminal);
        ranks_signal_groups(&job->ranks, SIGCONT, false);
        /* Ctrl-C may have ended rank 0 already. The others still get all their time, and no second signal. */
        if (job->ranks.running > 0)
            job->terminate_at = INFINITY;
        bring_forward(&job->kill_at, job->options->kill_after);
    } else if (clock_seconds() > job->interrupted_at + ECHO_SECONDS) {
        bring_forward(&job->kill_at, 0);
    }
}

static void pass_signal_on(supervisor *job, int number, bool from_terminal)
{
    if (number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT)
        interrupt(job, number, from_terminal);
    else if (number == SIGUSR1 || number == SIGUSR2)
        ranks_signal_each(&job->ranks, number); /* it would kill a rank's children, which do not expect it */
    else
        ranks_signal_groups(&job->ranks, number, from_terminal);
}

static void note_stop(supervisor *job, int rank, int number)
{
    if ((number == SIGTTIN || number == SIGTTOU) && !(rank == 0 && job->ranks.first_has_terminal))
        output_notice(&job->output, "rank %d is stopped because it used the terminal, which it does not have",
                      rank);
}

static void note_end(supervisor *job, int rank, int status)
{
    bool interrupted = !isinf(job->interrupted_at);
    bool failed = verdict_note_end(&job->verdict, &job->ranks, rank, status);
    ranks_forget(&job->ranks, rank);
    if (ranks_start_error(&job->ranks, rank) || (interrupted && job->ranks.running == 0))
        bring_forward(&job->terminate_at, 0);
    else if (job->ranks.running == 0 || (failed && !job->options->keep_going && !interrupted))
        bring_forward(&job->terminate_at, GRACE_SECONDS);
}

static bool reap(supervisor *job, pid_t which)
{
    int status;
    pid_t pid = waitpid(which, &status, WNOHANG | WUNTRACED);
    int rank = pid > 0 ? ranks_find(&job->ranks, pid) : -1;
    if (rank >= 0 && WIFSTOPPED(status))
        note_stop(job, rank, WSTOPSIG(status));
    else if (rank >= 0)
        note_end(job, rank, status);
    return pid > 0;
}

static void read_front(supervisor *job)
{
    signal_message message;
    ssize_t length;
    while ((length = read(job->front_pipe, &message, sizeof message)) == sizeof message)
        pass_signal_on(job, message.number, message.from_terminal);
    if (length == 0) {
        close(job->front_pipe);
        job->front_pipe = -1;
        verdict_note_signal(&job->verdict, SIGKILL);
        bring_forward(&job->interrupted_at, 0);
        bring_forward(&job->kill_at, 0);
    }
}

static void read_signals(supervisor *job)
{
    struct signalfd_siginfo info;
    while (read(job->signal_fd, &info, sizeof info) == sizeof info) {
        if (info.ssi_signo != SIGCHLD) {
            pass_signal_on(job, (int)info.ssi_signo, false);
            continue;
        }
        /* The signal names the child that ended first; waitpid(-1) would begin with the lowest rank. */
        reap(job, (pid_t)info.ssi_pid);
        while (reap(job, -1)) {
        }
    }
}

/* Returns whether `other_fd`, which may be -1, is ready. */
static bool handle_events(supervisor *job, double deadline, int other_fd)
{
    struct pollfd watched[] = {
        {job->front_pipe, POLLIN, 0}, {job->signal_fd, POLLIN, 0}, {other_fd, POLLIN, 0}};
    poll(watched, 3, poll_milliseconds(deadline - clock_seconds()));
    if (watched[0].revents)
        read_front(job);
    if (watched[1].revents)
        read_signals(job);
    return watched[2].revents != 0;
}

static void terminate(supervisor *job)
{
    job->terminated = true;
    verdict_note_signal(&job->verdict, SIGTERM);
    signal_everything(job, SIGTERM);
    signal_everything(job, SIGCONT);
    bring_forward(&job->kill_at, job->options->kill_after);
}

static void kill_everything(supervisor *job)
{
    if (isinf(job->abandon_at) && job->ranks.running > 0 && job->front_pipe >= 0)
        output_notice(&job->output, "killing %d rank%s that did not end", job->ranks.running,
                      job->ranks.running == 1 ? "" : "s");
    verdict_note_signal(&job->verdict, SIGKILL);
    signal_everything(job, SIGKILL);
    job->kill_at = clock_seconds() + KILL_INTERVAL_SECONDS;
    bring_forward(&job->abandon_at, KILL_PATIENCE_SECONDS);
}

static void wait_for_processes(supervisor *job)
{
    while (has_children()) {
        double now = clock_seconds();
        if (now >= job->abandon_at) {
            output_notice(&job->output, "some processes of the job outlived SIGKILL and are left behind");
            verdict_note_failure(&job->verdict, EXIT_FAILED);
            return;
        }
        if (!job->terminated && now >= job->terminate_at)
            terminate(job);
        if (now >= job->kill_at)
            kill_everything(job);
        handle_events(job, fmin(job->kill_at, job->terminated ? INFINITY : job->terminate_at), -1);
    }
}

static void wait_for_output(supervisor *job)
{
    double started = clock_seconds();
    for (int done_fd; (done_fd = output_finish_next(&job->output)) >= 0;) {
        double deadline;
        do {
            deadline =
                fmin(started + READER_PATIENCE_SECONDS, fmax(started, job->interrupted_at) + GRACE_SECONDS);
            if (clock_seconds() >= deadline) {
                verdict_note_failure(&job->verdict, EXIT_FAILED);
                return;
            }
        } while (!handle_events(job, deadline, done_fd));
    }
    if (output_was_lost(&job->output))
        verdict_note_failure(&job->verdict, EXIT_FAILED);
}

int supervise(const supervisor_setup *setup)
{
    supervisor job = {.options = setup->options,
                      .front_pipe = setup->front_pipe,
                      .interrupted_at = INFINITY,
                      .terminate_at = INFINITY,
                      .kill_at = INFINITY,
                      .abandon_at = INFINITY};
    setpgid(0, 0);
    prctl(PR_SET_NAME, "hocket-job"); /* so that it survives `killall -9 hocket`, and cleans up */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    verdict_init(&job.verdict, job.options, &job.output);

    job.signal_fd = signalfd(-1, &setup->signals, SFD_CLOEXEC | SFD_NONBLOCK);
    bool started = job.signal_fd >= 0 && output_open(&job.output, job.options->ranks, job.options->prefix) &&
                   ranks_start(&job.ranks, setup, &job.output) && output_start(&job.output);
    if (!started) {
        int error = errno;
        ranks_signal_groups(&job.ranks, SIGKILL, false);
        kill_descendants();
        fprintf(stderr, "hocket: cannot start %d ranks: %s%s\n", job.options->ranks, strerror(error),
                error == EMFILE ? " (each takes two; see ulimit -n)" : "");
        return EXIT_FAILED;
    }
    wait_for_processes(&job);
    wait_for_output(&job);
    return job.verdict.exit_code;
}
