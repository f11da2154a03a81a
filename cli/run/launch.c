/* The front process: it stands for the job in the user's shell. */
#include "run/launch.h"

#include "commands.h"
#include "run/descendants.h"
#include "run/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

launch_options launch_defaults(void)
{
    return (launch_options){.bind = true, .kill_after = 3};
}

/* A signal that was ignored on entry stays so, or nohup would not work. */
static sigset_t signals_to_handle(void)
{
    static const int passed_on[] = {SIGINT,  SIGTERM, SIGHUP,  SIGQUIT, SIGUSR1,
                                    SIGUSR2, SIGTSTP, SIGTTIN, SIGTTOU};
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    for (size_t i = 0; i < sizeof passed_on / sizeof *passed_on; i++) {
        struct sigaction action;
        if (sigaction(passed_on[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&signals, passed_on[i]);
    }
    return signals;
}

static void tell_supervisor(int pipe, int number, bool from_terminal)
{
    signal_message message = {.number = number, .from_terminal = from_terminal};
    /* A supervisor that cannot be told has ended, and SIGCHLD says so. */
    (void)!write(pipe, &message, sizeof message);
}

/* Stops with the signal that the shell expects to see, and returns once continued. */
static void stop_self(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    sigprocmask(SIG_BLOCK, &only, NULL);
}

/* Returns the supervisor's wait status. */
static int pass_signals_on(pid_t supervisor, int pipe, const sigset_t *signals)
{
    for (;;) {
        siginfo_t info;
        int number = sigwaitinfo(signals, &info);
        if (number == SIGCHLD) {
            int status;
            for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
                if (pid == supervisor)
                    return status;
        } else if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU) {
            tell_supervisor(pipe, SIGTSTP, info.si_code == SI_KERNEL);
            stop_self(number);
            tell_supervisor(pipe, SIGCONT, false);
        } else if (number > 0) {
            /* Unlike a key's signal, a hang-up may go to this process alone. */
            tell_supervisor(pipe, number, info.si_code == SI_KERNEL && number != SIGHUP);
        }
    }
}

int launch(const launch_options *options)
{
    supervisor_setup setup = {.options = options, .front_group = getpgrp(), .signals = signals_to_handle()};
    sigset_t blocked = setup.signals;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &blocked, &setup.inherited_mask);
    signal(SIGCHLD, SIG_DFL);

    /* Children from before the exec, such as a shell's >(tee log), must not be taken for orphans. */
    bool adopts_orphans = !has_children() && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;

    int messages[2];
    pid_t supervisor = pipe2(messages, O_CLOEXEC | O_NONBLOCK) == 0 ? fork() : -1;
    if (supervisor < 0) {
        fprintf(stderr, "hocket: cannot start the job: %s\n", strerror(errno));
        return EXIT_FAILED;
    }
    if (supervisor == 0) {
        close(messages[1]);
        setup.front_pipe = messages[0];
        _exit(supervise(&setup));
    }
    close(messages[0]);

    int status = pass_signals_on(supervisor, messages[1], &setup.signals);
    close(messages[1]);
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    if (adopts_orphans)
        kill_descendants();
    fprintf(stderr, "hocket: the job's supervisor (pid %d) was killed by signal %d (%s)\n", (int)supervisor,
            WTERMSIG(status), strsignal(WTERMSIG(status)));
    return 128 + WTERMSIG(status);
}
