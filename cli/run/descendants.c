#include "run/descendants.h"

#include "clock.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct process {
    pid_t pid;
    pid_t parent;
} process;

bool has_children(void)
{
    siginfo_t info;
    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/* The /proc of another pid namespace would name the wrong processes. */
static bool proc_is_ours(void)
{
    char self[16] = "";
    return readlink("/proc/self", self, sizeof self - 1) > 0 && strtol(self, NULL, 10) == getpid();
}

/* 0 if the process has gone. */
static pid_t parent_of(pid_t pid)
{
    char path[32];
    char line[256] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    ssize_t length = read(fd, line, sizeof line - 1);
    close(fd);
    /* The line is "pid (name) state parent ...", and a name may hold any character. */
    const char *name_end = length > 0 ? strrchr(line, ')') : NULL;
    return name_end && strlen(name_end) > 4 ? (pid_t)strtol(name_end + 4, NULL, 10) : 0;
}

static process *list_processes(size_t *count)
{
    DIR *proc = opendir("/proc");
    if (!proc)
        return NULL;
    process *all = NULL;
    size_t capacity = 0;
    *count = 0;
    for (const struct dirent *entry; (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid <= 0)
            continue;
        if (*count == capacity) {
            capacity = 2 * capacity + 256;
            process *grown = realloc(all, capacity * sizeof *all);
            if (!grown)
                break;
            all = grown;
        }
        all[(*count)++] = (process){.pid = pid, .parent = parent_of(pid)};
    }
    closedir(proc);
    return all;
}

bool signal_descendants(int number)
{
    size_t count;
    process *all = proc_is_ours() ? list_processes(&count) : NULL;
    if (!all)
        return false;
    /* Breadth first: those found so far gather at the front, and each in turn is the parent to look for. */
    size_t found = 0;
    for (size_t turn = 0; turn <= found; turn++) {
        pid_t parent = turn == 0 ? getpid() : all[turn - 1].pid;
        for (size_t i = found; i < count; i++) {
            process candidate = all[i];
            if (candidate.parent != parent)
                continue;
            all[i] = all[found];
            all[found++] = candidate;
            kill(candidate.pid, number);
        }
    }
    free(all);
    return true;
}

void kill_descendants(void)
{
    double deadline = clock_seconds() + KILL_PATIENCE_SECONDS;
    while (has_children() && clock_seconds() < deadline) {
        signal_descendants(SIGKILL);
        poll(NULL, 0, 10);
        while (waitpid(-1, NULL, WNOHANG) > 0) {
        }
    }
}
