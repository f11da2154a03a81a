#include "base/log.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

static atomic_int threshold = HK_LOG_WARN;

void hk_log_set_level(hk_log_level level)
{
    atomic_store(&threshold, (int)level);
}

/* stderr may be a pipe that nobody reads any more, which must not kill the program. */
static void write_without_sigpipe(const char *line, size_t length)
{
    sigset_t broken_pipe, before, pending;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
    sigpending(&pending);
    ssize_t written;
    while ((written = write(STDERR_FILENO, line, length)) < 0 && errno == EINTR)
        continue;
    if (written < 0 && errno == EPIPE && !sigismember(&pending, SIGPIPE))
        sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void hk_log(hk_log_level level, int rank, const char *format, ...)
{
    static const char *const words[] = {"", "error", "warning", "info", "debug"};
    if ((int)level > atomic_load(&threshold))
        return;
    char line[2048];
    hk_text text = hk_text_start_line(line, sizeof line - 1);
    if (rank >= 0)
        hk_text_add(&text, "hocket[%d] %s: ", rank, words[level]);
    else
        hk_text_add(&text, "hocket %s: ", words[level]);
    va_list arguments;
    va_start(arguments, format);
    hk_text_add_list(&text, format, arguments);
    va_end(arguments);
    line[text.length] = '\n';
    write_without_sigpipe(line, text.length + 1);
}
