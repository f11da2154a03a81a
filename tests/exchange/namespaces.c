#include "namespaces.h"

#include "library/job.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static bool run_ip(char *words)
{
    char *arguments[32] = {"ip"};
    for (size_t i = 1; i < COUNT_OF(arguments) - 1; i++)
        arguments[i] = strsep(&words, " ");
    int outcome;
    pid_t child = job_fork();
    if (child == 0) {
        execvp("ip", arguments);
        execv("/sbin/ip", arguments);
        _exit(127);
    }
    return waitpid(child, &outcome, 0) == child && outcome == 0;
}

void namespaces_ip(const char *format, ...)
{
    char words[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words, sizeof words, format, arguments);
    va_end(arguments);
    if (!run_ip(words))
        FAIL("ip %s failed", format);
}

static bool write_file(const char *path, const char *text)
{
    int file = open(path, O_WRONLY | O_CLOEXEC);
    bool written = file >= 0 && write(file, text, strlen(text)) == (ssize_t)strlen(text);
    close(file);
    return written;
}

bool namespaces_make_network(void)
{
    char map[32];
    snprintf(map, sizeof map, "0 %u 1", geteuid());
    return unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0 && write_file("/proc/self/uid_map", map) &&
           run_ip((char[]){"link add switch up type bridge"});
}

static int open_namespace(pid_t pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/ns/net", (int)pid);
    int space = open(path, O_RDONLY | O_CLOEXEC);
    CHECK(space >= 0);
    return space;
}

static void enter(int space)
{
    CHECK(setns(space, CLONE_NEWNET) == 0);
    close(space);
}

void namespaces_enter_host(int rank, int first_rank)
{
    if (rank == first_rank) {
        CHECK(unshare(CLONE_NEWNET) == 0);
        int own = open_namespace(getpid());
        namespaces_ip("link add eth0 type veth peer name port%d netns %d", getpid(), getppid());
        enter(open_namespace(getppid()));
        namespaces_ip("link set port%d master switch up", getpid());
        enter(own);
        namespaces_ip("link set eth0 up");
        namespaces_ip("link set lo up");
    }
    job_meet();
    if (rank != first_rank)
        enter(open_namespace(job_pid(first_rank)));
}

int namespaces_count_tcp_listeners(void)
{
    static const char *const TABLES[] = {"/proc/self/net/tcp", "/proc/self/net/tcp6"};
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(TABLES); i++) {
        char line[512];
        FILE *table = fopen(TABLES[i], "re");
        while (table && fgets(line, sizeof line, table))
            count += strstr(line, ":0000 0A ") != NULL;
        if (table)
            fclose(table);
    }
    return count;
}
