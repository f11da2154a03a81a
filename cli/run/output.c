#include "run/output.h"

#include "clock.h"
#include "run/merger.h"

#include <errno.h>
#include <fcntl.h>
#include <hocket.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

struct relay {
    output *output;
    int sink;
    bool sink_is_terminal;
    merger *merger;
    /* A source for each rank, then one for the launcher's notices, whose end tells the thread to finish. */
    int source_count;
    int sources[HOCKET_MAX_HOST_RANKS + 1];
    int notice_fd;
    int done_fd;
    atomic_int write_error;
};

static void close_source(relay *self, int source)
{
    close(self->sources[source]);
    self->sources[source] = -1;
    merger_end(self->merger, source);
}

static void write_to_sink(void *context, const char *bytes, size_t length)
{
    relay *self = context;
    while (length > 0 && !self->write_error) {
        ssize_t written = write(self->sink, bytes, length);
        if (written >= 0) {
            bytes += written;
            length -= (size_t)written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){self->sink, POLLOUT, 0}, 1, -1);
        } else if (errno != EINTR) {
            self->write_error = errno;
            if (errno != EPIPE && self->sink == STDOUT_FILENO)
                output_notice(self->output, "cannot write the output: %s", strerror(errno));
        }
    }
}

/* Reads what a source has now. Once finishing, a source that has nothing is at its end. */
static void read_source(relay *self, int source, bool finishing)
{
    char bytes[MERGER_CHUNK_BYTES];
    while (self->sources[source] >= 0 && merger_has_room(self->merger, source)) {
        ssize_t length = read(self->sources[source], bytes, sizeof bytes);
        if (length > 0)
            merger_add(self->merger, source, bytes, (size_t)length);
        else if (length == 0 || errno != EAGAIN || finishing)
            close_source(self, source);
        if (length <= 0 || length == sizeof bytes)
            return;
    }
}

/* Returns the seconds spent waiting. */
static double wait_and_read(relay *self, double timeout)
{
    int notices = self->source_count - 1;
    bool finishing = self->sources[notices] < 0;
    /* Polled in reverse and read in order, so that a notice never overtakes the output that led to it. */
    struct pollfd watched[HOCKET_MAX_HOST_RANKS + 1];
    for (int source = 0; source <= notices; source++) {
        int fd = merger_has_room(self->merger, source) ? self->sources[source] : -1;
        watched[notices - source] = (struct pollfd){fd, POLLIN, 0};
    }
    double started = clock_seconds();
    if (!finishing)
        poll(watched, (nfds_t)self->source_count, poll_milliseconds(timeout));
    double waited = clock_seconds() - started;
    for (int source = 0; source <= notices; source++)
        if (finishing || watched[notices - source].revents)
            read_source(self, source, finishing);
    return waited;
}

static bool has_open_source(const relay *self)
{
    for (int source = 0; source < self->source_count; source++)
        if (self->sources[source] >= 0)
            return true;
    return false;
}

static void *relay_thread(void *context)
{
    relay *self = context;
    double timeout = 0;
    while (has_open_source(self)) {
        timeout = merger_flush(self->merger, wait_and_read(self, timeout));
        /* The ranks meet a closed pipe, as they would with no launcher in between. */
        if (self->write_error == EPIPE)
            for (int source = 0; source < self->source_count - 1; source++)
                if (self->sources[source] >= 0)
                    close_source(self, source);
    }
    eventfd_write(self->done_fd, 1);
    return NULL;
}

static bool open_relay(output *self, int sink, int ranks, bool prefix)
{
    relay *added = calloc(1, sizeof *added);
    if (!added)
        return false;
    self->relays[self->relay_count++] = added;
    added->output = self;
    added->sink = sink;
    added->sink_is_terminal = isatty(sink);
    added->source_count = ranks + 1;
    added->merger = merger_create(ranks, prefix, added->sink_is_terminal, write_to_sink, added);
    added->done_fd = eventfd(0, EFD_CLOEXEC);
    int notices[2];
    if (!added->merger || added->done_fd < 0 || pipe2(notices, O_CLOEXEC | O_NONBLOCK) != 0)
        return false;
    added->sources[ranks] = notices[0];
    added->notice_fd = notices[1];
    return true;
}

static bool streams_share_a_file(void)
{
    struct stat out;
    struct stat err;
    return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 && out.st_dev == err.st_dev &&
           out.st_ino == err.st_ino;
}

bool output_open(output *self, int ranks, bool prefix)
{
    return (streams_share_a_file() || open_relay(self, STDOUT_FILENO, ranks, prefix)) &&
           open_relay(self, STDERR_FILENO, ranks, prefix);
}

/* A program that writes to a pipe keeps its lines in a buffer, where a person would not see them. */
static bool open_pseudo_terminal(int model, int ends[2])
{
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (ends[0] < 0)
        return false;
    ends[1] = unlockpt(ends[0]) == 0 ? ioctl(ends[0], TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC) : -1;
    if (ends[1] < 0) {
        close(ends[0]);
        return false;
    }
    struct termios mode;
    if (tcgetattr(ends[1], &mode) == 0) {
        mode.c_oflag &= ~(tcflag_t)OPOST;
        tcsetattr(ends[1], TCSANOW, &mode);
    }
    struct winsize window;
    if (ioctl(model, TIOCGWINSZ, &window) == 0)
        ioctl(ends[1], TIOCSWINSZ, &window);
    return true;
}

/* Returns the end that the rank writes to, or -1. */
static int connect_source(relay *self, int rank)
{
    int ends[2];
    if (!(self->sink_is_terminal && open_pseudo_terminal(self->sink, ends)) && pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    self->sources[rank] = ends[0];
    return ends[1];
}

bool output_connect(output *self, int rank, int ends[2])
{
    ends[0] = ends[1] = connect_source(self->relays[0], rank);
    if (ends[0] >= 0 && self->relay_count == 2) {
        ends[1] = connect_source(self->relays[1], rank);
        if (ends[1] < 0)
            close(ends[0]);
    }
    return ends[1] >= 0;
}

bool output_start(output *self)
{
    for (int i = 0; i < self->relay_count; i++) {
        pthread_t thread;
        int error = pthread_create(&thread, NULL, relay_thread, self->relays[i]);
        if (error) {
            errno = error;
            return false;
        }
        pthread_detach(thread);
    }
    return true;
}

void output_notice(output *self, const char *format, ...)
{
    char text[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    dprintf(self->relays[self->relay_count - 1]->notice_fd, "hocket: %s\n", text);
}

int output_finish_next(output *self)
{
    if (self->finishing == self->relay_count)
        return -1;
    relay *next = self->relays[self->finishing++];
    close(next->notice_fd);
    next->notice_fd = -1;
    return next->done_fd;
}

bool output_reader_left(const output *self)
{
    for (int i = 0; i < self->relay_count; i++)
        if (self->relays[i]->write_error == EPIPE)
            return true;
    return false;
}

bool output_was_lost(const output *self)
{
    for (int i = 0; i < self->relay_count; i++)
        if (self->relays[i]->write_error && self->relays[i]->write_error != EPIPE)
            return true;
    return false;
}
