#include "base/error.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

static _Thread_local hk_failure last = {.data = {.rank = -1}};

hk_failure *hk_last_failure(void)
{
    return &last;
}

hk_text hk_failure_start(hocket_status status)
{
    last.data = (hocket_failure){.struct_size = sizeof last.data, .status = status, .rank = -1};
    return hk_text_start_line(last.text, sizeof last.text);
}

void hk_failure_blame(int rank, const char *host, int pid)
{
    hocket_failure *data = &last.data;
    for (int i = 0; i < data->rank_count; i++)
        if (data->ranks[i] == rank)
            return;
    if (data->rank_count == 0) {
        data->rank = rank;
        data->pid = pid;
        hk_text_copy(data->host, sizeof data->host, host);
        hk_text_make_plain(data->host);
    }
    if (data->rank_count < HOCKET_MAX_HOST_RANKS)
        data->ranks[data->rank_count++] = rank;
}

static void tame(char *words, size_t capacity)
{
    words[capacity - 1] = '\0';
    hk_text_make_plain(words);
}

hocket_status hk_failure_adopt(const hk_failure *failure)
{
    last = *failure;
    tame(last.text, sizeof last.text);
    tame(last.data.host, sizeof last.data.host);
    tame(last.data.call, sizeof last.data.call);
    if (!*last.text)
        hk_text_copy(last.text, sizeof last.text, "another rank failed and did not say why");
    if (last.data.rank_count < 0 || last.data.rank_count > HOCKET_MAX_HOST_RANKS)
        last.data.rank_count = 0;
    if (last.data.status == HOCKET_OK || (unsigned)last.data.status > HOCKET_ERR_BACKEND)
        last.data.status = HOCKET_ERR_SYSTEM;
    return last.data.status;
}

void hk_failure_set(hocket_status status, const char *format, ...)
{
    hk_text text = hk_failure_start(status);
    va_list arguments;
    va_start(arguments, format);
    hk_text_add_list(&text, format, arguments);
    va_end(arguments);
}

void hk_failure_set_errno(const char *format, ...)
{
    int cause = errno;
    hk_text text = hk_failure_start(HOCKET_ERR_SYSTEM);
    va_list arguments;
    va_start(arguments, format);
    hk_text_add_list(&text, format, arguments);
    va_end(arguments);

    char words[128];
    if (cause != ENOMEM || !strstr(format, "cannot allocate memory"))
        hk_text_add(&text, ": %s", strerror_r(cause, words, sizeof words));
    struct rlimit limit;
    if (cause == EMFILE && getrlimit(RLIMIT_NOFILE, &limit) == 0)
        hk_text_add(&text, " (the limit on file descriptors is %llu; raise it with ulimit -n)",
                    (unsigned long long)limit.rlim_cur);
    if (cause == ENOMEM && getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        hk_text_add(&text, " (the limit on address space is %llu KiB; raise it with ulimit -v)",
                    (unsigned long long)limit.rlim_cur >> 10);
    if (cause == EAGAIN && strstr(format, "thread"))
        hk_text_add(&text, " (see ulimit -u, ulimit -v and the cgroup's pids.max)");
    if (cause == ENOSYS || ((cause == EPERM || cause == EACCES) && prctl(PR_GET_SECCOMP) != 0))
        hk_text_add(&text, " (a sandbox, such as a container's seccomp profile, may forbid the call)");
}

hocket_status hk_failure_prefix(const char *format, ...)
{
    char cause[sizeof last.text];
    memcpy(cause, last.text, sizeof cause);
    hk_text text = hk_text_start_line(last.text, sizeof last.text);
    va_list arguments;
    va_start(arguments, format);
    hk_text_add_list(&text, format, arguments);
    va_end(arguments);
    hk_text_add(&text, "%s", cause);
    return last.data.status;
}
