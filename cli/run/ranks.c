#include "run/ranks.h"

#include "run/placement.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

/* What every child needs between fork and exec. */
typedef struct starter {
    const supervisor_setup *setup;
    pid_t supervisor;
    placement *placement;
    struct rlimit inherited_files;
    int null_fd;
} starter;

static bool set_number(const char *name, int number)
{
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    return setenv(name, text, 1) == 0;
}

static bool set_new_secret(void)
{
    unsigned char random[32];
    char text[2 * sizeof random + 1];
    if (getentropy(random, sizeof random) != 0)
        return false;
    for (size_t i = 0; i < sizeof random; i++)
        snprintf(text + 2 * i, 3, "%02x", random[i]);
    return setenv("HOCKET_SECRET", text, 1) == 0;
}

/* As execvp, which would hand a file of unknown format to a shell, once for every rank. Sets errno. */
static void exec_from_path(const char *program, char *const *argv)
{
    if (!*program || strchr(program, '/')) {
        execv(program, argv);
        return;
    }
    int error = ENOENT;
    const char *folder = getenv("PATH");
    if (!folder)
        folder = "/usr/local/bin:/usr/bin:/bin";
    for (;; folder++) {
        int length = (int)strcspn(folder, ":");
        char path[PATH_MAX];
        if (snprintf(path, sizeof path, "%.*s%s%s", length, folder, length ? "/" : "", program) < PATH_MAX &&
            access(path, F_OK) == 0) {
            execv(path, argv);
            error = errno;
        }
        folder += length;
        if (!*folder || (error != ENOENT && error != EACCES))
            break;
    }
    errno = error;
}

static bool leads_group(const rank_set *ranks, int rank)
{
    return rank > 0 || !ranks->first_has_terminal;
}

/* Returns only on failure, with errno set. */
static void become_rank(const starter *start, int rank, pid_t group, const int streams[2])
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != start->supervisor)
        raise(SIGKILL);
    setpgid(0, group);
    if ((rank > 0 && dup2(start->null_fd, STDIN_FILENO) < 0) || dup2(streams[0], STDOUT_FILENO) < 0 ||
        dup2(streams[1], STDERR_FILENO) < 0 || !set_number("HOCKET_RANK", rank))
        return;
    placement_bind(start->placement, rank);
    setrlimit(RLIMIT_NOFILE, &start->inherited_files);
    sigprocmask(SIG_SETMASK, &start->setup->inherited_mask, NULL);
    exec_from_path(start->setup->options->program, start->setup->options->argv);
}

static bool start_next(rank_set *ranks, const starter *start, output *streams)
{
    int rank = ranks->started;
    int ends[2];
    if (!output_connect(streams, rank, ends))
        return false;
    pid_t group = leads_group(ranks, rank) ? 0 : start->setup->front_group;
    pid_t pid = fork();
    if (pid == 0) {
        become_rank(start, rank, group, ends);
        ranks->start_errors[rank] = errno;
        _exit(127);
    }
    close(ends[0]);
    if (ends[1] != ends[0])
        close(ends[1]);
    if (pid < 0)
        return false;
    setpgid(pid, group); /* here too, so that the group exists before it is signalled */
    ranks->pids[rank] = pid;
    ranks->started++;
    ranks->running++;
    return true;
}

bool ranks_start(rank_set *ranks, const supervisor_setup *setup, output *streams)
{
    const launch_options *options = setup->options;
    starter start = {.setup = setup, .supervisor = getpid()};
    getrlimit(RLIMIT_NOFILE, &start.inherited_files);
    setrlimit(RLIMIT_NOFILE,
              &(struct rlimit){start.inherited_files.rlim_max, start.inherited_files.rlim_max});

    ranks->first_has_terminal = tcgetpgrp(STDIN_FILENO) >= 0;
    ranks->start_errors = mmap(NULL, options->ranks * sizeof *ranks->start_errors, PROT_READ | PROT_WRITE,
                               MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    start.null_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (ranks->start_errors == MAP_FAILED || start.null_fd < 0 || !set_new_secret() ||
        !set_number("HOCKET_SIZE", options->ranks))
        return false;

    start.placement = options->bind ? placement_plan(options->ranks) : NULL;
    while (ranks->started < options->ranks && start_next(ranks, &start, streams)) {
    }
    int error = errno;
    placement_free(start.placement);
    close(start.null_fd);
    errno = error;
    return ranks->started == options->ranks;
}

int ranks_find(const rank_set *ranks, pid_t pid)
{
    for (int rank = 0; rank < ranks->started; rank++)
        if (ranks->pids[rank] == pid)
            return rank;
    return -1;
}

void ranks_forget(rank_set *ranks, int rank)
{
    ranks->pids[rank] = 0;
    ranks->running--;
}

int ranks_start_error(const rank_set *ranks, int rank)
{
    return ranks->start_errors[rank];
}

void ranks_signal_each(const rank_set *ranks, int number)
{
    for (int rank = 0; rank < ranks->started; rank++)
        if (ranks->pids[rank])
            kill(ranks->pids[rank], number);
}

void ranks_signal_groups(const rank_set *ranks, int number, bool from_terminal)
{
    for (int rank = 0; rank < ranks->started; rank++) {
        pid_t pid = ranks->pids[rank];
        if (!pid)
            continue;
        if (getpgid(pid) == pid)
            kill(-pid, number);
        else if (!from_terminal || leads_group(ranks, rank))
            kill(pid, number);
    }
}
