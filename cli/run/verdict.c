#include "run/verdict.h"

#include "clock.h"

#include <errno.h>
#include <string.h>
#include <sys/wait.h>

/* A dying rank's sockets close before its parent hears of it, so a peer can notice and exit first. */
#define OVERTAKING_SECONDS 0.1

void verdict_init(verdict *self, const launch_options *options, output *notices)
{
    *self = (verdict){.options = options, .output = notices};
    sigemptyset(&self->sent);
}

void verdict_note_signal(verdict *self, int number)
{
    sigaddset(&self->sent, number);
    self->ending = true;
}

void verdict_note_failure(verdict *self, int exit_code)
{
    if (self->exit_code == 0)
        self->exit_code = exit_code;
}

static void note_start_error(verdict *self, int error)
{
    if (!self->start_refused)
        output_notice(self->output, "cannot run '%s': %s%s", self->options->program, strerror(error),
                      error == ENOEXEC ? " (a script needs a #! line)" : "");
    self->start_refused = true;
    verdict_note_failure(self, error == ENOENT ? 127 : 126);
}

static void note_exit(verdict *self, int rank, pid_t pid, int code)
{
    bool first = self->exit_code == 0;
    if ((first || self->options->keep_going) && !self->options->program_explains_exit)
        output_notice(self->output, "rank %d (pid %d) exited with code %d", rank, (int)pid, code);
    if (first)
        self->open_until = clock_seconds() + OVERTAKING_SECONDS;
    verdict_note_failure(self, code);
}

/* Whether the user knows already why a rank got this signal. */
static bool is_expected(const verdict *self, const rank_set *ranks, int rank, int number)
{
    return sigismember(&self->sent, number) || (number == SIGPIPE && output_reader_left(self->output)) ||
           (number == SIGINT && rank == 0 && ranks->first_has_terminal);
}

static void note_death(verdict *self, const rank_set *ranks, int rank, int status)
{
    pid_t pid = ranks->pids[rank];
    int number = WTERMSIG(status);
    bool expected = is_expected(self, ranks, rank, number);
    /* SIGABRT is how many programs answer an error, so it may be an effect as well as a cause. */
    bool to_blame = self->exit_code == 0 ||
                    (!self->ending && !expected && number != SIGABRT && clock_seconds() < self->open_until);
    if ((to_blame || self->options->keep_going) && !expected)
        output_notice(self->output, "rank %d (pid %d) was killed by signal %d (%s)%s", rank, (int)pid, number,
                      strsignal(number), WCOREDUMP(status) ? " and dumped core" : "");
    if (to_blame) {
        self->exit_code = 128 + number;
        self->open_until = 0;
    }
}

bool verdict_note_end(verdict *self, const rank_set *ranks, int rank, int status)
{
    if (ranks_start_error(ranks, rank))
        note_start_error(self, ranks_start_error(ranks, rank));
    else if (WIFSIGNALED(status))
        note_death(self, ranks, rank, status);
    else if (WEXITSTATUS(status) != 0)
        note_exit(self, rank, ranks->pids[rank], WEXITSTATUS(status));
    else
        return false;
    return true;
}
